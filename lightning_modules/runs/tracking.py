"""What a run sends to Weights & Biases, beyond the metrics, when a config turns it on."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning.loggers import WandbLogger
from pytorch_lightning.utilities import rank_zero_only

from datamodules.base import FeatureDataModule
from datamodules.errors import InputError
from datamodules.questions import QuestionDataModule
from lightning_modules.checkpoint import Checkpoint

TABLE_ROWS = 200


@rank_zero_only
def require_login(loggers: list[Any]) -> None:
    """Fail now, not after hours of earlier stages, when W&B is online and has no key."""
    for logger in loggers:
        if isinstance(logger, WandbLogger) and not logger._offline:
            import wandb

            if (logger._wandb_init.get("mode") or wandb.setup().settings.mode) == "online":
                try:
                    wandb.login()
                except wandb.errors.UsageError as error:
                    raise InputError(
                        "W&B has no API key. Run `wandb login`, or set WANDB_MODE=offline."
                    ) from error


def keep_in(folder: Path, logger_configs: list[Any]) -> None:
    """Name W&B's run after the run folder and keep its files there, unless told otherwise."""
    for config in logger_configs:
        if str(getattr(config, "class_path", "")).endswith("WandbLogger"):
            config.init_args.name = config.init_args.name or folder.name
            if str(config.init_args.save_dir) == ".":
                config.init_args.save_dir = str(folder)


@torch.inference_mode()
def finish(logger: WandbLogger, checkpoint: Path, data: FeatureDataModule) -> None:
    """Log the model's answers to some validation questions (no pixels), and close the run."""
    if isinstance(data, QuestionDataModule):
        data, network = data.validated, Checkpoint(checkpoint).network
        table = data.tables.selection
        rows = np.arange(0, len(table), 1 + len(table) // (TABLE_ROWS + 1))
        answers = network.best_answers(data.examples(table, network.schema).batch(rows))
        lines = [
            [r.image, r.question, " | ".join(r.answers), a, data.dataset.rule.score(a, r.answers)]
            for r, a in zip(table[rows].records(), answers, strict=True)
        ]
        logger.log_table("predictions", ["image", "question", "answers", "answer", "score"], lines)
    logger.experiment.finish()
