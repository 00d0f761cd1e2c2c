"""How long a stage trains, with which optimiser and learning rates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from datamodules.errors import InputError
from lightning_modules.adamax import PartwiseAdamax


@dataclass(frozen=True)
class Schedule:
    """A stage's optimiser, learning rate and length.

    Args:
        optimiser: AdamW without weight decay is Adam.
        momentum: SGD's momentum, or the others' first beta.
        learning_rate: The peak, reached at the end of the warm-up.
        weight_decay: Decoupled under AdamW; an L2 term under the others.
        epochs: Passes over the training data, within `min_steps` and `max_steps`.
        min_steps: Lets a small dataset train for long enough.
        max_steps: Bounds the time on a large one.
        warmup_steps: The rate rises linearly from a tenth of its peak over these steps.
        decay: After the warm-up: to 0 along a cosine, by `decay_factor` every `decay_every`
            steps, as DANN's 1 / (1 + 10 progress)^0.75, or not at all.
        decay_every: For the `step` decay.
        decay_factor: For the `step` decay.
        clip: The largest norm of the whole gradient; null for no limit.
        validations: How often the stage validates and saves its checkpoints.
    """

    optimiser: Literal["adamw", "adamax", "sgd"] = "adamw"
    momentum: float = 0.9
    learning_rate: float = 0.001
    weight_decay: float = 0.0
    epochs: float = 10.0
    min_steps: int = 1
    max_steps: int | None = None
    warmup_steps: int = 0
    decay: Literal["cosine", "step", "inverse", "none"] = "cosine"
    decay_every: int = 4000
    decay_factor: float = 0.15
    clip: float | None = None
    validations: int = 10

    def __post_init__(self) -> None:
        for name in ("learning_rate", "epochs", "max_steps", "decay_every", "clip", "validations"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise InputError(f"schedule.{name} is {value}; it must be above 0.")
        if min(self.weight_decay, self.warmup_steps) < 0 or not 0 <= self.momentum < 1:
            raise InputError("A schedule needs a momentum from 0 to below 1, and nothing negative.")

    def steps(self, steps_per_epoch: int) -> int:
        steps = max(math.ceil(self.epochs * steps_per_epoch), self.min_steps)
        return min(steps, self.max_steps or steps)

    def factor(self, step: int, steps: int) -> float:
        """The share of the peak learning rate at a step.

        >>> paper = Schedule(warmup_steps=2000, decay="step")
        >>> [round(paper.factor(step, 12000), 4) for step in (0, 2000, 5999, 6000, 10000)]
        [0.1, 1.0, 1.0, 0.15, 0.0225]
        """
        if step < self.warmup_steps:
            return 0.1 + 0.9 * step / self.warmup_steps
        since = step - self.warmup_steps
        progress = min(since / max(steps - self.warmup_steps, 1), 1)
        return {
            "cosine": (1 + math.cos(math.pi * progress)) / 2,
            "step": self.decay_factor ** (since // self.decay_every),
            "inverse": (1 + 10 * progress) ** -0.75,
            "none": 1.0,
        }[self.decay]

    def build(self, parameters: Sequence[Tensor], fused: bool) -> torch.optim.Optimizer:
        rate, decay, betas = self.learning_rate, self.weight_decay, (self.momentum, 0.999)
        if self.optimiser == "adamax":
            kind = PartwiseAdamax if parameters[0].is_cpu else torch.optim.Adamax
            return kind(parameters, rate, betas, weight_decay=decay)
        if self.optimiser == "sgd":
            return torch.optim.SGD(parameters, rate, betas[0], weight_decay=decay, fused=fused)
        return torch.optim.AdamW(parameters, rate, betas, weight_decay=decay, fused=fused)
