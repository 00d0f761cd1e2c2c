"""Losses that pit the encoder against a small network that tells the domains apart."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from lightning_modules.losses.gradients import scale_gradient


class Adversary(nn.Module, ABC):
    """Its scalar is added to the loss that the encoder minimises.

    Args:
        hidden_sizes: The hidden layers of the network that judges the domain.
    """

    def __init__(self, hidden_sizes: Sequence[int]) -> None:
        super().__init__()
        self.hidden_sizes = list(hidden_sizes)

    def build(self, feature_size: int) -> None:
        sizes = [feature_size, *self.hidden_sizes]
        layers = [m for i, o in pairwise(sizes) for m in (nn.Linear(i, o), nn.ReLU())]
        self.judge = nn.Sequential(*layers, nn.Linear(sizes[-1], 1), nn.Flatten(0))

    def logits(self, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """High for what looks like the source."""
        logits = self.judge(torch.cat([source, target])).float()
        return logits[: len(source)], logits[len(source) :]

    @abstractmethod
    def forward(self, source: Tensor, target: Tensor, progress: float) -> Tensor:
        """Features (n, size) and (m, size), and the share of training done, to a scalar."""


def domain_loss(source_logits: Tensor, target_logits: Tensor) -> Tensor:
    r"""$-E_s \log f^d - E_t \log(1 - f^d)$ (Xu et al., Eq. 7).

    >>> domain_loss(torch.zeros(3), torch.zeros(5)).exp()
    tensor(4.)
    """
    return F.softplus(-source_logits).mean() + F.softplus(target_logits).mean()


class ReversedDiscriminator(Adversary):
    """The domain loss behind a gradient reversal layer (Ganin et al. 2016).

    The discriminator descends this loss and the encoder ascends it, so it is added to the
    objective: the reversal stands for the minus sign of Xu et al.'s Eq. 8.

    Args:
        hidden_sizes: The discriminator's hidden layers.
        ramp: Raise the reversed gradient as 2 / (1 + exp(-10 progress)) - 1, as DANN does.
    """

    def __init__(self, hidden_sizes: Sequence[int] = (512,), ramp: bool = False) -> None:
        super().__init__(hidden_sizes)
        self.ramp = ramp

    def forward(self, source: Tensor, target: Tensor, progress: float) -> Tensor:
        factor = -math.tanh(5 * progress) if self.ramp else -1.0
        reversed_source, reversed_target = (scale_gradient(f, factor) for f in (source, target))
        return domain_loss(*self.logits(reversed_source, reversed_target))
