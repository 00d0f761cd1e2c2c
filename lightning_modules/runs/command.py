"""The Lightning CLI, as `fit`, `test`, `validate` and `predict` all use it."""

import argparse
import json
import logging
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, ClassVar

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.utilities import disable_possible_user_warnings

from datamodules.base import FeatureDataModule
from datamodules.errors import InputError
from datamodules.hardware import best_device, has_bf16, keep_freed_memory
from lightning_modules.checkpoint import Checkpoint
from lightning_modules.runs.saved_config import foreign_parts
from lightning_modules.stage import Stage

CONFIGS = Path(__file__).parents[2] / "configs"
EARLIER_STAGES = {
    "pretrain_model": "Pretrains on Visual Genome first. Its result is cached.",
    "source_model": "Trains on the source's questions first. Its result is cached.",
    "align_model": "Adapts without the target's answers next. Its result is cached.",
}


class Command(LightningCLI, ABC):
    """Parses a config and the command line. A checkpoint's own config gives the defaults."""

    saved_sections: ClassVar[Sequence[str]]
    checkpoint_help: ClassVar[str]
    usage: ClassVar[str]

    def __init__(self, args: Sequence[str]) -> None:
        self.name = type(self).__name__.lower()
        self.args = list(args)
        _quieten_lightning()
        keep_freed_memory()
        super().__init__(
            Stage,
            FeatureDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            save_config_callback=None,
            trainer_defaults={"num_sanity_val_steps": 0, "enable_model_summary": False},
            seed_everything_default=0,
            parser_kwargs={
                "prog": f"cli.py {self.name}",
                "description": self.__doc__,
                "exit_on_error": False,
            },
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_lightning_class_args(Trainer, "trainer")
        parser.set_defaults({f"trainer.{key}": v for key, v in self.trainer_defaults.items()})
        parser.add_lightning_class_args(Stage, "model", subclass_mode=True, required=False)
        parser.add_lightning_class_args(
            FeatureDataModule, "data", subclass_mode=True, required=False
        )
        for key, purpose in EARLIER_STAGES.items():
            parser.add_argument(f"--{key}", type=Stage | None, help=purpose)
        parser.add_argument(
            "--name",
            type=str | None,
            help="Names the run folder. The default is the config's name.",
        )
        parser.add_argument("--ckpt_path", type=str | None, help=self.checkpoint_help)

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        early = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        early.add_argument("--ckpt_path")
        early.add_argument("-c", "--config", action="append", default=[])
        given = early.parse_known_args(self.args)[0]
        self.config_files = [Path(name) for name in given.config if not name.startswith("{")]
        for file in self.config_files:
            if not file.is_file():
                raise InputError(f"There is no config {file}. The shipped ones are in configs/.")
        saved = self._saved_arguments(given.ckpt_path) if given.ckpt_path else []
        self.config = parser.parse_args([*saved, *self.args])

    def _saved_arguments(self, path: str) -> list[str]:
        config = Checkpoint(path).facts["config"]
        saved = {key: config[key] for key in self.saved_sections if config.get(key) is not None}
        # Parsing imports what a class_path names, and a checkpoint must not choose that.
        if foreign := foreign_parts(saved):
            if self.config_files:
                return []
            raise InputError(f"{path} needs {foreign[0]} from outside. Give its --config too.")
        return [f"--config={json.dumps(saved)}"]

    def instantiate_classes(self) -> None:
        """Trainers are made later, one a stage."""
        if self.config.get("data") is None:
            raise InputError(self.usage)
        settings = self.config.trainer
        if settings.precision is None:
            device = torch.device("cpu") if settings.accelerator == "cpu" else best_device()
            settings.precision = "bf16-mixed" if has_bf16(device) else "32-true"
        if str(settings.precision) not in ("32", "32-true", "bf16", "bf16-mixed", "16-mixed"):
            raise InputError("Set trainer.precision to 32-true, bf16-mixed or 16-mixed.")
        try:
            self.config_init = self.parser.instantiate_classes(self.config)
        except ValueError as error:
            raise InputError(_first_cause(error)) from error
        self.datamodule = self.config_init.data

    def new_trainer(self, **settings: Any) -> Trainer:
        """From the configured settings and these. The loaders share out the batches themselves."""
        configured = vars(self.config_init.trainer)
        if not isinstance(configured["strategy"], str):  # A strategy object serves one Trainer.
            settings["strategy"] = self.parser.instantiate_classes(self.config).trainer.strategy
        return Trainer(**configured | settings | {"use_distributed_sampler": False})

    def bare_trainer(self, **settings: Any) -> Trainer:
        """One that writes nothing."""
        return self.new_trainer(
            **{"logger": False, "callbacks": [], "enable_checkpointing": False} | settings
        )

    @abstractmethod
    def run(self) -> object:
        """Do the command's work, and return what is to be printed."""

    def execute(self) -> Any:
        """Progress goes to stderr, which leaves stdout to the result."""
        with redirect_stdout(sys.stderr):
            return self.run()


def _first_cause(error: BaseException) -> BaseException:
    """A constructor's own complaint, without the parser's list of the types that it tried."""
    while not isinstance(error, InputError) and error.__cause__:
        error = error.__cause__
    return error


def _quieten_lightning() -> None:
    """Drop its tips and notices, which concern choices that this project makes on purpose."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    disable_possible_user_warnings()
    for message in (
        "Checkpoint directory .* exists",
        "Experiment logs directory .* exists",
        ".*LeafSpec.*",
    ):
        warnings.filterwarnings("ignore", message)
