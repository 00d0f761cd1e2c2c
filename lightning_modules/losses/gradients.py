"""Identities in the forward pass that change what flows back."""

from typing import Any

import torch
from torch import Tensor, distributed


class _ScaleGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, factor: float) -> Tensor:
        context.factor = factor
        return features.view_as(features)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * context.factor, None


def scale_gradient(features: Tensor, factor: float) -> Tensor:
    """The features, with their gradient multiplied by `factor`; -1 is a gradient reversal layer.

    >>> x = torch.ones(2, requires_grad=True)
    >>> scale_gradient(x, -0.5).sum().backward()
    >>> x.grad
    tensor([-0.5000, -0.5000])
    """
    return _ScaleGradient.apply(features, factor)


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def global_batch(features: Tensor) -> Tensor:
    """The rows of all ranks, for a loss that every rank computes on the whole batch.

    Each rank back-propagates into its own rows only. DDP then averages the ranks' gradients
    where they should add up, which the factor makes good.
    """
    if world_size() == 1:
        return features
    parts = [torch.empty_like(features) for _ in range(world_size())]
    distributed.all_gather(parts, features.detach().contiguous())
    parts[distributed.get_rank()] = scale_gradient(features, world_size())
    return torch.cat(parts)


def mean_over_ranks(gradient: Tensor) -> Tensor:
    """What DDP does for the main optimiser, for parameters that it does not manage."""
    if world_size() > 1:
        distributed.all_reduce(gradient)
    return gradient / world_size()
