"""`cli.py tasks`: the discovered word groups, and the questions that a model maps to each."""

from pathlib import Path

import numpy as np
import torch

from datamodules.errors import InputError, some_of
from datamodules.examples import TokenIds
from datamodules.readers.records import records_from
from datamodules.regions import VisualGenomeDataModule
from datamodules.sampling import in_batches
from datamodules.table import Strings
from datamodules.text import tokenise
from lightning_modules.checkpoint import Checkpoint
from lightning_modules.runs.evaluate import Validate


def tasks(
    checkpoint: Path | None = None,
    visual_genome: Path | None = None,
    questions: Path | None = None,
    group: str | None = None,
    words: int = 8,
    top: int = 3,
    cache_dir: Path | None = None,
) -> None:
    """List the word groups and, from a transferred checkpoint, the questions nearest to each.

    Args:
        checkpoint: A pretrained or transferred model.
        visual_genome: A Visual Genome folder, to list its groups without a model.
        questions: A table of questions to search. The default is the checkpoint's validation set.
        group: Only the groups whose names contain this.
        words: How many of a group's words to show.
        top: How many questions to show for a group.
        cache_dir: As for `fit`.
    """
    nearest: dict[str, list[str]] = {}
    if visual_genome and not checkpoint:
        data = VisualGenomeDataModule(visual_genome, None, True, cache_dir=cache_dir)
        groups = data.groups
    elif checkpoint and not visual_genome:
        opened = Checkpoint(checkpoint)
        if "tasks" not in opened.facts:
            raise InputError(
                f"{checkpoint} has no word groups. Name a pretrained or transferred one."
            )
        groups = opened.facts["tasks"]["groups"]
        if opened.answers_questions and opened.facts["tasks"]["features"] is not None:
            nearest = nearest_questions(opened, _questions(checkpoint, questions, cache_dir), top)
    else:
        raise InputError("Give either --checkpoint or --visual_genome.")

    shown = [name for name in groups if (group or "") in name]
    if not shown:
        raise InputError(f"No group's name contains {group!r}. Leave out --group to list them all.")
    for name in shown:
        print(f"{name}: {some_of(groups[name], words)}")
        for question in nearest.get(name, ()):
            print(f"    {question}")


def _questions(checkpoint: Path, table: Path | None, cache_dir: Path | None) -> list[str]:
    if table:
        return [record.question for record in records_from(table, "ignored")]
    cache = [f"--data.cache_dir={cache_dir}"] if cache_dir else []
    return Validate([f"--ckpt_path={checkpoint}", *cache]).datamodule.tuning.question.used()


@torch.inference_mode()
def nearest_questions(model: Checkpoint, questions: list[str], top: int) -> dict[str, list[str]]:
    """By the dot product of a group's task feature with the question's (Table 1)."""
    distinct = {tuple(tokenise(question)): question for question in questions}
    text, spelled = TokenIds(Strings.of(list(distinct)), model.schema), list(distinct.values())
    batches = in_batches(np.arange(len(spelled)), 1024)
    features = model.facts["tasks"]["features"]
    reader = model.network.get_submodule("text")
    similarity = torch.cat([features @ reader(text[rows]).T for rows in batches], dim=1)
    ranked = similarity.topk(min(max(top, 0), len(spelled))).indices.tolist()
    groups = model.facts["tasks"]["groups"]
    return {name: [spelled[row] for row in rows] for name, rows in zip(groups, ranked, strict=True)}
