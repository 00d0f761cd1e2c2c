"""Learning to answer from labelled questions."""

from typing import Any

from datamodules.base import FeatureDataModule
from datamodules.batches import Batch
from datamodules.errors import InputError
from datamodules.pair import DomainPair
from datamodules.questions import QuestionDataModule
from datamodules.vocabulary import ANSWER_HEAD
from lightning_modules.losses.classification import cross_entropy
from lightning_modules.metrics import VQAScore
from lightning_modules.stage import Stage, Terms


class Supervised(Stage):
    """The classification loss on one domain: a source model, target only, or fine-tuning."""

    def data_from(self, data: FeatureDataModule) -> FeatureDataModule:
        if not isinstance(data, QuestionDataModule):
            raise InputError(f"{type(self).__name__} needs questions: set `data` to a dataset's.")
        return data.target_only if isinstance(data, DomainPair) else data

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.score = VQAScore(self.data.dataset.rule.name)

    def terms(self, batch: Any) -> Terms:
        return {"classification": (1.0, cross_entropy(self.network(batch), batch.targets))}

    def validation_step(self, batch: Batch | None) -> None:
        if batch is None:
            self.score.update([], [])
            return
        answers = self.network.schema.answers[ANSWER_HEAD]
        predictions = [answers[best] for best in self.network(batch).argmax(1).tolist()]
        self.score.update(predictions, self.data.tables.selection.answers[batch.rows].rows())

    def on_validation_epoch_end(self) -> None:
        self.log_score(self.score.compute())
        self.score.reset()

    def facts(self) -> dict[str, Any]:
        return {"rule": self.data.dataset.rule.name, "chosen_on": self.data.selection_digests}
