"""A run folder's result, and the groups of runs that differ in their seeds alone."""

import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from datamodules.description import describe, flattened
from datamodules.errors import InputError
from datamodules.readers.dataset import SPLITS
from datamodules.readers.rows import read_text
from datamodules.table import annotations_key
from lightning_modules.checkpoint import Checkpoint
from lightning_modules.runs.command import EARLIER_STAGES
from lightning_modules.runs.evaluate import Test, Validate
from lightning_modules.runs.folders import BEST, CONFIG, PREDICTIONS, SCORES, is_finished, numbered

log = logging.getLogger(__name__)

_NOT_A_DIFFERENCE = ("fraction_seed", "cache_dir", "num_workers")


class Run:
    """A finished run, scored now unless its folder already holds that score."""

    def __init__(self, folder: Path, validation: bool) -> None:
        self.folder, self.command = folder, Validate if validation else Test
        self.checkpoint = Checkpoint(folder / BEST)
        self.config = yaml.safe_load(read_text(folder / CONFIG))
        self.name = str(self.config.get("name") or folder.name)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The config as dotted keys, without what cannot change the expected score."""
        stages = {key: self.config.get(key) for key in ("model", *EARLIER_STAGES)}
        limits = self.checkpoint.facts["config"]["trainer"] | {
            key: self.config["trainer"][key] for key in ("fast_dev_run", "max_time")
        }
        flat = dict(flattened(stages | {"data": self.data, "trainer": limits}))
        return {k: v for k, v in flat.items() if not k.endswith(_NOT_A_DIFFERENCE)}

    @property
    def data(self) -> dict[str, Any]:
        return self.checkpoint.facts["config"]["data"]

    @cached_property
    def evaluation(self) -> Validate:
        """The command that scores the run, parsed; its `datamodule` is the run's."""
        return self.command([f"--ckpt_path={self.checkpoint.path}"])

    @cached_property
    def predictions(self) -> list[dict[str, Any]]:
        if not (evaluations := self._evaluations()):
            self.evaluation.execute()
            evaluations = self._evaluations()
        if not evaluations:
            raise InputError(f"{self.folder} is read-only and has no scores. Copy it first.")
        return list(map(json.loads, read_text(evaluations[-1] / PREDICTIONS).splitlines()))

    def _evaluations(self) -> list[Path]:
        """Those of the run's present best checkpoint, alone, on its own data."""
        data = self.evaluation.datamodule
        wanted: dict[str, Any] = {"checkpoints": [self.checkpoint.identity]}
        if data.dataset.annotations("val"):  # Without the data at hand, the saved score stands.
            wanted["annotations"] = annotations_key(data.dataset, *SPLITS)

        def fits(saved: dict[str, Any]) -> bool:
            on_own_data = saved.get("data") in (self.data, describe(data))
            return (
                on_own_data and wanted.items() <= saved.items() and not saved.get("added_answers")
            )

        return [
            folder
            for folder in numbered(self.folder, self.command.__name__.lower())
            if (folder / SCORES).exists() and fits(json.loads(read_text(folder / SCORES)))
        ]


@dataclass
class Group:
    """Runs of one experiment. `variant` spells out what sets it apart from its namesakes."""

    name: str
    variant: str
    runs: list[Run]

    @property
    def fraction(self) -> float:
        return self.runs[0].settings.get("data.fraction", 1.0)

    @property
    def label(self) -> str:
        return f"{self.name} {self.variant}".strip()


def find_runs(paths: Sequence[Path], validation: bool) -> list[Run]:
    """The finished runs in or under the paths."""
    folders: dict[Path, None] = {}
    for path in paths:
        found = [file.parent for file in sorted(path.rglob(CONFIG)) if is_finished(file.parent)]
        if not found and not (path / CONFIG).exists():
            raise InputError(f"{path} holds no finished run. Give folders that `fit` has made.")
        if not found:
            log.warning("Leaving out %s, which did not finish", path)
        folders |= dict.fromkeys(folder.resolve() for folder in found)
    runs = [Run(folder, validation) for folder in folders]
    if not (runs := [run for run in runs if run.checkpoint.answers_questions]):
        raise InputError("None of those runs has a finished model that answers questions.")
    return runs


def group_runs(runs: Sequence[Run]) -> list[Group]:
    same: dict[tuple[str, str], dict[Any, Run]] = defaultdict(dict)
    for run in sorted(runs, key=lambda run: run.checkpoint.path.stat().st_mtime):
        # A repeat of a seed is not a further sample: the latest one stands.
        seeds = run.config.get("seed_everything"), run.data["init_args"].get("fraction_seed")
        # An earlier release's run lacks the newer settings, which is as if they were unset.
        given = {key: value for key, value in run.settings.items() if value is not None}
        by_seed = same[run.name, json.dumps(given, sort_keys=True)]
        if seeds in by_seed:
            log.warning("Leaving out %s, which %s repeats", by_seed[seeds].folder, run.folder)
        by_seed[seeds] = run
    groups = []
    for (name, _), by_seed in same.items():
        members = list(by_seed.values())
        own, namesakes = members[0].settings, [run.settings for run in runs if run.name == name]
        differing = [
            f"{key}={_short(value)}"
            for key, value in own.items()
            if key != "data.fraction" and any(other.get(key) != value for other in namesakes)
        ]
        groups.append(Group(name, " ".join(differing), members))
    return sorted(groups, key=lambda group: (group.fraction, group.label))


def _short(value: object) -> str:
    if isinstance(value, list) and len(value) > 5:
        return f"[{value[0]}, ... {len(value)}]"
    return f"{value:.3g}" if isinstance(value, float) else str(value)
