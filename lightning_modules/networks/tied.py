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
    match_summary,
    positions,
)
from lightning_modules.networks.layers import Dropout, block
from lightning_modules.networks.network import Network

EXCLUDED = -1e4


class Candidates(nn.Module):
    r"""Logits $t_a \cdot o + \mathrm{prior}_a$ for a list of answers. Nothing here is trained.

    A seen answer's prior is $w \log(1 + n)$, from its n training examples. Any other is left out
    of training; after it, its prior is a fitted offset plus $\log(1 + n)$ from earlier stages.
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
        unseen = EXCLUDED if self.training else self.unseen_offset + self.earlier
        return torch.where(self.seen, self.prior_weight * self.counts.log1p(), unseen)

    def forward(self, wanted: Tensor) -> Tensor:
        return F.linear(wanted, self.vectors.to(wanted.dtype)).float() + self.priors()


class TiedNetwork(Network):
    r"""Scores answers against $o = W h(e, q) + g(q)\,\mathrm{attended} + g'(q)\,\mathrm{image}$.

    The last two terms are regions as the backbone gave them, so they favour whatever word names
    what is there, trained on or not.
    """

    centre: Tensor  # Of the text tower's vectors, which all point roughly the same way
    added_offset: Tensor  # The prior of an added answer, in a list of up to `added_answers`
    added_answers: Tensor

    def __init__(self, architecture: Architecture, schema: Schema, word_size: int) -> None:
        super().__init__(architecture, schema, word_size)
        sizes, size = architecture, schema.features.region_size
        encoded = schema.question_encoder is not None
        self.text = MatchingReader(len(schema.words), word_size, size, encoded, sizes)
        self.attention = PointingAttention(word_size, size, sizes)
        self.dropout, self.input_dropout = Dropout(sizes.dropout), Dropout(sizes.input_dropout)
        self.region_dropout = Dropout(sizes.region_dropout)
        self.visual = block(sizes.glimpses * size, sizes.fused_size)
        self.question = block(sizes.question_size, sizes.fused_size)
        self.hidden = block(sizes.fused_size + sizes.question_size, sizes.classifier_size)
        self.output = nn.Linear(sizes.classifier_size, size)
        self.gates = nn.Linear(sizes.question_size, sizes.glimpses + 1)
        for parameter in self.gates.parameters():
            nn.init.zeros_(parameter)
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

    def _look(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Each question's regions, its glimpses' weights over them (B, glimpses + 1, K), and q.

        The further glimpse is fixed on the largest region, which is the whole image.
        """
        shared = self.standardiser(batch.images.regions), positions(batch.images.boxes)
        regions, places, keys = (
            part.index_select(0, batch.placement.image)
            for part in (*shared, self.attention.keys(*shared))
        )
        whole = places[..., 2].argmax(1)
        words, matches = self.text.words(batch.text, regions)
        question = self.text(batch.text, words, match_summary(matches, places, whole))
        logits = self.attention(self.input_dropout(question), batch.text, words, matches, keys)
        dropped = self.region_dropout(torch.ones_like(places[..., 0])) == 0
        bias = EXCLUDED * dropped + (0 if batch.boxes is None else towards_boxes(batch))
        fixed = whole[:, None, None] == torch.arange(places.shape[1], device=whole.device)
        return regions, torch.cat([(logits + bias[:, None]).softmax(-1), fixed], dim=1), question

    def attention_weights(self, batch: Batch) -> Tensor:
        return self._look(batch)[1][:, :-1].mean(1)

    def encode(self, *batches: Batch) -> list[Encoding]:
        return list(map(self._encode, batches))

    def _encode(self, batch: Batch) -> Encoding:
        regions, weights, question = self._look(batch)
        views = weights.to(regions.dtype) @ regions
        visual = self.visual(self.dropout(views[:, :-1].flatten(1)))
        joint = visual * self.question(self.input_dropout(question))
        shown = ((1 + self.gates(question))[:, None] @ views)[:, 0]
        return Encoding(shown, question, visual, joint)

    def wanted(self, encoding: Encoding) -> Tensor:
        """The vector o that answers are scored against."""
        hidden = self.dropout(self.hidden(torch.cat([encoding.joint, encoding.question], dim=1)))
        shown = self.architecture.region_weight * self.region_dropout(encoding.attended)
        return self.output(hidden) + shown

    def classify(self, encoding: Encoding, head: str = ANSWER_HEAD) -> Tensor:
        return self.classifiers[head](self.wanted(encoding))

    def add_answers(self, answers: Sequence[str], text_vectors: Tensor) -> None:
        """A list that is longer than the one in calibration shares out the same probability."""
        known = self.candidates()
        dilution = max(math.log(len(answers) / int(self.added_answers)), 0)
        prior = float(self.added_offset - dilution - known.unseen_offset)
        known.vectors = torch.cat([known.vectors, self.centred(text_vectors)])
        known.counts = F.pad(known.counts, (0, len(answers)))
        known.earlier = F.pad(known.earlier, (0, len(answers)), value=prior)
        every = [*self.schema.answers[ANSWER_HEAD], *answers]
        self.schema = replace(self.schema, answers=self.schema.answers | {ANSWER_HEAD: every})
