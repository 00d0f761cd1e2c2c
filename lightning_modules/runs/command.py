"""The Lightning CLI, as `fit`, `test`, `validate` and `predict` all use it."""

import argparse
import json
import logging
import signal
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
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities import disable_possible_user_warnings
from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException

from datamodules.base import FeatureDataModule
from datamodules.errors import InputError, program
from datamodules.hardware import best_device, fastest_precision
from datamodules.memory import keep_freed_memory
from lightning_modules.checkpoint import Checkpoint
from lightning_modules.runs.arguments import one_line, tidied
from lightning_modules.runs.saved_config import foreign_parts
from lightning_modules.runs.shipped import CONFIGS
from lightning_modules.stage import Stage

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
        self.args = tidied(args)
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
                "prog": f"{program()} {self.name}",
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
        parser.add_argument(
            "--ckpt_path", "--checkpoint", type=str | None, help=self.checkpoint_help
        )

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        early = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        early.add_argument("--ckpt_path", "--checkpoint")
        early.add_argument("-c", "--config", action="append", default=[])
        given = early.parse_known_args(self.args)[0]
        self.config_files = [Path(name) for name in given.config if not name.startswith("{")]
        for file in self.config_files:
            if not file.is_file():
                raise InputError(f"There is no config {file}. The shipped ones are in {CONFIGS}.")
        saved = self._saved_arguments(given.ckpt_path) if given.ckpt_path else []
        try:
            self.config = parser.parse_args([*saved, *self.args])
        except argparse.ArgumentError as error:
            hint = f"`cli.py {self.name} --help` and --print_config show the options."
            raise InputError(f"{one_line(str(error))}\n{hint}") from error
        seed = self.config.seed_everything
        if not 0 <= seed < 2**32:
            raise InputError(f"seed_everything is {seed}; it must be from 0 to {2**32 - 1}.")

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
        _complete(self.config.trainer)
        try:
            self.config_init = self.parser.instantiate(self.config)
        except ValueError as error:
            raise InputError(_first_cause(error)) from error
        self.datamodule = self.config_init.data

    def new_trainer(self, **settings: Any) -> Trainer:
        """From the configured settings and these. The loaders share out the batches themselves."""
        configured = vars(self.config_init.trainer)
        if not isinstance(configured["strategy"], str):  # A strategy object serves one Trainer.
            settings["strategy"] = self.parser.instantiate(self.config).trainer.strategy
        elif configured["strategy"] == "ddp":  # The buffers are large tables, alike on every rank.
            settings["strategy"] = DDPStrategy(broadcast_buffers=False)
        try:
            return Trainer(**configured | settings | {"use_distributed_sampler": False})
        except (MisconfigurationException, ValueError) as error:
            raise InputError(f"In `trainer`: {error}") from error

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
            try:
                return self.run()
            except SIGTERMException:  # Lightning's exit status for it is 0.
                sys.exit(128 + signal.SIGTERM)


def _complete(trainer: Any) -> None:
    """Fill in this project's defaults, and refuse the settings that its training cannot follow."""
    if trainer.precision is None:
        device = torch.device("cpu") if trainer.accelerator == "cpu" else best_device()
        trainer.precision = fastest_precision(device)
    if str(trainer.precision) not in ("32", "32-true", "bf16", "bf16-mixed", "16-mixed"):
        raise InputError("Set trainer.precision to 32-true, bf16-mixed or 16-mixed.")
    if trainer.devices == "auto" and trainer.strategy == "auto":
        trainer.devices = 1  # Several would start the whole program again, once for each.
    for name in ("overfit_batches", "barebones", "limit_test_batches", "limit_predict_batches"):
        if trainer[name]:
            raise InputError(f"trainer.{name} is not supported. Leave it out.")
    for name in ("max_steps", "max_epochs", "accumulate_grad_batches", "limit_train_batches"):
        if trainer[name] == 0:
            raise InputError(f"trainer.{name} is 0, which would train nothing. Raise it.")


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
        "Experiment logs directory .* exists",
        ".*LeafSpec.*",
        r"\s*Changing class_path",  # Overlays rely on keeping the earlier settings.
    ):
        warnings.filterwarnings("ignore", message)
