"""The network with each of the classifiers that Noh et al. compare."""

import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.vocabulary import ANSWER_HEAD, FROZEN_HEAD, Schema
from lightning_modules.networks.architecture import Architecture
from lightning_modules.networks.classifiers import (
    EmbeddingClassifier,
    Encoding,
    SeparableClassifier,
    SideBySide,
)
from lightning_modules.networks.network import Network, TopDownNetwork
from lightning_modules.networks.tied import TiedNetwork


class SeparableNetwork(TopDownNetwork):
    def new_fusion(self) -> nn.Module:
        return SideBySide(self.attended_size, self.architecture)

    def new_classifier(self, outputs: int) -> nn.Module:
        return SeparableClassifier(self.architecture, outputs)


class AnswerEmbeddingNetwork(TopDownNetwork):
    def new_classifier(self, outputs: int) -> nn.Module:
        return EmbeddingClassifier(self.architecture, outputs, self.word_size)


class TwoClassifierNetwork(TopDownNetwork):
    """Section 5.4: the frozen θ and a fine-tuned one, each with its own fusion, on one encoder.

    The frozen classifier's answers are the first of the tuned one's.
    """

    def __init__(self, architecture: Architecture, schema: Schema, word_size: int) -> None:
        super().__init__(architecture, schema, word_size)
        self.tuned_fusion = self.new_fusion()

    def frozen_and_summed(self, encoding: Encoding) -> tuple[Tensor, Tensor]:
        frozen = self.classifiers[FROZEN_HEAD](encoding)
        tuned = self.classifiers[ANSWER_HEAD](
            self.tuned_fusion(encoding.attended, encoding.question)
        )
        return frozen, tuned + F.pad(frozen, (0, tuned.shape[1] - frozen.shape[1]))

    def classify(self, encoding: Encoding, head: str = ANSWER_HEAD) -> Tensor:
        return self.frozen_and_summed(encoding)[head == ANSWER_HEAD]


def build_network(architecture: Architecture, schema: Schema, word_size: int) -> Network:
    kinds: dict[str, type[Network]] = {
        "mlp": TwoClassifierNetwork if FROZEN_HEAD in schema.answers else TopDownNetwork,
        "separable": SeparableNetwork,
        "answer_embedding": AnswerEmbeddingNetwork,
        "text_tied": TiedNetwork,
    }
    return kinds[architecture.classifier](architecture, schema, word_size)
