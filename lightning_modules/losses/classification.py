"""Losses between answer logits (B, answers) and the annotators' soft targets.

Logits may have a first dimension for the members of a network, whose losses are averaged.
"""

import torch.nn.functional as F
from torch import Tensor

from datamodules.batches import Targets


def cross_entropy(logits: Tensor, targets: Targets) -> Tensor:
    r"""$-\sum_a s_a \log p_a / \max(\sum_a s_a, 1)$, averaged over the batch (Xu et al., Eq. 6).

    $s_a$ is what answer $a$ would score. A question whose answers the classifier lacks counts
    as little as it could score.

    >>> import torch
    >>> cross_entropy(torch.zeros(1, 4), Targets(torch.tensor([[2]]), torch.ones(1, 1))).exp()
    tensor(4.)
    """
    log_likelihood = _of_answers(logits.float().log_softmax(-1), targets)
    return -(targets.weights * log_likelihood).sum(-1).mean()


def binary_cross_entropy(logits: Tensor, targets: Targets) -> Tensor:
    r"""$\sum_a \mathrm{softplus}(z_a) - s_a z_a$, averaged over the batch: a sigmoid an answer.

    >>> import torch
    >>> targets = Targets(torch.tensor([[0]]), torch.ones(1, 1))
    >>> binary_cross_entropy(torch.zeros(1, 3), targets).exp()
    tensor(8.)
    """
    logits = logits.float()
    rewarded = (targets.scores * _of_answers(logits, targets)).sum()
    return (F.softplus(logits).sum() - rewarded) / logits.shape[:-1].numel()


def _of_answers(values: Tensor, targets: Targets) -> Tensor:
    return values.gather(-1, targets.answers.expand(*values.shape[:-1], -1))


def only(answers: Tensor, logits: Tensor) -> Tensor:
    """Logits from which either loss learns nothing about the answers where the mask is False."""
    return logits.masked_fill(~answers, -1e4)
