"""Transferring the pretrained classifier θ to VQA (Noh et al. 2019, sections 3.3 and 5.4)."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from datamodules.base import FeatureDataModule
from datamodules.batches import Batch, Targets
from datamodules.errors import InputError
from datamodules.questions import QuestionDataModule
from datamodules.vocabulary import ANSWER_HEAD, FROZEN_HEAD, Schema, answer_list
from lightning_modules.checkpoint import Checkpoint
from lightning_modules.networks.handover import take_classifier, take_text_encoder
from lightning_modules.networks.network import TopDownNetwork
from lightning_modules.networks.variants import TwoClassifierNetwork
from lightning_modules.stage import Terms
from lightning_modules.supervised import SeenAnswersOnly


class Transfer(SeenAnswersOnly):
    """θ is frozen, and a new question encoder and attention learn to use it.

    The answers are pretraining's words, with or without a training example.

    Args:
        from_blank_encoder: Start the question encoder from pretraining's encoder of blanked
            descriptions. The paper starts it afresh.
        logit_margin: Raises the logits in the sigmoid loss, which then holds the seen answers
            that much lower, in favour of the unseen ones.
    """

    frozen_head = ANSWER_HEAD
    network: TopDownNetwork

    def __init__(
        self, from_blank_encoder: bool = False, logit_margin: float = 0.0, **settings: Any
    ) -> None:
        super().__init__(**settings)
        self.from_blank_encoder, self.logit_margin = from_blank_encoder, logit_margin

    def schema_for(self, data: FeatureDataModule, start: Checkpoint | None) -> Schema:
        if start is None or "tasks" not in start.facts:
            raise InputError(
                "Transfer starts from a pretrained classifier. Set `pretrain_model`, or give a "
                "pretraining run's best.ckpt as --model.start_from."
            )
        assert isinstance(data, QuestionDataModule)
        words = start.schema.answers.get(FROZEN_HEAD, start.schema.answers[ANSWER_HEAD])
        return replace(data.make_schema([]), answers=self.answers_for(data, words))

    def answers_for(self, data: QuestionDataModule, words: list[str]) -> dict[str, list[str]]:
        return {ANSWER_HEAD: words}

    def build(self, data: FeatureDataModule, start: Checkpoint | None) -> None:
        super().build(data, start)
        assert isinstance(data, QuestionDataModule)
        data.train_only_on(self.network.schema.answers[ANSWER_HEAD])

    def take_over(self, start: Checkpoint) -> None:
        network, pretrained = self.network, start.network
        assert isinstance(pretrained, TopDownNetwork)
        self.tasks = start.facts["tasks"]
        network.standardiser.load_state_dict(pretrained.standardiser.state_dict())
        network.fusion.load_state_dict(pretrained.fusion.state_dict())
        if self.from_blank_encoder or start.answers_questions:
            take_text_encoder(network, pretrained)
        if start.answers_questions:
            network.attention.load_state_dict(pretrained.attention.state_dict())
        theta = FROZEN_HEAD if FROZEN_HEAD in pretrained.classifiers else ANSWER_HEAD
        take_classifier(network, self.frozen_head, pretrained, theta)
        network.fusion.requires_grad_(False)
        network.classifiers[self.frozen_head].requires_grad_(False)

    def answer_loss(self, logits: Tensor, targets: Targets) -> Tensor:
        """Pretraining's softmax leaves the logits' level free, but a sigmoid depends on it.

        Less their mean log-normaliser, they give about the same probabilities under both.
        """
        shift = self.logit_margin - self.tasks["logit_level"]
        return super().answer_loss(logits.float() + shift, targets)

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"tasks": self.tasks}


class TwoClassifierTransfer(Transfer):
    """Beside the frozen θ, a copy is fine-tuned, with rows for the answers that θ lacks."""

    frozen_head = FROZEN_HEAD
    network: TwoClassifierNetwork

    def answers_for(self, data: QuestionDataModule, words: list[str]) -> dict[str, list[str]]:
        every = answer_list(words, data.training_answers(), data.dataset.rule)
        return {ANSWER_HEAD: every, FROZEN_HEAD: words}

    def take_over(self, start: Checkpoint) -> None:
        if start.architecture.classifier != "mlp":
            raise InputError(f"Two classifiers need the mlp classifier, which {start.path} lacks.")
        super().take_over(start)
        network, earlier = self.network, start.network
        assert isinstance(earlier, TopDownNetwork)
        take_classifier(network, ANSWER_HEAD, earlier, ANSWER_HEAD)
        if isinstance(earlier, TwoClassifierNetwork):
            network.tuned_fusion.load_state_dict(earlier.tuned_fusion.state_dict())
            return
        network.tuned_fusion.load_state_dict(earlier.fusion.state_dict())
        # The sum then starts as θ's logits, not twice them, and stays so for unseen answers.
        for rows in network.classifiers[ANSWER_HEAD].get_submodule("output").parameters():
            rows.data[: len(network.schema.answers[FROZEN_HEAD])] = 0

    def terms(self, batch: Batch) -> Terms:
        frozen, summed = self.network.frozen_and_summed(self.network.encode(batch)[0])
        known = batch.targets.answers < frozen.shape[1]
        visual = Targets(batch.targets.answers * known, batch.targets.scores * known)
        return {
            "classification": (1.0, self.answer_loss(summed, batch.targets)),
            "frozen_classification": (1.0, self.answer_loss(frozen, visual)),
        }
