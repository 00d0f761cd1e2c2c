"""The adversaries of ADDA, WDGRL and SDT, which take turns with the encoder."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from lightning_modules.losses.adversaries import Adversary, domain_loss
from lightning_modules.losses.gradients import mean_over_ranks


class AlternatingAdversary(Adversary):
    """Its judge has an optimiser of its own, and learns from detached features before each step.

    The judge is frozen the rest of the time, so the main optimiser and DDP never see it.

    Args:
        hidden_sizes: The judge's hidden layers.
        learning_rate: For the judge's Adam.
        momentum: That Adam's first beta.
        judge_steps: The judge's steps for each of the encoder's.
    """

    def __init__(
        self, hidden_sizes: Sequence[int], learning_rate: float, momentum: float, judge_steps: int
    ) -> None:
        super().__init__(hidden_sizes)
        self.learning_rate, self.momentum, self.judge_steps = learning_rate, momentum, judge_steps
        self._optimiser: torch.optim.Adam | None = None
        self._saved: dict[str, Any] = {}

    def judge_loss(self, source: Tensor, target: Tensor) -> Tensor:
        """What the judge minimises."""
        return domain_loss(*self.logits(source, target))

    @abstractmethod
    def encoder_loss(self, source: Tensor, target: Tensor) -> Tensor:
        """What the encoder minimises against the updated judge."""

    def build(self, feature_size: int) -> None:
        super().build(feature_size)
        self.judge.requires_grad_(False)

    def forward(self, source: Tensor, target: Tensor, progress: float) -> Tensor:
        with torch.autocast(source.device.type, enabled=False):
            source, target = source.float(), target.float()
            self._train_judge(source.detach(), target.detach())
            return self.encoder_loss(source, target)

    def _train_judge(self, source: Tensor, target: Tensor) -> None:
        parameters = list(self.judge.requires_grad_(True).parameters())
        if self._optimiser is None:  # Made late, so that its state lands on the judge's device.
            betas = self.momentum, 0.999
            self._optimiser = torch.optim.Adam(parameters, self.learning_rate, betas, fused=True)
            if self._saved:
                self._optimiser.load_state_dict(self._saved)
        for _ in range(self.judge_steps):
            loss = self.judge_loss(source, target)
            gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.grad = mean_over_ranks(gradient.contiguous())
            self._optimiser.step()
        self._optimiser.zero_grad()
        self.judge.requires_grad_(False)

    def get_extra_state(self) -> dict[str, Any]:
        return self._optimiser.state_dict() if self._optimiser else self._saved

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._optimiser, self._saved = None, state


class FlippedLabels(AlternatingAdversary):
    r"""ADDA (Tzeng et al. 2017): the encoder minimises $-E_t \log f^d$, to pass for the source."""

    def __init__(
        self,
        hidden_sizes: Sequence[int] = (500, 500),
        learning_rate: float = 2e-4,
        momentum: float = 0.5,
        judge_steps: int = 1,
    ) -> None:
        super().__init__(hidden_sizes, learning_rate, momentum, judge_steps)

    def encoder_loss(self, source: Tensor, target: Tensor) -> Tensor:
        return F.softplus(-self.judge(target)).mean()


class DomainConfusion(AlternatingAdversary):
    """SDT (Tzeng et al. 2015): the cross-entropy between the judge's verdict and a coin toss."""

    def __init__(
        self,
        hidden_sizes: Sequence[int] = (),
        learning_rate: float = 1e-3,
        momentum: float = 0.9,
        judge_steps: int = 1,
    ) -> None:
        super().__init__(hidden_sizes, learning_rate, momentum, judge_steps)

    def encoder_loss(self, source: Tensor, target: Tensor) -> Tensor:
        logits = torch.cat(self.logits(source, target))
        return domain_loss(logits, logits) / 2


class WassersteinCritic(AlternatingAdversary):
    r"""WDGRL (Shen et al. 2018): the gap $E_s f - E_t f$, which the critic $f$ widens.

    The critic pays `penalty` times the mean of $(\|\nabla f\| - 1)^2$ over source, target and
    interpolated points.
    """

    def __init__(
        self,
        hidden_sizes: Sequence[int] = (100,),
        learning_rate: float = 1e-4,
        momentum: float = 0.9,
        judge_steps: int = 5,
        penalty: float = 10.0,
    ) -> None:
        super().__init__(hidden_sizes, learning_rate, momentum, judge_steps)
        self.penalty = penalty

    def judge_loss(self, source: Tensor, target: Tensor) -> Tensor:
        pairs = min(len(source), len(target))
        between = source[:pairs].lerp(target[:pairs], torch.rand(pairs, 1, device=source.device))
        points = torch.cat([source, target, between]).requires_grad_()
        [slopes] = torch.autograd.grad(self.judge(points).sum(), points, create_graph=True)
        excess = (slopes.norm(dim=1) - 1).square().mean()
        return self.penalty * excess - self.encoder_loss(source, target)

    def encoder_loss(self, source: Tensor, target: Tensor) -> Tensor:
        source_values, target_values = self.logits(source, target)
        return source_values.mean() - target_values.mean()
