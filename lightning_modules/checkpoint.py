"""A checkpoint is the whole model, in tensors and plain values. docs/formats.md has the layout."""

import pickle
from collections.abc import Iterable
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from datamodules.errors import InputError
from datamodules.vocabulary import Schema
from lightning_modules.networks.architecture import Architecture
from lightning_modules.networks.network import Network
from lightning_modules.networks.variants import build_network

SECTION = "vqa_transfer"
FORMAT_VERSION = 2


def section_for(network: Network, **facts: Any) -> dict[str, Any]:
    """What a checkpoint holds beside Lightning's own entries."""
    return {
        "format_version": FORMAT_VERSION,
        "architecture": asdict(network.architecture),
        "schema": {**vars(network.schema), "features": asdict(network.schema.features)},
        "word_size": network.word_size,
        **facts,
    }


def images_met(images: Iterable[str], start: "Checkpoint | None") -> list[str]:
    """What a pretraining stage records as `pretrained_on`: its images, and those of its start."""
    return sorted({*images, *(start.facts.get("pretrained_on", ()) if start else ())})


class Checkpoint:
    """An opened checkpoint file. Nothing in it can run code."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser()
        if not self.path.is_file():
            raise InputError(f"There is no checkpoint {path}. Name a run folder's best.ckpt.")
        try:
            self.content = torch.load(self.path, "cpu", weights_only=True, mmap=True)
        except (pickle.UnpicklingError, RuntimeError, ValueError, EOFError, OSError) as error:
            raise InputError(
                f"{path} is damaged or unreadable, or is not a checkpoint of tensors and plain "
                "values. Name a run folder's best.ckpt."
            ) from error
        if not isinstance(self.content, dict) or SECTION not in self.content:
            raise InputError(f"{path} was not made by vqa-transfer. Name a run's best.ckpt.")
        self.facts: dict[str, Any] = self.content[SECTION]
        if self.facts["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a later release. Upgrade vqa-transfer.")
        self.schema = Schema.from_dict(self.facts["schema"])
        self.architecture = Architecture(**self.facts["architecture"])

    @property
    def identity(self) -> str:
        """Tells this save from the run's others, wherever the folder is moved."""
        return f"{self.path.name} at step {self.content['global_step']}"

    @property
    def answers_questions(self) -> bool:
        return "rule" in self.facts

    def weights(self, prefix: str) -> dict[str, Any]:
        """Copies of those whose names start so, which outlive the file."""
        saved = self.content["state_dict"]
        return {k.removeprefix(prefix): saved[k].clone() for k in saved if k.startswith(prefix)}

    @cached_property
    def network(self) -> Network:
        """In evaluation mode. Loading it draws no random numbers."""
        with torch.device("meta"):
            network = build_network(self.architecture, self.schema, self.facts["word_size"])
        network.load_state_dict(self.weights("network."), assign=True)
        return network.eval()
