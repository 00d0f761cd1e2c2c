"""From the attended image and the question to answer logits."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lightning_modules.networks.architecture import Architecture
from lightning_modules.networks.layers import Dropout, block


class Encoding(NamedTuple):
    """One row a question."""

    attended: Tensor  # The pooled regions, beside the grid branch if there is one
    question: Tensor  # q, or the task feature
    visual: Tensor  # v
    joint: Tensor  # e

    def split(self, sizes: list[int]) -> list["Encoding"]:
        return [Encoding(*parts) for parts in zip(*(t.split(sizes) for t in self), strict=True)]


class HadamardFusion(nn.Module):
    r"""$e = v \odot g(q)$ with $v = f(\mathrm{attended})$."""

    def __init__(self, attended_size: int, sizes: Architecture) -> None:
        super().__init__()
        self.dropout = Dropout(sizes.input_dropout)
        self.visual = block(attended_size, sizes.fused_size)
        self.question = block(sizes.question_size, sizes.fused_size)

    def forward(self, attended: Tensor, question: Tensor) -> Encoding:
        visual = self.visual(self.dropout(attended))
        return Encoding(attended, question, visual, visual * self.question(self.dropout(question)))


class Classifier(nn.Module):
    """An MLP on the joint embedding."""

    def __init__(self, sizes: Architecture, outputs: int) -> None:
        super().__init__()
        self.hidden = block(sizes.fused_size, sizes.classifier_size)
        self.dropout = Dropout(sizes.dropout)
        self.output = nn.Linear(sizes.classifier_size, outputs)

    def forward(self, encoding: Encoding) -> Tensor:
        return self.output(self.dropout(self.hidden(encoding.joint)))


class EmbeddingClassifier(Classifier):
    """The MLP gives a word vector, and an answer's logit is its product with the answer's own."""

    vectors: Tensor

    def __init__(self, sizes: Architecture, outputs: int, word_size: int) -> None:
        super().__init__(sizes, word_size)
        self.register_buffer("vectors", torch.zeros(outputs, word_size))
        # Shared by all answers, so it changes none's rank; a sigmoid loss needs it.
        self.level = nn.Parameter(torch.tensor(-math.log(outputs)))

    def forward(self, encoding: Encoding) -> Tensor:
        return super().forward(encoding) @ self.vectors.T + self.level


class SideBySide(nn.Module):
    """No fusion: the image and the question are projected apart, and the halves concatenated."""

    def __init__(self, attended_size: int, sizes: Architecture) -> None:
        super().__init__()
        self.dropout = Dropout(sizes.input_dropout)
        self.visual = block(attended_size, sizes.classifier_size)
        self.question = block(sizes.question_size, sizes.classifier_size)

    def forward(self, attended: Tensor, question: Tensor) -> Encoding:
        halves = self.visual(self.dropout(attended)), self.question(self.dropout(question))
        return Encoding(attended, question, halves[0], torch.cat(halves, dim=1))


class SeparableClassifier(nn.Module):
    """The sum of a visual classifier's logits and a language classifier's."""

    def __init__(self, sizes: Architecture, outputs: int) -> None:
        super().__init__()
        self.dropout = Dropout(sizes.dropout)
        self.output = nn.ModuleList(nn.Linear(sizes.classifier_size, outputs) for _ in range(2))

    def branches(self, encoding: Encoding) -> list[Tensor]:
        halves = self.dropout(encoding.joint).chunk(2, dim=1)
        return [layer(half) for layer, half in zip(self.output, halves, strict=True)]

    def forward(self, encoding: Encoding) -> Tensor:
        visual, language = self.branches(encoding)
        return visual + language
