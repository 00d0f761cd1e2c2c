"""A new network's starting values, from its training data and its word vectors."""

import math
from dataclasses import asdict

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.base import FeatureDataModule
from datamodules.errors import InputError
from datamodules.word_vectors import GLOVE_SPREAD
from lightning_modules.checkpoint import Checkpoint
from lightning_modules.networks.classifiers import Classifier, EmbeddingClassifier
from lightning_modules.networks.network import Network, TopDownNetwork
from lightning_modules.networks.tied import TiedNetwork
from lightning_modules.open_vocabulary import fill_tables

ROW_LENGTH = 3.0  # Chosen on validation questions


@torch.no_grad()
def start_afresh(
    network: Network, data: FeatureDataModule, word_vectors: Tensor, start: Checkpoint | None
) -> None:
    """Whatever has no word vector keeps its random values."""
    embedding = network.get_parameter("text.embedding.weight").mul_(GLOVE_SPREAD)
    embedding[1:] = word_vectors.where(word_vectors.any(1, keepdim=True), embedding)[1:]
    regions, grid = data.feature_sample()
    network.standardiser.fit(regions)
    if isinstance(network, TiedNetwork):
        fill_tables(network, data, start)
    elif isinstance(network, TopDownNetwork):
        _start_top_down(network, data, grid)


def _start_top_down(network: TopDownNetwork, data: FeatureDataModule, grid: Tensor) -> None:
    if network.grid is not None:
        network.grid.standardiser.fit(grid)
    for head, classifier in network.classifiers.items():
        answers = network.schema.answers[head]
        if isinstance(classifier, EmbeddingClassifier):
            if data.word_vectors is None:
                raise InputError("The answer_embedding classifier needs data.word_vectors. Set it.")
            classifier.vectors.copy_(_spread_out(data.phrase_vectors(answers)))
        elif network.architecture.rows_from_words:
            for layer in classifier.get_submodule("output").modules():
                if isinstance(layer, nn.Linear):
                    _rows_from_words(layer.weight, data.phrase_vectors(answers))


def _rows_from_words(rows: Tensor, vectors: Tensor) -> None:
    """Through one fixed rotation, so that a later stage's new answers fit inherited layers."""
    rotation = torch.empty(vectors.shape[1], rows.shape[1])
    nn.init.orthogonal_(rotation, generator=torch.Generator().manual_seed(0))
    known = vectors.any(1)
    rows[known] = _spread_out(vectors[known]) @ rotation


def _spread_out(vectors: Tensor) -> Tensor:
    """Centred and of one length: raw word vectors all point roughly the same way."""
    return ROW_LENGTH * F.normalize(vectors - vectors.mean(0))


@torch.no_grad()
def expect_rare_answers(network: Network) -> None:
    """Start each sigmoid near 1 / answers, or the first epochs go to lowering them all."""
    for head, classifier in network.classifiers.items():
        if type(classifier) is Classifier:
            classifier.output.bias.sub_(math.log(len(network.schema.answers[head])))


def require_same_sizes(network: Network, start: Checkpoint) -> None:
    wanted = asdict(network.architecture) | {"word_size": network.word_size}
    saved = asdict(start.architecture) | {"word_size": start.facts["word_size"]}
    for name, value in sorted(saved.items(), key=lambda setting: setting[0] != "classifier"):
        if name.endswith(("_size", "classifier", "members")) and wanted[name] != value:
            setting = "data.word_vectors" if name == "word_size" else f"model.network.{name}"
            raise InputError(
                f"{start.path} has a {name} of {value}, but this run has {wanted[name]}. "
                f"Set {setting} as it was for that checkpoint, or take its own sizes with "
                "--model.network null."
            )
