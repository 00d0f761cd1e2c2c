"""What a text-tied network needs of its data: candidates, their vectors and their counts."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

import torch

from datamodules.base import FeatureDataModule
from datamodules.scoring.rules import PLAIN, plain_spelling
from datamodules.text_models import QuestionEncoder, TextTower
from datamodules.vocabulary import ANSWER_HEAD, Schema, answer_list
from lightning_modules.checkpoint import Checkpoint
from lightning_modules.networks.architecture import Architecture
from lightning_modules.networks.tied import TiedNetwork

log = logging.getLogger(__name__)


def fitting(architecture: Architecture, schema: Schema, data: FeatureDataModule) -> Architecture:
    """The papers' network in place of a text-tied one, where the features have no text tower."""
    if architecture.classifier != "text_tied" or TextTower.exists_for(schema.features, data.cache):
        return architecture
    message = "%s has no SigLIP text tower, so this model answers from a fixed list"
    log.warning(message, schema.features.backbone)
    return replace(architecture, classifier="mlp", rows_from_words=True, members=1)


def open_schema(schema: Schema, start: Checkpoint | None) -> Schema:
    """Every earlier stage's answers stay candidates."""
    earlier = start.schema.answers[ANSWER_HEAD] if start else []
    answers = answer_list(schema.answers[ANSWER_HEAD], earlier, PLAIN)
    return replace(schema, answers=schema.answers | {ANSWER_HEAD: answers})


def with_question_encoder(schema: Schema, data: FeatureDataModule) -> Schema:
    """The model that gives the word vectors, unless they are random or from a file."""
    if data.word_vectors is None or Path(data.word_vectors).is_file():
        return schema
    encoder = QuestionEncoder(data.word_vectors, data.cache)
    return replace(
        schema,
        question_encoder=encoder.name,
        question_encoder_weights=encoder.weights,
        question_encoder_size=encoder(["what"]).shape[1],
    )


@torch.no_grad()
def fill_tables(network: TiedNetwork, data: FeatureDataModule, start: Checkpoint | None) -> None:
    schema = network.schema
    tower = TextTower(schema.features.backbone, data.cache)
    words, answers = tower(schema.words), {h: tower(a) for h, a in schema.answers.items()}
    earlier: Counter[str] = Counter()
    if start and isinstance(old := start.network, TiedNetwork):
        network.centre.copy_(old.centre)
        counts = old.candidates().counts + old.candidates().earlier.expm1()
        for answer, count in zip(old.schema.answers[ANSWER_HEAD], counts.tolist(), strict=True):
            earlier[plain_spelling(answer)] += count
    else:
        network.centre.copy_(torch.cat([words, answers[ANSWER_HEAD]]).float().mean(0))
    network.text.directions[1:] = network.centred(words[1:])
    for head, listed in schema.answers.items():
        candidates = network.candidates(head)
        candidates.vectors.copy_(network.centred(answers[head]))
        candidates.counts.copy_(torch.tensor(data.counts_of(head, listed)))
        candidates.earlier.copy_(torch.tensor([earlier[plain_spelling(a)] for a in listed]).log1p())
