"""Losses between answer logits (B, answers) and the annotators' soft targets."""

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
    log_likelihood = logits.float().log_softmax(1).gather(1, targets.answers)
    weights = targets.scores / targets.scores.sum(1, keepdim=True).clamp(min=1)
    return -(weights * log_likelihood).sum(1).mean()
