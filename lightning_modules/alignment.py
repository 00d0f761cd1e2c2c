"""Unsupervised adaptation: the stage of DANN+, ADDA+ and WDGRL+ that comes before fine-tuning."""

import copy
from typing import Any

from torch import nn

from datamodules.base import FeatureDataModule
from datamodules.batches import Batch
from datamodules.errors import InputError
from lightning_modules.adaptation import require_pair
from lightning_modules.checkpoint import Checkpoint
from lightning_modules.losses.adversaries import Adversary
from lightning_modules.stage import Terms
from lightning_modules.supervised import Supervised, require_weights


class SharedAlignment(Supervised):
    """DANN and WDGRL: one encoder learns the source's task while an adversary compares domains.

    The target's answers are never read: validation is on the source, and the last weights count.

    Args:
        adversary: Judges the joint embeddings.
        weight: The weight of the adversary's loss.
    """

    keeps_best = False

    def __init__(self, adversary: Adversary, weight: float = 1.0, **settings: Any) -> None:
        super().__init__(**settings)
        require_weights(weight=weight)
        self.adversary, self.weight = adversary, weight

    def data_from(self, data: FeatureDataModule) -> FeatureDataModule:
        return require_pair(data, type(self).__name__).without_target_answers()

    def build(self, data: FeatureDataModule, start: Checkpoint | None) -> None:
        super().build(data, start)
        self.adversary.build(self.network.joint_size)

    def terms(self, batch: tuple[Batch, Batch]) -> Terms:
        source, target = self.network.encode(*batch)
        task = self.answer_loss(self.network.classify(source), batch[0].targets)
        domain = self.adversary(source.joint, target.joint, self.progress)
        return {"source_classification": (1.0, task), "adversarial": (self.weight, domain)}


class SeparateAlignment(SharedAlignment):
    """ADDA: the source model stays frozen, and a copy of its encoder learns to pass for it."""

    def build(self, data: FeatureDataModule, start: Checkpoint | None) -> None:
        if start is None:
            raise InputError("ADDA starts from a source model. Set `source_model` or `start_from`.")
        super().build(data, start)
        # Dropout on one side only would give the domain away.
        for module in self.network.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0.0
        self.network.freeze_after_encoding()
        self.source_network = copy.deepcopy(self.network).requires_grad_(False).eval()

    def terms(self, batch: tuple[Batch, Batch]) -> Terms:
        [source], [target] = self.source_network.encode(batch[0]), self.network.encode(batch[1])
        domain = self.adversary(source.joint, target.joint, self.progress)
        return {"adversarial": (self.weight, domain)}
