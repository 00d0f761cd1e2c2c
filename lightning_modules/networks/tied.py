"""The network with an open vocabulary: an answer is its vector from the backbone's text tower."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.batches import Batch
from datamodules.vocabulary import ANSWER_HEAD, Schema
from lightning_modules.networks.architecture import Architecture
from lightning_modules.networks.attention import towards_boxes
from lightning_modules.networks.classifiers import Encoding
from lightning_modules.networks.grounding import (
    MatchingReader,
    PointingAttention,
    Reading,
    WordTables,
)
from lightning_modules.networks.layers import Dropout, block
from lightning_modules.networks.network import Network

EXCLUDED = -1e4
EARLIER_WEIGHT = 0.7  # Chosen on validation questions


class Candidates(nn.Module):
    r"""Logits $t_a \cdot o + \mathrm{prior}_a$ for a list of answers. Nothing here is trained.

    A seen answer's prior is $w \log(1 + n)$, from its n training examples. Any other is left out
    of training; after it, its prior is a fitted offset, and grows with earlier counts.
    """

    vectors: Tensor
    counts: Tensor
    earlier: Tensor
    unseen_offset: Tensor

    def __init__(self, answers: int, size: int, prior_weight: float) -> None:
        super().__init__()
        self.prior_weight = prior_weight
        self.register_buffer("vectors", torch.zeros(answers, size, dtype=torch.float16))
        self.register_buffer("counts", torch.zeros(answers))
        self.register_buffer("earlier", torch.zeros(answers))
        self.register_buffer("unseen_offset", torch.tensor(EXCLUDED))

    @property
    def seen(self) -> Tensor:
        return self.counts > 0

    def priors(self) -> Tensor:
        unseen = EXCLUDED if self.training else self.unseen_offset + EARLIER_WEIGHT * self.earlier
        return torch.where(self.seen, self.prior_weight * self.counts.log1p(), unseen)

    def forward(self, wanted: Tensor) -> Tensor:
        return F.linear(wanted, self.vectors.to(wanted.dtype)).float() + self.priors()


class _Member(nn.Module):
    r"""Gives $o = W h(e, q) + g(q)\,\mathrm{attended} + g'(q)\,\mathrm{image}$.

    The last two terms are regions as the backbone gave them, so they favour whatever word names
    what is there, trained on or not.
    """

    def __init__(self, sizes: Architecture, size: int, word_size: int, sentence_size: int) -> None:
        super().__init__()
        self.reader = MatchingReader(word_size, sentence_size, sizes)
        self.attention = PointingAttention(word_size, sizes)
        self.dropout, self.input_dropout = Dropout(sizes.dropout), Dropout(sizes.input_dropout)
        self.region_dropout, self.region_weight = Dropout(sizes.region_dropout), sizes.region_weight
        self.visual = block(size, sizes.fused_size)
        self.question = block(sizes.question_size, sizes.fused_size)
        self.hidden = block(sizes.fused_size + sizes.question_size, sizes.classifier_size)
        self.output = nn.Linear(sizes.classifier_size, size)
        self.gates = nn.Linear(sizes.question_size, 2)
        for parameter in self.gates.parameters():
            nn.init.zeros_(parameter)

    def look(self, reading: Reading, bias: Tensor | float) -> tuple[Tensor, Tensor]:
        """q, and its weights over the regions."""
        reading = reading._replace(words=self.input_dropout(reading.words))
        question = self.reader(reading)
        logits = self.attention(self.input_dropout(question), reading).float() + bias
        dropped = self.region_dropout(torch.ones_like(logits)) == 0
        return question, logits.masked_fill(dropped, EXCLUDED).softmax(1)

    def encode(self, question: Tensor, attended: Tensor, image: Tensor) -> Encoding:
        visual = self.visual(self.dropout(attended))
        joint = visual * self.question(self.input_dropout(question))
        for_attended, for_image = (1 + self.gates(question)).chunk(2, dim=1)
        return Encoding(for_attended * attended + for_image * image, question, visual, joint)

    def wanted(self, encoding: Encoding) -> Tensor:
        hidden = self.dropout(self.hidden(torch.cat([encoding.joint, encoding.question], dim=1)))
        return self.output(hidden) + self.region_weight * self.region_dropout(encoding.attended)


class TiedNetwork(Network):
    """Members share the frozen tables. An encoding holds theirs side by side."""

    centre: Tensor  # Of the text tower's vectors, which all point roughly the same way
    added_offset: Tensor  # The prior of an added answer, in a list of up to `added_answers`
    added_answers: Tensor

    def __init__(self, architecture: Architecture, schema: Schema, word_size: int) -> None:
        super().__init__(architecture, schema, word_size)
        sizes, size = architecture, schema.features.region_size
        encoded = schema.question_encoder_size
        self.text = WordTables(len(schema.words), word_size, size)
        self._members = [_Member(sizes, size, word_size, encoded) for _ in range(sizes.members)]
        self.members = nn.ModuleList(self._members)
        self.joint_size *= sizes.members
        self.classifiers = nn.ModuleDict(
            {h: Candidates(len(a), size, sizes.prior_weight) for h, a in schema.answers.items()}
        )
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("added_offset", torch.tensor(0.0))
        self.register_buffer("added_answers", torch.tensor(1))

    def candidates(self, head: str = ANSWER_HEAD) -> Candidates:
        found = self.classifiers[head]
        assert isinstance(found, Candidates)
        return found

    def centred(self, text_vectors: Tensor) -> Tensor:
        return F.normalize(text_vectors.to(self.centre) - self.centre).half()

    def _look(self, batch: Batch) -> tuple[Reading, Sequence[Tensor], Tensor]:
        """With each member's q, and the weights of all (B, members, K)."""
        regions = self.standardiser(batch.images.regions).index_select(0, batch.placement.image)
        reading = self.text(batch.text, regions, batch.images.boxes[batch.placement.image])
        bias = 0.0 if batch.boxes is None else towards_boxes(batch)
        questions, weights = zip(*(one.look(reading, bias) for one in self._members), strict=True)
        return reading, questions, torch.stack(weights, dim=1)

    def attention_weights(self, batch: Batch) -> Tensor:
        return self._look(batch)[2].mean(1)

    def encode(self, *batches: Batch) -> list[Encoding]:
        return list(map(self._encode, batches))

    def _encode(self, batch: Batch) -> Encoding:
        reading, questions, weights = self._look(batch)
        attended = (weights.to(reading.regions.dtype) @ reading.regions).unbind(1)
        parts = zip(self._members, questions, attended, strict=True)
        each = [one.encode(question, seen, reading.image) for one, question, seen in parts]
        return Encoding(*(torch.cat(field, dim=1) for field in zip(*each, strict=True)))

    def wanted(self, encoding: Encoding) -> Tensor:
        """The vector o (B, size). In training it is (members, B, size), for each to learn alone."""
        shares = zip(*(field.chunk(len(self._members), dim=1) for field in encoding), strict=True)
        pairs = zip(self._members, shares, strict=True)
        each = torch.stack([one.wanted(Encoding(*share)) for one, share in pairs])
        return each if self.training else each.mean(0)

    def freeze_after_encoding(self) -> None:
        for one in self._members:
            nn.ModuleList([one.hidden, one.output, one.gates]).requires_grad_(False)

    def classify(self, encoding: Encoding, head: str = ANSWER_HEAD) -> Tensor:
        return self.classifiers[head](self.wanted(encoding))

    def add_answers(self, answers: Sequence[str], text_vectors: Tensor) -> None:
        """They are candidates from now on, but next to impossible until they are expected."""
        known = self.candidates()
        known.vectors = torch.cat([known.vectors, self.centred(text_vectors)])
        known.counts = F.pad(known.counts, (0, len(answers)))
        known.earlier = F.pad(known.earlier, (0, len(answers)), value=-torch.inf)
        every = [*self.schema.answers[ANSWER_HEAD], *answers]
        self.schema = replace(self.schema, answers=self.schema.answers | {ANSWER_HEAD: every})

    def expect(self, named: Tensor) -> None:
        """Give the unseen candidates that a user names at least the prior of an added answer.

        A list that is longer than the one in calibration shares out the same probability.
        """
        known = self.candidates()
        named = named & ~known.seen
        dilution = math.log(max(int(named.sum()) / int(self.added_answers), 1))
        prior = float(self.added_offset - dilution - known.unseen_offset) / EARLIER_WEIGHT
        known.earlier = known.earlier.clamp(min=prior).where(named, known.earlier)
