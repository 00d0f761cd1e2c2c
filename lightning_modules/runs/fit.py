"""`cli.py fit`: the earlier stages, each trained once and cached, and then the model."""

import logging
import math
import shutil
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import yaml
from pytorch_lightning import seed_everything
from pytorch_lightning.callbacks import Callback, ModelCheckpoint, ProgressBar
from pytorch_lightning.loggers import CSVLogger, Logger, WandbLogger

from datamodules.base import FeatureDataModule
from datamodules.cache import digest, stamp
from datamodules.description import describe
from datamodules.errors import InputError
from lightning_modules.adaptation import require_pair
from lightning_modules.checkpoint import FORMAT_VERSION, Checkpoint
from lightning_modules.runs import tracking
from lightning_modules.runs.command import EARLIER_STAGES, Command
from lightning_modules.runs.folders import BEST, CONFIG, FINISHED, LAST, METRICS, new_folder
from lightning_modules.runs.progress import StepBar
from lightning_modules.runs.ranks import Ranks
from lightning_modules.runs.saved_config import TRAINER_SETTINGS
from lightning_modules.stage import SCORE, Stage

log = logging.getLogger(__name__)

# An earlier stage takes these defaults in place of the configured Trainer's.
_LAST_STAGE_ONLY = {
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


class Fit(Command):
    """Train a model into a new run folder, after any earlier stage that the config names."""

    saved_sections = ("seed_everything", "data", "model", "trainer")
    checkpoint_help = "A run's last.ckpt, to resume that run."
    usage = "Give a config that names `model` and `data`, such as --config configs/da_custom.yaml."

    def run(self) -> Path | None:
        model: Stage | None = self.config_init.get("model")
        if model is None:
            raise InputError(self.usage)
        resumed = self._resumed_checkpoint()
        data = model.data_from(self.datamodule)
        earlier = [] if resumed else self._earlier_stages(model)
        parts = list(dict.fromkeys([data, *(part for _, _, part in earlier)]))
        # A pair names both datasets' faults at once, so it goes first.
        for part in dict.fromkeys([self.datamodule] * bool(earlier) + parts):
            part.check()
        for part in parts:
            part.vectors_for(part.training_words([]))
        for part in parts:
            part.prepare()

        self.ranks = Ranks(self.bare_trainer())
        self.seed = self.ranks.from_first(lambda: int(self.config.seed_everything))
        folder = resumed.parent if resumed else self.ranks.from_first(self._new_run_folder)
        self.ranks.from_first(lambda: data.save_into(folder))
        start = resumed
        for key, stage, part in earlier:
            stage.architecture = stage.architecture or model.architecture
            stage.start_from = stage.start_from or start
            start = self._cached(key, stage, part)
            if self.ranks.is_first:
                shutil.copyfile(start, folder / f"{key.removesuffix('_model')}.ckpt")

        model.config = self._config_for(model, self.datamodule, vars(self.config.trainer))
        model.start_from = start or model.start_from
        tracking.keep_in(folder, _listed(self.config.trainer.logger))
        settings = vars(self.parser.instantiate_classes(self.config).trainer)
        trackers = [one for one in _listed(settings["logger"]) if isinstance(one, WandbLogger)]
        for tracker in trackers:
            tracker.log_hyperparams(yaml.safe_load(self.parser.dump(self.config)))
        self._train("model", model, data, folder, settings, resumed)
        if not self.ranks.is_first:
            return None
        (folder / FINISHED).touch()
        for tracker in trackers:
            tracking.finish(tracker, folder / BEST, data)
        return folder / BEST

    def _resumed_checkpoint(self) -> Path | None:
        if not self.config.ckpt_path:
            return None
        checkpoint = Checkpoint(self.config.ckpt_path)
        if "optimizer_states" not in checkpoint.content:
            raise InputError(
                f"{checkpoint.path} holds weights only. Resume from the run's {LAST}, or start a "
                "new run from these weights with --model.start_from."
            )
        return checkpoint.path.resolve()

    def _earlier_stages(self, model: Stage) -> list[tuple[str, Stage, FeatureDataModule]]:
        """In order, back to the last stage that is given a checkpoint to start from."""
        stages: list[tuple[str, Stage, FeatureDataModule]] = []
        following = model
        for key in reversed(EARLIER_STAGES):
            if following.start_from:
                break
            if stage := self.config_init.get(key):
                data = self.datamodule
                if key == "source_model":
                    data = require_pair(data, key).source_only
                stages.insert(0, (key, stage, stage.data_from(data)))
                following = stage
        if following.start_from:
            Checkpoint(following.start_from)
        return stages

    def _new_run_folder(self) -> Path:
        root = Path(self.config.trainer.default_root_dir or "runs").expanduser().resolve()
        name = self.config.name or "-".join(file.stem for file in self.config_files) or "run"
        folder = new_folder(root, name)
        self.config.name = name
        (folder / CONFIG).write_text(self.parser.dump(self.config, skip_none=False), "utf-8")
        log.info("Run folder: %s", folder)
        return folder

    def _config_for(
        self, stage: Stage, data: FeatureDataModule, settings: dict[str, Any]
    ) -> dict[str, Any]:
        model = describe(stage)
        model["init_args"]["network"] = describe(stage.architecture)
        trainer = {name: settings[name] for name in TRAINER_SETTINGS}
        return {
            "seed_everything": self.seed,
            "data": describe(data),
            "model": model,
            "trainer": trainer,
        }

    def _cached(self, key: str, stage: Stage, data: FeatureDataModule) -> Path:
        """The stage's checkpoint, trained now unless a run with equal settings has done so."""
        settings = vars(self.config_init.trainer) | _LAST_STAGE_ONLY
        stage.config = self._config_for(stage, data, settings)
        identity = digest(
            FORMAT_VERSION,
            self.seed,
            stage.config["model"],
            stage.start_from and stamp(stage.start_from),
            data.fingerprint(),
            stage.config["trainer"],
            settings["fast_dev_run"],
        )
        folder = data.cache / "stages" / self.ranks.from_first(lambda: identity)
        result = folder / "model.ckpt"
        with self.ranks.locking(result):
            if self.ranks.from_first(result.exists):
                log.info("Reusing the %s in %s", key, folder)
                return result
            log.info("Training the %s, once, into %s", key, folder)
            resumed = folder / LAST if self.ranks.from_first((folder / LAST).exists) else None
            self._train(key, stage, data, folder, settings, resumed)
            self.ranks.from_first(lambda: (folder / BEST).replace(result))
            self.ranks.from_first(lambda: (folder / LAST).unlink(missing_ok=True))
        return result

    def _train(
        self,
        key: str,
        stage: Stage,
        data: FeatureDataModule,
        folder: Path,
        settings: dict[str, Any],
        resumed: Path | None,
    ) -> None:
        seed_everything(self.seed, verbose=False)  # The same weights whatever came from the cache.
        stage.attach(data)
        steps = stage.planned_steps(data, SimpleNamespace(**settings))
        settings = settings | {"max_steps": steps, "max_epochs": -1, "default_root_dir": folder}
        if settings["val_check_interval"] is None and settings["check_val_every_n_epoch"] == 1:
            interval = math.ceil(steps / stage.schedule.validations)
            settings["val_check_interval"] = interval * settings["accumulate_grad_batches"]
            settings["check_val_every_n_epoch"] = None
        settings["callbacks"] = _callbacks(key, stage, folder, settings)
        settings["logger"] = _loggers(folder, settings["logger"])
        trainer = self.new_trainer(**settings)
        trainer.fit(stage, datamodule=data, ckpt_path=resumed, weights_only=True)
        if not self.ranks.from_first((folder / BEST).exists) or not stage.keeps_best:
            trainer.save_checkpoint(folder / BEST, weights_only=True)
        log.info("Best validation score of the %s: %.2f", key, stage.best_score)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list) else [value] if value else []


def _callbacks(key: str, stage: Stage, folder: Path, settings: dict[str, Any]) -> list[Callback]:
    callbacks: list[Callback] = _listed(settings["callbacks"])
    own_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    if settings["enable_progress_bar"] is not False and not own_bar:
        callbacks.append(StepBar(key))
    if settings["enable_checkpointing"] is not False:
        shared: Any = {"enable_version_counter": False, "save_on_train_epoch_end": False}
        if stage.keeps_best:
            best = {"monitor": SCORE, "mode": "max", "save_weights_only": True}
            callbacks.append(ModelCheckpoint(folder, Path(BEST).stem, **shared | best))
        callbacks.append(ModelCheckpoint(folder, Path(LAST).stem, **shared))
    return callbacks


def _loggers(folder: Path, configured: Any) -> list[Logger]:
    others = [logger for logger in _listed(configured) if isinstance(logger, Logger)]
    # CSVLogger starts its file anew, so each resumption of a run gets a folder of its own.
    return [CSVLogger(folder, name=METRICS), *others]
