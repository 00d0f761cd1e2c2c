"""The Lightning CLI, as `fit`, `test`, `validate` and `predict` all use it."""

import argparse
import json
import logging
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, ClassVar

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.utilities import disable_possible_user_warnings

import datamodules
import lightning_modules
from datamodules.base import FeatureDataModule
from datamodules.errors import InputError
from datamodules.hardware import best_device, has_bf16
from lightning_modules.checkpoint import Checkpoint
from lightning_modules.stage import Stage

EARLIER_STAGES = {
    "source_model": "Trains on the source's questions first. Its result is cached.",
}
OWN_CLASSES = {
    f"{package.__name__}.{name}": getattr(package, name)
    for package in (datamodules, lightning_modules)
    for name in package.__all__
}


class Command(LightningCLI, ABC):
    """Parses a config and the command line. A checkpoint's own config gives the defaults."""

    saved_sections: ClassVar[Sequence[str]]

    def __init__(self, name: str, args: Sequence[str]) -> None:
        self.name = name
        self.args = list(args)
        _quieten_lightning()
        super().__init__(
            Stage,
            FeatureDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            save_config_callback=None,
            trainer_defaults={"num_sanity_val_steps": 0, "enable_model_summary": False},
            seed_everything_default=0,
            parser_kwargs={
                "prog": f"cli.py {name}",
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
        parser.add_lightning_class_args(FeatureDataModule, "data", subclass_mode=True, required=False)
        for key, purpose in EARLIER_STAGES.items():
            parser.add_argument(f"--{key}", type=Stage | None, help=purpose)
        parser.add_argument(
            "--name", type=str | None, help="Names the run folder. The default is the config's name."
        )
        parser.add_argument("--ckpt_path", type=str | None, help=self.checkpoint_help)

    checkpoint_help: ClassVar[str]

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
        if foreign := sorted(set(_class_paths(saved)) - OWN_CLASSES.keys()):
            if self.config_files:
                return []
            raise InputError(f"{path} names the class {foreign[0]}. Give its run's --config too.")
        return [f"--config={json.dumps(saved)}"]

    def instantiate_classes(self) -> None:
        """Trainers are made later, one a stage."""
        if self.config.get("data") is None:
            raise InputError(self.usage)
        self.config_init = self.parser.instantiate_classes(self.config)
        self.datamodule = self.config_init.data
        settings = self.config_init.trainer
        if settings.precision is None:
            device = torch.device("cpu") if settings.accelerator == "cpu" else best_device()
            settings.precision = "bf16-mixed" if has_bf16(device) else "32-true"
        if not str(settings.precision).startswith(("32", "bf16", "16")) or settings.precision in (
            "16-true",
            "bf16-true",
        ):
            raise InputError("Set trainer.precision to 32-true, bf16-mixed or 16-mixed.")

    usage: ClassVar[str]

    def new_trainer(self, **settings: Any) -> Trainer:
        """From the configured settings and these. The loaders share out the batches themselves."""
        configured = vars(self.config_init.trainer) | {"use_distributed_sampler": False}
        if not isinstance(configured["strategy"], str):  # A strategy object serves one Trainer.
            fresh = self.parser.instantiate_classes(self.config).trainer
            configured |= {"strategy": fresh.strategy}
        return Trainer(**configured | settings)

    def bare_trainer(self, **settings: Any) -> Trainer:
        """One that writes nothing."""
        return self.new_trainer(**{"logger": False, "callbacks": [], "enable_checkpointing": False} | settings)

    @abstractmethod
    def run(self) -> object:
        """Do the command's work, and return what is to be printed."""

    @classmethod
    def main(cls, name: str, args: Sequence[str]) -> object:
        """Progress goes to stderr, so that stdout holds only the result."""
        command = cls(name, args)
        with redirect_stdout(sys.stderr):
            result = command.run()
        if result is not None:
            print(json.dumps(result, indent=2) if isinstance(result, dict) else result)
        return result


def _class_paths(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        if "class_path" in value:
            yield str(value["class_path"])
        for item in value.values():
            yield from _class_paths(item)
    elif isinstance(value, list):
        for item in value:
            yield from _class_paths(item)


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
