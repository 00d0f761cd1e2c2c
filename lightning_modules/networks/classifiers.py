"""From the attended image and the question to answer logits."""

from typing import NamedTuple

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
