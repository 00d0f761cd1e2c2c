"""`cli.py fit`: the earlier stages, each trained once and cached, and then the model."""

import logging
import math
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from pytorch_lightning import seed_everything
from pytorch_lightning.loggers import WandbLogger

from datamodules.base import FeatureDataModule
from datamodules.cache import digest, replacing, stamp, write_text
from datamodules.description import describe
from datamodules.errors import InputError
from lightning_modules.adaptation import require_pair
from lightning_modules.checkpoint import FORMAT_VERSION, Checkpoint
from lightning_modules.runs import tracking
from lightning_modules.runs.command import EARLIER_STAGES, Command
from lightning_modules.runs.folders import BEST, CONFIG, FINISHED, LAST, UNFINISHED, claimed_folder
from lightning_modules.runs.ranks import Ranks
from lightning_modules.runs.resuming import code_of, require_same_run
from lightning_modules.runs.saved_config import TRAINER_SETTINGS
from lightning_modules.runs.training import LAST_STAGE_ONLY, listed, settings_for
from lightning_modules.stage import Stage

log = logging.getLogger(__name__)


class Fit(Command):
    """Train a model into a new run folder, after any earlier stage that the config names."""

    saved_sections = ("seed_everything", "data", "model", "trainer")
    checkpoint_help = "A run's last.ckpt, to resume that run."
    usage = "Give a config that names `model` and `data`, such as --config configs/da_custom.yaml."

    def run(self) -> Path | None:
        with ExitStack() as self.held:
            return self._fit()

    def _fit(self) -> Path | None:
        model: Stage | None = self.config_init.get("model")
        if model is None:
            raise InputError(self.usage)
        resumed = (
            Path(self.config.ckpt_path).expanduser().resolve() if self.config.ckpt_path else None
        )
        if resumed:
            require_same_run(Checkpoint(resumed), self._config_for(model, self.datamodule))
        data = model.data_from(self.datamodule)
        earlier = [] if resumed else self._earlier_stages(model)
        parts = [one for _, stage, part in earlier for one in stage.parts_of(part)]
        parts = list(dict.fromkeys([*model.parts_of(data), *parts]))
        self._prepare(parts)

        self.ranks = Ranks(self.bare_trainer())
        self.config.seed_everything = self.ranks.from_first(
            lambda: int(self.config.seed_everything)
        )
        if resumed:
            folder = resumed.parent
            self.ranks.from_first(lambda: (folder / UNFINISHED).unlink(missing_ok=True))
        else:
            stages = [model, *(stage for _, stage, _ in earlier)]
            folder = self.ranks.from_first(lambda: self._run_folder(stages, parts))
            if self.ranks.from_first((folder / LAST).exists):
                log.info("Carrying on from its %s. To start anew, give another --name.", LAST)
                resumed, earlier = folder / LAST, []
        for part in parts:
            self.ranks.from_first(partial(part.save_into, folder))
        self.ranks.from_first(lambda: (folder / FINISHED).unlink(missing_ok=True))
        start = resumed
        for key, stage, part in earlier:
            stage.architecture = stage.architecture or model.architecture
            stage.start_from = stage.start_from or start
            start = self._cached(key, stage, part)
            if self.ranks.is_first:
                with replacing(folder / f"{key.removesuffix('_model')}.ckpt") as copy:
                    shutil.copyfile(start, copy)

        model.config = self._config_for(model, self.datamodule)
        model.start_from = start or model.start_from
        tracking.keep_in(folder, listed(self.config.trainer.logger))
        settings = vars(self.parser.instantiate(self.config).trainer)
        trackers = [one for one in listed(settings["logger"]) if isinstance(one, WandbLogger)]
        for tracker in trackers:
            tracker.log_hyperparams(yaml.safe_load(self.parser.dump(self.config, skip_unset=False)))
        self._train("model", model, data, folder, settings, resumed)
        if not self.ranks.is_first:
            return None
        (folder / UNFINISHED).unlink(missing_ok=True)
        (folder / FINISHED).touch()
        for tracker in trackers:
            tracking.finish(tracker, folder / BEST, data)
        return folder / BEST

    def _prepare(self, parts: Sequence[FeatureDataModule]) -> None:
        """Everything that can fail quickly comes before extraction."""
        self.bare_trainer()
        tracking.require_login(listed(self.config_init.trainer.logger))
        # A pair names both datasets' faults at once, so it goes first.
        for part in dict.fromkeys([self.datamodule, *parts] if len(parts) > 1 else parts):
            part.check()
        for part in parts:
            part.vectors_for(part.training_words([]))
        for part in parts:
            part.prepare()
        for store in (part.training_store for part in parts):
            first = parts[0].training_store
            first.spec.require(store.spec, store.path, f"training with {first.path}")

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
                if stage.has_data_in(data):
                    stages.insert(0, (key, stage, stage.data_from(data)))
                    following = stage
                else:
                    log.info("Skipping the %s: --data.visual_genome names no regions", key)
        if following.start_from:
            Checkpoint(following.start_from)
        return stages

    def _run_folder(self, stages: Sequence[Stage], parts: Sequence[FeatureDataModule]) -> Path:
        """A new one, unless this command was stopped before, on the same data and code."""
        root = Path(self.config.trainer.default_root_dir or "runs").expanduser().resolve()
        name = self.config.name or "-".join(file.stem for file in self.config_files) or "run"
        self.config.name = name
        settings = self.parser.dump(self.config, skip_unset=False)
        starts = [stamp(stage.start_from) for stage in stages if stage.start_from]
        identity = digest(settings, starts, [part.fingerprint() for part in parts], code_of(stages))
        folder = self.held.enter_context(claimed_folder(root, name.replace("/", "-"), identity))
        write_text(folder / CONFIG, settings)
        log.info("Run folder: %s", folder)
        return folder

    def _config_for(
        self, stage: Stage, data: FeatureDataModule, overrides: Mapping[str, Any] = {}
    ) -> dict[str, Any]:
        settings = {**vars(self.config.trainer), **overrides}
        model = describe(stage)
        model["init_args"]["network"] = describe(stage.architecture)
        trainer = {name: settings[name] for name in TRAINER_SETTINGS}
        return {
            "seed_everything": self.config.seed_everything,
            "data": describe(data),
            "model": model,
            "trainer": trainer,
        }

    def _cached(self, key: str, stage: Stage, data: FeatureDataModule) -> Path:
        """The stage's checkpoint, trained now unless a run with equal settings has done so."""
        settings = vars(self.config_init.trainer) | LAST_STAGE_ONLY
        stage.config = self._config_for(stage, data, LAST_STAGE_ONLY)
        identity = digest(
            FORMAT_VERSION,
            self.config.seed_everything,
            stage.config["model"],
            stage.start_from and stamp(stage.start_from),
            [part.fingerprint() for part in stage.parts_of(data)],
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
        # Seeded anew, so that the weights are the same whatever came from the cache.
        seed_everything(self.config.seed_everything, verbose=False)
        stage.attach(data)
        trainer = self.new_trainer(**settings_for(key, stage, data, folder, settings))
        trainer.fit(stage, datamodule=data, ckpt_path=resumed, weights_only=True)
        if not self.ranks.from_first((folder / BEST).exists):  # Validation was turned off.
            trainer.save_checkpoint(folder / BEST, weights_only=True)
        if stage.best_score > -math.inf:
            log.info("Best validation score of the %s: %.2f", key, stage.best_score)
