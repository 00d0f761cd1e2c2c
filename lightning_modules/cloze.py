"""Pretraining a network on questions that are made from labelled regions."""

from typing import Any

from torchmetrics import MeanMetric

from datamodules.base import FeatureDataModule
from datamodules.batches import Batch
from datamodules.cloze import ClozeDataModule
from datamodules.errors import InputError
from datamodules.questions import QuestionDataModule
from lightning_modules.checkpoint import Checkpoint, images_met
from lightning_modules.losses.classification import cross_entropy
from lightning_modules.stage import Stage, Terms


class ClozePretraining(Stage):
    """Fills the gaps in descriptions and counts labelled objects, with the network that will
    answer real questions. As `pretrain_model`, it is skipped where the data has no regions."""

    reads_questions = False

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.accuracy = MeanMetric()

    def has_data_in(self, data: FeatureDataModule) -> bool:
        return not isinstance(data, QuestionDataModule) or data.cloze is not None

    def data_from(self, data: FeatureDataModule) -> FeatureDataModule:
        regions = data.cloze if isinstance(data, QuestionDataModule) else data
        if not isinstance(regions, ClozeDataModule):
            raise InputError("ClozePretraining needs labelled regions: set data.visual_genome.")
        return regions

    def build(self, data: FeatureDataModule, start: Checkpoint | None) -> None:
        super().build(data, start)
        assert isinstance(data, ClozeDataModule)
        self.images_met = images_met(data.corpus.identities, start)

    def terms(self, batch: Batch) -> Terms:
        return {"cloze": (1.0, cross_entropy(self.network(batch), batch.targets))}

    def validation_step(self, batch: Batch | None) -> None:
        if batch is None:
            self.accuracy.update(0.0, weight=0.0)
        else:
            right = self.network(batch).argmax(1) == batch.targets.answers[:, 0]
            self.accuracy.update(100.0 * right)

    def on_validation_epoch_end(self) -> None:
        self.log_score(self.accuracy.compute())
        self.accuracy.reset()

    def facts(self) -> dict[str, Any]:
        return {"pretrained_on": self.images_met}
