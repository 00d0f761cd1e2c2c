"""SDT's soft labels (Tzeng et al. 2015), for two domains whose answers only partly overlap."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from datamodules.batches import Targets
from datamodules.errors import InputError


class SoftLabels(nn.Module):
    """Trains a target question towards the source model's mean softmax for its answer.

    Only answers that both domains have take part: the softmax runs over them, and a question
    whose answer the source lacks adds nothing to this loss.

    Args:
        temperature: Softens both sides' softmax.
    """

    source_columns: Tensor
    target_columns: Tensor
    labels: Tensor

    def __init__(self, temperature: float = 2.0) -> None:
        super().__init__()
        if not temperature > 0:
            raise InputError(f"The soft labels' temperature is {temperature}; it must be above 0.")
        self.temperature = temperature

    def build(self, source_answers: Sequence[str], target_answers: Sequence[str]) -> None:
        in_source = {answer: column for column, answer in enumerate(source_answers)}
        shared = [(in_source[a], n) for n, a in enumerate(target_answers) if a in in_source]
        columns = torch.tensor(shared, dtype=torch.long).reshape(-1, 2)
        self.register_buffer("source_columns", columns[:, 0].clone())
        self.register_buffer("target_columns", columns[:, 1].clone())
        self.register_buffer("labels", torch.zeros(len(shared), len(shared)))

    def estimate(self, source_batches: Iterable[tuple[Tensor, Targets]]) -> None:
        """Set the labels from the source model's logits on the source's training questions."""
        sums = torch.zeros_like(self.labels)
        for logits, targets in source_batches:
            softened, weights = self._shared(logits, targets, self.source_columns)
            sums += weights.T @ softened.exp()
        self.labels.copy_(sums / sums.sum(1, keepdim=True).clamp(min=1e-12))

    def forward(self, logits: Tensor, targets: Targets) -> Tensor:
        softened, weights = self._shared(logits, targets, self.target_columns)
        return -(weights @ self.labels * softened).sum(-1).mean()

    def _shared(self, logits: Tensor, targets: Targets, columns: Tensor) -> tuple[Tensor, Tensor]:
        """Over the shared answers: log-probabilities, and each question's weight on each."""
        logits = logits.float()
        weights = logits.new_zeros(logits.shape[-2:]).scatter_add(
            1, targets.answers, targets.weights
        )
        return (logits[..., columns] / self.temperature).log_softmax(-1), weights[:, columns]
