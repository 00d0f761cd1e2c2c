"""Multi-modal domain adaptation (Xu et al. 2020)."""

from typing import Any

import torch

from datamodules.base import FeatureDataModule
from datamodules.batches import Batch
from datamodules.errors import InputError
from datamodules.pair import DomainPair
from datamodules.vocabulary import SOURCE_HEAD
from lightning_modules.checkpoint import Checkpoint
from lightning_modules.losses.adversaries import Adversary, ReversedDiscriminator
from lightning_modules.losses.mmd import MMD
from lightning_modules.stage import Terms
from lightning_modules.supervised import Supervised, require_weights


def require_pair(data: FeatureDataModule, needed_by: str) -> DomainPair:
    if not isinstance(data, DomainPair):
        raise InputError(f"{needed_by} needs a source and a target: set `data` to a DomainPair.")
    return data


class MultiModalAdaptation(Supervised):
    """Eq. 8: both classification losses, MMD on e, v and q, and a domain discriminator.

    L = CE_t + gamma_c CE_s + lambda_j MMD(e) + lambda_mm (gamma_v MMD(v) + gamma_q MMD(q))
    - lambda_adv L_adv

    Args:
        lambda_j: The weight of the joint embeddings' MMD.
        lambda_mm: The weight of the modalities' MMD.
        lambda_adv: The weight of the discriminator's loss; at 0 there is no discriminator.
        gamma_v: The visual share within the modalities' MMD.
        gamma_q: The question's share within the modalities' MMD.
        gamma_c: The weight of the source's classification loss.
        distance: Compares the domains' embeddings. The default is MMD with one kernel.
        adversary: Judges the joint embeddings. The default is ReversedDiscriminator.
    """

    def __init__(
        self,
        lambda_j: float = 0.025,
        lambda_mm: float = 0.008,
        lambda_adv: float = 0.003,
        gamma_v: float = 0.8,
        gamma_q: float = 1.0,
        gamma_c: float = 0.001,
        distance: MMD | None = None,
        adversary: Adversary | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        require_weights(lambda_j=lambda_j, lambda_mm=lambda_mm, lambda_adv=lambda_adv)
        require_weights(gamma_v=gamma_v, gamma_q=gamma_q, gamma_c=gamma_c)
        self.lambda_j, self.lambda_mm, self.lambda_adv = lambda_j, lambda_mm, lambda_adv
        self.gamma_v, self.gamma_q, self.gamma_c = gamma_v, gamma_q, gamma_c
        self.distance = distance or MMD()
        self.adversary = adversary or ReversedDiscriminator()

    def data_from(self, data: FeatureDataModule) -> FeatureDataModule:
        return require_pair(data, type(self).__name__)

    def build(self, data: FeatureDataModule, start: Checkpoint | None) -> None:
        super().build(data, start)
        if self.lambda_adv:
            self.adversary.build(self.network.joint_size)

    def terms(self, batch: tuple[Batch, Batch]) -> Terms:
        source, target = self.network.encode(*batch)
        source_loss = self.answer_loss(self.network.classify(source, SOURCE_HEAD), batch[0].targets)
        target_loss = self.answer_loss(self.network.classify(target), batch[1].targets)
        terms = {
            "classification": (1.0, target_loss),
            "source_classification": (self.gamma_c, source_loss),
        }
        groups = [one.groups for one in batch]
        for name, weight in (
            ("joint", self.lambda_j),
            ("visual", self.lambda_mm * self.gamma_v),
            ("question", self.lambda_mm * self.gamma_q),
        ):
            features = getattr(source, name), getattr(target, name)
            terms[f"mmd_{name}"] = weight, self.distance(*features, groups)
            # The kernel's width is detached, so shrinking features would also lower the MMD.
            terms[f"norm_{name}"] = 0.0, torch.cat(features).detach().float().norm(dim=1).mean()
        if self.lambda_adv:
            loss = self.adversary(source.joint, target.joint, self.progress)
            terms["adversarial"] = self.lambda_adv, loss
        return terms
