"""Learning to answer from labelled questions."""

from typing import Any, Literal

import torch
from torch import Tensor

from datamodules.base import FeatureDataModule
from datamodules.batches import Batch, Targets
from datamodules.errors import InputError
from datamodules.pair import DomainPair
from datamodules.questions import QuestionDataModule
from datamodules.vocabulary import ANSWER_HEAD
from lightning_modules.checkpoint import Checkpoint
from lightning_modules.initialisation import expect_rare_answers
from lightning_modules.losses.classification import binary_cross_entropy, cross_entropy, only
from lightning_modules.metrics import VQAScore
from lightning_modules.stage import Stage, Terms


class Supervised(Stage):
    """The classification loss on one domain: a source model, target only, or fine-tuning.

    Args:
        loss: One softmax over the answers, or a sigmoid for each.
    """

    def __init__(self, loss: Literal["softmax", "sigmoid"] = "softmax", **settings: Any) -> None:
        super().__init__(**settings)
        self.loss = loss

    def data_from(self, data: FeatureDataModule) -> FeatureDataModule:
        if not isinstance(data, QuestionDataModule):
            raise InputError(f"{type(self).__name__} needs questions: set `data` to a dataset's.")
        return data.target_only if isinstance(data, DomainPair) else data

    def build(self, data: FeatureDataModule, start: Checkpoint | None) -> None:
        super().build(data, start)
        if self.loss == "sigmoid" and start is None:
            expect_rare_answers(self.network)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.score = VQAScore(self.data.validated.dataset.rule.name)

    def answer_loss(self, logits: Tensor, targets: Targets) -> Tensor:
        return (cross_entropy if self.loss == "softmax" else binary_cross_entropy)(logits, targets)

    def terms(self, batch: Any) -> Terms:
        return {"classification": (1.0, self.answer_loss(self.network(batch), batch.targets))}

    def validation_step(self, batch: Batch | None) -> None:
        if batch is None:
            self.score.update([], [])
        else:
            expected = self.data.validated.tables.selection.answers[batch.rows].rows()
            self.score.update(self.network.best_answers(batch), expected)

    def on_validation_epoch_end(self) -> None:
        self.log_score(self.score.compute())
        self.score.reset()

    def facts(self) -> dict[str, Any]:
        data = self.data.validated
        return {"rule": data.dataset.rule.name, "chosen_on": data.selection_digests}


class SeenAnswersOnly(Supervised):
    """Leaves answers with no training example out of the loss, which would only push them down."""

    seen: Tensor

    def build(self, data: FeatureDataModule, start: Checkpoint | None) -> None:
        super().build(data, start)
        assert isinstance(data, QuestionDataModule)
        identity = data.dataset.rule.identity
        given = set(map(identity, data.tables.train.answers.used()))
        seen = [identity(answer) in given for answer in self.network.schema.answers[ANSWER_HEAD]]
        if not any(seen):
            raise InputError(
                f"No training answer in {data.dataset.root} is among the classifier's words, so "
                "there is nothing to learn from. Pretrain on regions that name those answers."
            )
        self.register_buffer("seen", torch.tensor(seen))

    def answer_loss(self, logits: Tensor, targets: Targets) -> Tensor:
        return super().answer_loss(only(self.seen[: logits.shape[1]], logits), targets)
