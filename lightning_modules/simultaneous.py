"""Simultaneous deep transfer across domains and tasks (SDT; Tzeng et al. 2015)."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from datamodules.base import EVALUATION_BATCH, FeatureDataModule
from datamodules.batches import Batch, Targets
from datamodules.sampling import by_image, in_batches
from datamodules.scoring.rules import plain_spelling
from datamodules.vocabulary import ANSWER_HEAD, SOURCE_HEAD
from lightning_modules.adaptation import require_pair
from lightning_modules.checkpoint import Checkpoint
from lightning_modules.losses.adversaries import Adversary
from lightning_modules.losses.alternating import DomainConfusion
from lightning_modules.losses.soft_labels import SoftLabels
from lightning_modules.stage import Terms
from lightning_modules.supervised import Supervised, require_weights


class SimultaneousTransfer(Supervised):
    """Both domains' classification losses, domain confusion, and the source's soft labels.

    Args:
        lambda_confusion: The weight of the confusion loss.
        lambda_soft: The weight of the soft-label loss.
        gamma_c: The weight of the source's classification loss.
        adversary: Judges the joint embeddings. The default is DomainConfusion.
        soft_labels: The default has a temperature of 2.
    """

    def __init__(
        self,
        lambda_confusion: float = 0.01,
        lambda_soft: float = 0.1,
        gamma_c: float = 1.0,
        adversary: Adversary | None = None,
        soft_labels: SoftLabels | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        require_weights(lambda_confusion=lambda_confusion, lambda_soft=lambda_soft, gamma_c=gamma_c)
        self.lambda_confusion, self.lambda_soft = lambda_confusion, lambda_soft
        self.gamma_c = gamma_c
        self.adversary = adversary or DomainConfusion()
        self.soft_labels = soft_labels or SoftLabels()

    def data_from(self, data: FeatureDataModule) -> FeatureDataModule:
        return require_pair(data, type(self).__name__)

    def build(self, data: FeatureDataModule, start: Checkpoint | None) -> None:
        super().build(data, start)
        self.adversary.build(self.network.joint_size)
        answers = self.network.schema.answers
        self.soft_labels.build(
            *(list(map(plain_spelling, answers[head])) for head in (SOURCE_HEAD, ANSWER_HEAD))
        )

    def on_train_start(self) -> None:
        if self.global_step == 0:  # The network is still the source model.
            self.network.eval()
            self.soft_labels.estimate(self._source_logits())
            self.network.train()

    @torch.no_grad()
    def _source_logits(self) -> Iterator[tuple[Tensor, Targets]]:
        source = self.data.source_only
        examples = source.examples(source.tables.train, self.network.schema, SOURCE_HEAD)
        for rows in in_batches(by_image(examples), EVALUATION_BATCH):
            batch = self.trainer.strategy.batch_to_device(examples.batch(rows))
            with self.trainer.precision_plugin.forward_context():
                logits = self.network.classify(self.network.encode(batch)[0], SOURCE_HEAD)
            yield logits, batch.targets

    def terms(self, batch: tuple[Batch, Batch]) -> Terms:
        source, target = self.network.encode(*batch)
        logits, source_logits = (
            self.network.classify(target),
            self.network.classify(source, SOURCE_HEAD),
        )
        confusion = self.adversary(source.joint, target.joint, self.progress)
        return {
            "classification": (1.0, self.answer_loss(logits, batch[1].targets)),
            "source_classification": (
                self.gamma_c,
                self.answer_loss(source_logits, batch[0].targets),
            ),
            "confusion": (self.lambda_confusion, confusion),
            "soft_labels": (self.lambda_soft, self.soft_labels(logits, batch[1].targets)),
        }
