"""Learning to answer from labelled questions."""

from dataclasses import replace
from typing import Any, Literal

import torch
from torch import Tensor

from datamodules.base import FeatureDataModule
from datamodules.batches import Batch, Targets, WithReplay
from datamodules.cloze import ClozeDataModule
from datamodules.errors import InputError, some_of
from datamodules.oov import OOVDataModule
from datamodules.pair import DomainPair
from datamodules.questions import QuestionDataModule
from datamodules.splits import image_identity
from datamodules.vocabulary import ANSWER_HEAD, REGION_HEAD, Schema
from lightning_modules.calibration import Calibrator
from lightning_modules.checkpoint import SECTION, Checkpoint
from lightning_modules.initialisation import expect_rare_answers
from lightning_modules.losses.classification import binary_cross_entropy, cross_entropy, only
from lightning_modules.metrics import VQAScore
from lightning_modules.networks.ensemble import Confidence
from lightning_modules.stage import Stage, Terms


def require_weights(**weights: float) -> None:
    for name, weight in weights.items():
        if not 0 <= weight < float("inf"):
            raise InputError(f"The loss weight {name} is {weight}; it must be 0 or more.")


class Supervised(Stage):
    """The classification loss on one domain: a source model, target only, or fine-tuning.

    Args:
        loss: One softmax over the answers, or a sigmoid for each.
        replay: The weight of half a batch of ClozePretraining's examples in each step, where the
            data has regions.
        unseen_share: Text-tied: the share of questions that calibration expects to have answers
            which training lacks. The default is their share in validation.
    """

    def __init__(
        self,
        loss: Literal["softmax", "sigmoid"] = "softmax",
        replay: float = 0.0,
        unseen_share: float | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        require_weights(replay=replay)
        if unseen_share is not None and not 0 < unseen_share < 1:
            raise InputError(f"unseen_share is {unseen_share}; it must be above 0 and below 1.")
        self.loss, self.replay, self.unseen_share = loss, replay, unseen_share
        self.confidence = Confidence()

    def data_from(self, data: FeatureDataModule) -> FeatureDataModule:
        if not isinstance(data, QuestionDataModule):
            raise InputError(f"{type(self).__name__} needs questions: set `data` to a dataset's.")
        return data.target_only if isinstance(data, DomainPair) else data

    def _replayed(self, data: FeatureDataModule) -> ClozeDataModule | None:
        return data.cloze if self.replay and isinstance(data, QuestionDataModule) else None

    def parts_of(self, data: FeatureDataModule) -> list[FeatureDataModule]:
        return [data, cloze] if (cloze := self._replayed(data)) else [data]

    def schema_for(self, data: FeatureDataModule, start: Checkpoint | None) -> Schema:
        schema = super().schema_for(data, start)
        if cloze := self._replayed(data):
            answers = schema.answers | {REGION_HEAD: cloze.source.answers}
            return replace(schema, words=cloze.training_words(schema.words), answers=answers)
        return schema

    def build(self, data: FeatureDataModule, start: Checkpoint | None) -> None:
        if start and "pretrained_on" in start.facts:
            _require_unmet_images(data, start)
        super().build(data, start)
        if self.loss == "sigmoid" and start is None:
            expect_rare_answers(self.network)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.score = VQAScore(self.data.validated.dataset.rule.name)
        self.calibrator = Calibrator(self.network, self.data.validated, self.unseen_share)

    def answer_loss(self, logits: Tensor, targets: Targets) -> Tensor:
        return (cross_entropy if self.loss == "softmax" else binary_cross_entropy)(logits, targets)

    def terms(self, batch: Any) -> Terms:
        return {"classification": (1.0, self.answer_loss(self.network(batch), batch.targets))}

    def all_terms(self, batch: Any) -> Terms:
        if not isinstance(batch, WithReplay):
            return self.terms(batch)
        logits = self.network.classify(self.network.encode(batch.replayed)[0], REGION_HEAD)
        replay = self.replay, cross_entropy(logits, batch.replayed.targets)
        return self.terms(batch.own) | {"replay": replay}

    def on_validation_epoch_start(self) -> None:
        """Every checkpoint is saved after a validation, so each is calibrated."""
        with self.trainer.precision_plugin.forward_context():
            self.confidence = self.calibrator(self.trainer.strategy.batch_to_device)

    def validation_step(self, batch: Batch | None) -> None:
        if batch is None:
            self.score.update([], [])
        else:
            expected = self.data.validated.tables.selection.answers[batch.rows].rows()
            self.score.update(self.network.best_answers(batch), expected)

    def on_validation_epoch_end(self) -> None:
        self.log_score(self.score.compute())
        self.score.reset()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        if checkpoint[SECTION].get("questions") not in (None, self.data.questions_key):
            raise InputError(
                "The questions or their answers have changed since the checkpoint, so its run "
                "cannot be resumed. To train on from its weights, give it as --model.start_from."
            )

    def facts(self) -> dict[str, Any]:
        data = self.data.validated
        return {
            "rule": data.dataset.rule.name,
            "chosen_on": data.selection_digests,
            "trained_on": self.data.training_images(),
            "questions": self.data.questions_key,
            "taught": data.training_answers(),
            "confidence": self.confidence._asdict(),
        }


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
        return super().answer_loss(only(self.seen[: logits.shape[-1]], logits), targets)


def _require_unmet_images(data: FeatureDataModule, pretrained: Checkpoint) -> None:
    """The default protocol's promise also holds for a checkpoint from another run."""
    if isinstance(data, OOVDataModule) and data.protocol == "separate_images":
        met = set(pretrained.facts["pretrained_on"])
        if leaked := [name for name in data.reported.image.used() if image_identity(name) in met]:
            raise InputError(
                f"{pretrained.path} was pretrained on test images ({some_of(leaked)}). Pretrain "
                f"with --data.vqa {data.dataset.root}, or set --data.protocol authors."
            )
