"""Pretraining the task-conditional classifier on discovered tasks (Noh et al. 2019)."""

from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor
from torchmetrics import MeanMetric

from datamodules.base import FeatureDataModule
from datamodules.batches import BlankBatch
from datamodules.errors import InputError
from datamodules.oov import OOVDataModule
from datamodules.regions import VisualGenomeDataModule
from datamodules.vocabulary import ANSWER_HEAD
from lightning_modules.checkpoint import Checkpoint, images_met
from lightning_modules.networks.classifiers import Encoding, SeparableClassifier
from lightning_modules.networks.network import TopDownNetwork
from lightning_modules.networks.task_encoders import BoxAttention, group_encoder
from lightning_modules.stage import Stage, Terms


class Pretraining(Stage):
    """Names the word for a box, given a blanked description or one of the word's groups.

    The validation score is the accuracy of that, over both kinds of task.

    Args:
        tasks: Where the task specifications come from.
    """

    reads_questions = False
    network: TopDownNetwork

    def __init__(
        self, tasks: Literal["both", "descriptions", "wordnet"] = "both", **settings: Any
    ) -> None:
        super().__init__(**settings)
        self.tasks = tasks
        self.accuracy, self.log_normaliser = MeanMetric(), MeanMetric()
        self.logit_level = 0.0

    def data_from(self, data: FeatureDataModule) -> FeatureDataModule:
        if isinstance(data, OOVDataModule):
            if data.new_words:
                raise InputError(
                    "data.new_words needs ClozePretraining: use configs/open_oov.yaml."
                )
            return data.regions
        if not isinstance(data, VisualGenomeDataModule):
            raise InputError("Pretraining needs a VisualGenomeDataModule or an OOVDataModule.")
        return data

    def build(self, data: FeatureDataModule, start: Checkpoint | None) -> None:
        super().build(data, start)
        assert isinstance(data, VisualGenomeDataModule)
        self.images_met = images_met(data.corpus.identities, start)
        sizes = self.network.architecture
        if sizes.classifier == "text_tied":
            raise InputError("Pretrain a text-tied network with ClozePretraining.")
        if sizes.grid_size:
            raise InputError(
                "A task is about a box, not the grid. Set model.network.grid_size to 0."
            )
        self.box_attention = BoxAttention(sizes)
        self.group_encoder = group_encoder(len(data.groups), sizes.question_size)
        if start and "pretrained_on" in start.facts:
            self.box_attention.load_state_dict(start.weights("box_attention."))
            if start.facts["tasks"]["groups"] == data.groups:
                self.group_encoder.load_state_dict(start.weights("group_encoder."))
        # DDP refuses trainable parameters that the loss does not reach.
        self.network.attention.requires_grad_(False)
        self.network.text.requires_grad_(self.tasks != "wordnet")
        self.group_encoder.requires_grad_(self.tasks != "descriptions")

    def encode(self, batch: BlankBatch) -> dict[str, Encoding]:
        """For each kind of task, from the same pooled regions."""
        attended = self.box_attention(self.network.standardiser(batch.images.regions), batch)
        tasks = {}
        if self.tasks != "wordnet":
            tasks["descriptions"] = self.network.text(batch.text)
        if self.tasks != "descriptions":
            tasks["wordnet"] = self.group_encoder(batch.groups)
        return {name: self.network.fusion(attended, task) for name, task in tasks.items()}

    def terms(self, batch: BlankBatch) -> Terms:
        classifier, terms = self.network.classifiers[ANSWER_HEAD], {}
        for name, encoding in self.encode(batch).items():
            if name == "wordnet" and isinstance(classifier, SeparableClassifier):
                outputs = classifier.branches(encoding)
            else:
                outputs = [classifier(encoding)]
            losses = [F.cross_entropy(z.float(), batch.answers, reduction="none") for z in outputs]
            terms[name] = 1.0, (torch.stack(losses) * batch.weights).sum()
        return terms

    def validation_step(self, batch: BlankBatch | None) -> None:
        if batch is None:
            self.accuracy.update(0.0, weight=0.0)
            self.log_normaliser.update(0.0, weight=0.0)
            return
        for encoding in self.encode(batch).values():
            logits = self.network.classify(encoding).float()
            self.accuracy.update(100.0 * (logits.argmax(1) == batch.answers))
            self.log_normaliser.update(logits.logsumexp(1))

    def on_validation_epoch_end(self) -> None:
        self.log_score(self.accuracy.compute())
        self.logit_level = float(self.log_normaliser.compute())
        self.accuracy.reset()
        self.log_normaliser.reset()

    @torch.no_grad()
    def _group_features(self) -> Tensor | None:
        groups = torch.arange(len(self.data.groups), device=self.device)
        return None if self.tasks == "descriptions" else self.group_encoder(groups).float().cpu()

    def facts(self) -> dict[str, Any]:
        tasks = {"groups": self.data.groups, "features": self._group_features()}
        tasks["logit_level"] = self.logit_level
        return {"tasks": tasks, "pretrained_on": self.images_met}
