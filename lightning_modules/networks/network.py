"""What a network is, and the papers' one: `encode` gives q, v and e, and `classify` the logits."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from datamodules.batches import Batch
from datamodules.vocabulary import ANSWER_HEAD, Schema
from lightning_modules.networks.architecture import Architecture
from lightning_modules.networks.attention import Attention, pooled, towards_boxes
from lightning_modules.networks.classifiers import Classifier, Encoding, HadamardFusion
from lightning_modules.networks.layers import Dropout, Standardiser, block
from lightning_modules.networks.text_encoder import TextEncoder, join_texts


class GridBranch(nn.Module):
    """The mean of the image's grid, concatenated with the question and projected."""

    def __init__(self, feature_size: int, sizes: Architecture) -> None:
        super().__init__()
        self.standardiser = Standardiser(feature_size)
        self.dropout = Dropout(sizes.input_dropout)
        self.fuse = block(feature_size + sizes.question_size, sizes.grid_size)

    def forward(self, batches: Sequence[Batch], question: Tensor) -> Tensor:
        grids = [self.standardiser(b.images.grid)[b.placement.image] for b in batches]
        return self.fuse(self.dropout(torch.cat([torch.cat(grids), question], dim=1)))


class Network(nn.Module, ABC):
    """A shared encoder, and a classifier for each list of answers in the schema."""

    classifiers: nn.ModuleDict

    def __init__(self, architecture: Architecture, schema: Schema, word_size: int) -> None:
        super().__init__()
        self.architecture, self.schema, self.word_size = architecture, schema, word_size
        self.joint_size = architecture.fused_size
        self.standardiser = Standardiser(schema.features.region_size)

    @abstractmethod
    def encode(self, *batches: Batch) -> list[Encoding]:
        """An encoding for each batch."""

    @abstractmethod
    def attention_weights(self, batch: Batch) -> Tensor:
        """(B, K): where each question looks."""

    def freeze_after_encoding(self) -> None:
        """Whatever lies between the joint embedding and the logits."""
        self.classifiers.requires_grad_(False)

    def classify(self, encoding: Encoding, head: str = ANSWER_HEAD) -> Tensor:
        return self.classifiers[head](encoding)

    def forward(self, batch: Batch) -> Tensor:
        """Logits over `schema.answers[ANSWER_HEAD]`."""
        return self.classify(self.encode(batch)[0])

    def best_answers(self, batch: Batch) -> list[str]:
        answers = self.schema.answers[ANSWER_HEAD]
        return [answers[column] for column in self(batch).argmax(1).tolist()]


class TopDownNetwork(Network):
    """The network of both papers: a GRU, learnt attention, and a product of the two."""

    def __init__(self, architecture: Architecture, schema: Schema, word_size: int) -> None:
        super().__init__(architecture, schema, word_size)
        sizes, features = architecture, schema.features
        self.text = TextEncoder(
            len(schema.words), word_size, sizes.question_size, sizes.input_dropout
        )
        self.attention = Attention(
            features.region_size, sizes.question_size, sizes.attention_size, sizes.input_dropout
        )
        self.grid = GridBranch(features.grid_size, sizes) if sizes.grid_size else None
        self.attended_size = features.region_size + sizes.grid_size
        self.fusion = self.new_fusion()
        self.classifiers = nn.ModuleDict(
            {head: self.new_classifier(len(answers)) for head, answers in schema.answers.items()}
        )

    def new_fusion(self) -> nn.Module:
        return HadamardFusion(self.attended_size, self.architecture)

    def new_classifier(self, outputs: int) -> nn.Module:
        return Classifier(self.architecture, outputs)

    def encode(self, *batches: Batch) -> list[Encoding]:
        """Several batches go through the dense layers as one."""
        counts = [len(batch.rows) for batch in batches]
        question = self.text(join_texts(*(batch.text for batch in batches)))
        attended = torch.cat(list(map(self._attend, batches, question.split(counts))))
        if self.grid is not None:
            attended = torch.cat([attended, self.grid(batches, question)], dim=1)
        return self.fusion(attended, question).split(counts)

    def _look(self, batch: Batch, question: Tensor) -> tuple[Tensor, Tensor]:
        regions, where = self.standardiser(batch.images.regions), batch.placement
        bias = None if batch.boxes is None else towards_boxes(batch)
        return regions, self.attention(regions, batch.images.present, question, where, bias)

    def _attend(self, batch: Batch, question: Tensor) -> Tensor:
        return pooled(*self._look(batch, question), batch.placement)

    def attention_weights(self, batch: Batch) -> Tensor:
        weights = self._look(batch, self.text(batch.text))[1]
        return weights[batch.placement.image, batch.placement.slot]
