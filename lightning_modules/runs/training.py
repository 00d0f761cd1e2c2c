"""The Trainer settings, callbacks and loggers with which one stage trains into a folder."""

import io
import math
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.loggers import CSVLogger, Logger
from pytorch_lightning.plugins import CheckpointIO, TorchCheckpointIO

from datamodules.base import FeatureDataModule
from datamodules.cache import replacing
from lightning_modules.runs.folders import BEST, LAST, METRICS
from lightning_modules.runs.progress import StepBar
from lightning_modules.stage import Stage

# An earlier stage takes these defaults in place of the configured Trainer's.
LAST_STAGE_ONLY = {
    "max_steps": -1,
    "max_epochs": None,
    "min_steps": None,
    "min_epochs": None,
    "max_time": None,
    "limit_train_batches": None,
    "limit_val_batches": None,
    "val_check_interval": None,
    "check_val_every_n_epoch": 1,
    "enable_checkpointing": None,
    "callbacks": None,
    "logger": None,
}


class WholeOrNotAtAll(TorchCheckpointIO):
    """Lightning's own moves a file over the old one from another disk, which a fault can cut."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, *_: Any, **__: Any) -> None:
        torch.save(checkpoint, content := io.BytesIO())
        with replacing(Path(path)) as temporary:
            temporary.write_bytes(content.getbuffer())


class SaveBestAndLast(Checkpoint):
    """Goes by the stage's own best score: ModelCheckpoint forgets its one when a run is moved."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.saved_step = folder, -1

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking or not isinstance(pl_module, Stage):
            return
        if pl_module.is_at_its_best or not pl_module.keeps_best:
            trainer.save_checkpoint(self.folder / BEST, weights_only=True)
        self._save_last(trainer)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.saved_step != trainer.global_step:
            self._save_last(trainer)

    def _save_last(self, trainer: Trainer) -> None:
        trainer.save_checkpoint(self.folder / LAST, weights_only=False)
        self.saved_step = trainer.global_step


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list) else [value] if value else []


def settings_for(
    title: str, stage: Stage, data: FeatureDataModule, folder: Path, configured: dict[str, Any]
) -> dict[str, Any]:
    """The configured Trainer's settings, completed from the stage's schedule."""
    steps = stage.planned_steps(data, SimpleNamespace(**configured))
    settings: dict[str, Any] = configured | {
        "max_steps": steps,
        "max_epochs": -1,
        "default_root_dir": folder,
    }
    if settings["check_val_every_n_epoch"] == 1:
        if settings["val_check_interval"] is None:
            interval = math.ceil(steps / stage.schedule.validations)
            settings["val_check_interval"] = interval * settings["accumulate_grad_batches"]
        if isinstance(settings["val_check_interval"], int):
            settings["check_val_every_n_epoch"] = None  # Count batches across epochs.

    callbacks = settings["callbacks"] = listed(settings["callbacks"])
    own_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    if settings["enable_progress_bar"] is not False and not own_bar:
        callbacks.append(StepBar(title))
    if settings["enable_checkpointing"] is not False:
        callbacks.append(SaveBestAndLast(folder))

    plugins = settings["plugins"] = listed(settings["plugins"])
    if not any(isinstance(plugin, CheckpointIO) for plugin in plugins):
        plugins.append(WholeOrNotAtAll())

    others = [logger for logger in listed(settings["logger"]) if isinstance(logger, Logger)]
    # CSVLogger starts its file anew, so each resumption of a run gets a folder of its own.
    return settings | {"logger": [CSVLogger(folder, name=METRICS), *others]}
