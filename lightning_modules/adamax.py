"""Adamax for a CPU, where torch has no fused one."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

PART = 2**19  # Elements; a part of each of the four arrays stays in the last-level cache.


class PartwiseAdamax(torch.optim.Adamax):
    """The same update and state, a part at a time, so each array is read from memory once."""

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            for weights in group["params"]:
                if weights.grad is not None:
                    self._update(weights, weights.grad, group)
        return loss

    def _update(self, weights: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        if not (state := self.state[weights]):
            state["step"] = torch.tensor(0.0)
            state["exp_avg"], state["exp_inf"] = (torch.zeros_like(weights) for _ in range(2))
        state["step"] += 1
        first, second = group["betas"]
        rate = group["lr"] / (1 - first ** float(state["step"]))
        arrays = weights, gradient.contiguous(), state["exp_avg"], state["exp_inf"]
        for part, slope, mean, bound in zip(*(a.view(-1).split(PART) for a in arrays), strict=True):
            if group["weight_decay"]:
                slope = slope.add(part, alpha=group["weight_decay"])
            mean.lerp_(slope, 1 - first)
            torch.maximum(bound.mul_(second), slope.abs().add_(group["eps"]), out=bound)
            part.addcdiv_(mean, bound, value=-rate)
