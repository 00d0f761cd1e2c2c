"""Reading a question against an image, in the space that words and regions share."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.batches import Text
from datamodules.devices import upload
from datamodules.table import MAX_TOKENS
from lightning_modules.networks.architecture import Architecture
from lightning_modules.networks.layers import Dropout
from lightning_modules.networks.packed_gru import last_states, pack

MATCH_FEATURES, POINTER_SIZE = 7, 64


def positions(boxes: Tensor) -> Tensor:
    """(..., 4) corners to (..., 3): the centre and the size, each from -1 to 1.

    >>> positions(torch.tensor([0.0, 0.0, 1.0, 1.0])).tolist()
    [0.0, 0.0, 1.0]
    """
    near, far = boxes.chunk(2, dim=-1)
    return torch.cat([near + far - 1, (far - near).sum(-1, keepdim=True) - 1], dim=-1)


def match_summary(matches: Tensor, places: Tensor, whole: Tensor) -> Tensor:
    """How well each word fits the image, and where.

    Args:
        matches: (B, T, K) each word's product with each region.
        places: (B, K, 3) the regions' positions.
        whole: (B,) the region that is the whole image.
    """
    matches = matches.float()
    mean = matches.mean(-1, keepdim=True)
    levels = [
        matches.take_along_dim(whole[:, None, None], dim=-1),
        matches.amax(-1, keepdim=True),
        mean,
        (matches - mean).square().mean(-1, keepdim=True).sqrt(),
    ]
    return torch.cat([*levels, (2 * matches).softmax(-1) @ places], dim=-1)


class Reading(NamedTuple):
    """All that is known of a question and its image before anything trained is used."""

    text: Text
    words: Tensor  # (B, T, word size)
    matches: Tensor  # (B, T, K)
    summary: Tensor  # (B, T, MATCH_FEATURES)
    regions: Tensor  # (B, K, size)
    places: Tensor  # (B, K, 3)
    image: Tensor  # (B, size): the largest region, which is the whole image


class WordTables(nn.Module):
    """Two frozen vectors for each word: a language model's, and the text tower's."""

    directions: Tensor

    def __init__(self, words: int, word_size: int, region_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, word_size, padding_idx=0).requires_grad_(False)
        self.register_buffer("directions", torch.zeros(words, region_size, dtype=torch.float16))

    def forward(self, text: Text, regions: Tensor, boxes: Tensor) -> Reading:
        """With each question's own regions and boxes."""
        places, dtype = positions(boxes), regions.dtype
        whole = places[..., 2].argmax(1)
        matches = F.embedding(text.tokens, self.directions).to(dtype) @ regions.mT / 2
        words, summary = (
            self.embedding(text.tokens).to(dtype),
            match_summary(matches, places, whole),
        )
        image = regions[torch.arange(len(whole), device=whole.device), whole]
        return Reading(text, words, matches, summary, regions, places, image)


class MatchingReader(nn.Module):
    """A GRU over each word and its match with the image, plus the frozen question encoder."""

    def __init__(self, word_size: int, sentence_size: int, sizes: Architecture) -> None:
        super().__init__()
        self.match = _WordMatch(word_size, sizes.match_size) if sizes.match_size else None
        self.gru = nn.GRU(word_size + sizes.match_size, sizes.question_size)
        self.sentence = nn.Linear(sentence_size, sizes.question_size) if sentence_size else None
        self.dropout = Dropout(sizes.input_dropout)

    def forward(self, reading: Reading) -> Tensor:
        text, words = reading.text, reading.words
        if self.match is not None:
            words = torch.cat([words, self.match(words, reading.summary)], dim=-1)
        question = last_states(self.gru, pack(words, text.lengths))
        if self.sentence is None or text.sentences is None:
            return question
        sentences = text.sentences.to(words.dtype) * text.sentences.shape[1] ** 0.5
        return question + self.sentence(self.dropout(sentences))


class _WordMatch(nn.Module):
    """Gated by the word, since a match says little of "the" and much of "zebra"."""

    def __init__(self, word_size: int, size: int) -> None:
        super().__init__()
        self.features, self.gate = nn.Linear(MATCH_FEATURES, size), nn.Linear(word_size, size)

    def forward(self, words: Tensor, summary: Tensor) -> Tensor:
        return 2 * self.features(summary).relu() * self.gate(words).sigmoid()


class PointingAttention(nn.Module):
    r"""Logits $g(q) \sum_t \beta_t(q)\, m_{tk} + u(q) \cdot p(box_k)$ over the regions.

    The question picks some of its own words, and looks where they match. Nothing is learnt about
    the regions' content, so it finds objects that no training question has named.
    """

    def __init__(self, word_size: int, sizes: Architecture) -> None:
        super().__init__()
        size = sizes.attention_size
        self.place_keys = nn.Sequential(nn.Linear(3, size), nn.ReLU())
        self.word_keys = nn.Linear(word_size, POINTER_SIZE, bias=False)
        self.order_keys = nn.Parameter(torch.zeros(2, MAX_TOKENS, POINTER_SIZE))
        self.parts, self.pointing = [size, POINTER_SIZE, 1], sizes.pointing
        self.queries = nn.Linear(sizes.question_size, sum(self.parts))

    def forward(self, question: Tensor, reading: Reading) -> Tensor:
        """(B, K)."""
        for_place, for_word, gain = self.queries(question)[:, None].split(self.parts, dim=-1)
        steps = torch.arange(reading.words.shape[1], device=question.device)
        to_end = upload(reading.text.lengths, question.device)[:, None] - 1 - steps
        order = self.order_keys[0, : len(steps)] + F.embedding(to_end.relu(), self.order_keys[1])
        choice = (for_word * (self.word_keys(reading.words) + order)).sum(-1) / POINTER_SIZE**0.5
        choice = choice.masked_fill(to_end < 0, -torch.inf).softmax(-1)
        by_word = (choice[..., None] * reading.matches).sum(1)
        by_place = (for_place * self.place_keys(reading.places)).sum(-1) / self.parts[0] ** 0.5
        return self.pointing * (1 + gain[:, 0]) * by_word + by_place
