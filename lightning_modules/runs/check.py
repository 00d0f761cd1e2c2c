"""`cli.py check`: a summary of the data that `fit` would be given."""

import json
from collections.abc import Sequence
from typing import Any

from datamodules.errors import InputError, some_of
from datamodules.pair import DomainPair
from datamodules.questions import QuestionDataModule
from datamodules.summary import overlap, summarise
from lightning_modules.runs.command import Command

FAULTS, LISTED = ("missing_images", "unreadable_images"), 100


class Check(Command):
    """Summarise a dataset: `check DIR`, or `check` with the config and options of a `fit`."""

    saved_sections = ("data",)
    checkpoint_help = "A trained model, to check the data that it names."
    usage = "Give a dataset's folder, or the --config and --data options that `fit` takes."

    def __init__(self, args: Sequence[str]) -> None:
        if args and not args[0].startswith("-"):
            args = ["--data=datamodules.QuestionDataModule", "--data.dataset", *args]
        super().__init__(args)

    def run(self) -> dict[str, Any]:
        data = self.datamodule
        if not isinstance(data, QuestionDataModule):
            raise InputError("`check` needs questions. `cli.py tasks` summarises regions.")
        if isinstance(data, DomainPair):
            parts = {"source": summarise(data.source_only), "target": summarise(data)}
            return parts | {"target_in_source": overlap(data.source_only, data)}
        return {"dataset": summarise(data)}

    def execute(self) -> Any:
        """Faulty images end in an error, but only after the whole summary."""
        summary, faults = super().execute(), []
        for part in summary.values():
            for kind in FAULTS:
                if found := part.get(kind):
                    listed = f"{len(found):,} {kind.replace('_', ' ')}: {some_of(found)}"
                    faults.append(f"{part['root']} has {listed}.")
                    part[kind] = found[:LISTED]
        if faults:
            print(json.dumps(summary, indent=2))
            raise InputError("\n".join([*faults, "Replace them, or remove their questions."]))
        return summary
