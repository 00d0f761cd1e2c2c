"""The VQA score as a torchmetrics metric."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchmetrics import Metric

from datamodules.scoring.rules import RULES, RuleName


class VQAScore(Metric):
    """The mean score of predicted strings against annotators' answers, from 0 to 100.

    >>> VQAScore("vqa")(["two"], [["2"] * 3 + ["3"] * 7])
    tensor(90.)

    Args:
        rule: `vqa` and `vizwiz` equal those datasets' official scripts; `plain` is for your own.
    """

    higher_is_better = True
    is_differentiable = False
    full_state_update = False
    billionths: Tensor
    questions: Tensor

    def __init__(self, rule: RuleName = "plain") -> None:
        super().__init__()
        self.rule = rule
        # Whole numbers add up exactly, in any order and on any number of ranks.
        self.add_state("billionths", torch.tensor(0), dist_reduce_fx="sum")
        self.add_state("questions", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, predictions: Sequence[str], answers: Sequence[Sequence[str]]) -> None:
        score = RULES[self.rule].score
        pairs = zip(predictions, answers, strict=True)
        self.billionths += sum(round(1e9 * score(given, expected)) for given, expected in pairs)
        self.questions += len(predictions)

    def compute(self) -> Tensor:
        return torch.tensor(int(self.billionths) / 1e7, device=self.device) / self.questions
