"""Finished checkpoints, and a user's further answers, as one model to ask."""

from collections.abc import Sequence
from pathlib import Path

import torch

from datamodules.errors import InputError, some_of
from datamodules.scoring.rules import PLAIN, RULES
from datamodules.text_models import TextTower
from datamodules.vocabulary import ANSWER_HEAD, answer_list
from lightning_modules.checkpoint import Checkpoint
from lightning_modules.networks.ensemble import Confidence, Ensemble
from lightning_modules.networks.tied import TiedNetwork


def ensemble_of(
    checkpoints: Sequence[Checkpoint],
    answers: Sequence[str] = (),
    choices: Sequence[str] = (),
    backbone: str | None = None,
    cache: Path | None = None,
) -> Ensemble:
    """With `answers` as further candidates, or with `choices` as the only ones."""
    first = checkpoints[0]
    _require_alike(checkpoints)
    spellings: dict[str, str] = {}
    for choice in choices:
        if (
            other := spellings.setdefault(PLAIN.identity(choice), choice)
        ).lower() != choice.lower():
            raise InputError(
                f"The choices {other!r} and {choice!r} count as one answer. Reword one."
            )
    tower = TextTower(backbone or first.schema.features.backbone, cache)
    for checkpoint in checkpoints:
        _offer(choices or answers, checkpoint, tower)
    members = [(one.network, Confidence(**one.facts.get("confidence", {}))) for one in checkpoints]
    rule = PLAIN if choices else RULES[first.facts["rule"]]
    return Ensemble(members, rule.identity, choices).eval()


def _offer(words: Sequence[str], checkpoint: Checkpoint, tower: TextTower) -> None:
    network, known = checkpoint.network, checkpoint.network.schema.answers[ANSWER_HEAD]
    new = answer_list(known, words, PLAIN)[len(known) :]
    if isinstance(network, TiedNetwork):
        if new:
            network.add_answers(new, tower(new))
        named = set(map(PLAIN.identity, words))
        network.expect(torch.tensor([PLAIN.identity(a) in named for a in (*known, *new)]))
    elif new:
        raise InputError(
            f"{checkpoint.path} answers from a fixed list, which lacks {some_of(new)}. "
            "To add answers, train with configs/da_custom.yaml and a SigLIP backbone."
        )


def _require_alike(checkpoints: Sequence[Checkpoint]) -> None:
    first = checkpoints[0]
    for checkpoint in checkpoints:
        if not checkpoint.answers_questions:
            raise InputError(
                f"{checkpoint.path} is pretrained on regions and has not learnt to read questions. "
                "Transfer it first: give it as --model.start_from to the config that made it, or "
                "to configs/transfer_oov.yaml."
            )
        first.schema.features.require(checkpoint.schema.features, checkpoint.path, first.path)
    if len({checkpoint.schema.question_encoder_weights for checkpoint in checkpoints} - {None}) > 1:
        paths = some_of([checkpoint.path for checkpoint in checkpoints])
        raise InputError(f"{paths} have different question encoders. Use one at a time.")
