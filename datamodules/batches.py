"""What a step receives. B counts questions, U distinct images, K regions and T tokens."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Images(NamedTuple):
    regions: Tensor  # (U, K, size) float16
    boxes: Tensor  # (U, K, 4): x1, y1, x2, y2 as fractions of the image
    present: Tensor  # (U, K): False where a region is padding
    grid: Tensor  # (U, size) float16: the mean of the grid's cells


class Placement(NamedTuple):
    """Where each question sits in a (U, width) layout that groups questions by image."""

    image: Tensor  # (B,) the question's row in `Images`
    slot: Tensor  # (B,) its rank among that image's questions
    width: int

    @classmethod
    def of(cls, store_rows: np.ndarray) -> tuple[np.ndarray, "Placement"]:
        """The distinct images among `store_rows`, and each question's place among them."""
        distinct, image, counts = np.unique(store_rows, return_inverse=True, return_counts=True)
        slot = np.empty_like(image)
        first = np.repeat(np.cumsum(counts) - counts, counts)
        slot[np.argsort(image, kind="stable")] = np.arange(len(image)) - first
        return distinct, cls(torch.from_numpy(image), torch.from_numpy(slot), int(counts.max()))


class Text(NamedTuple):
    tokens: Tensor  # (B, T) word ids; 0 is both padding and the unknown word
    lengths: np.ndarray  # (B,) at least 1; an array, because packing needs it on the host
    sentences: Tensor | None = None  # (B, size) float16, from a frozen question encoder
    shared: bool = False  # Whether texts that open alike may share those words' work and dropout

    @classmethod
    def of(cls, tokens: np.ndarray, lengths: np.ndarray) -> "Text":
        lengths = lengths.clip(1, tokens.shape[1]).astype(np.int64)
        return cls(torch.from_numpy(tokens[:, : lengths.max()].astype(np.int64)), lengths)


class Targets(NamedTuple):
    answers: Tensor  # (B, A) answer ids
    scores: Tensor  # (B, A) what each would score, 0 to 1; 0 for padding

    @property
    def weights(self) -> Tensor:
        """The scores, scaled down where a question's sum to more than 1."""
        return self.scores / self.scores.sum(1, keepdim=True).clamp(min=1)

    @classmethod
    def none(cls) -> "Targets":
        return cls(torch.empty(0), torch.empty(0))


class Batch(NamedTuple):
    images: Images
    placement: Placement
    text: Text
    targets: Targets
    rows: np.ndarray  # (B,) the questions' rows in their table
    boxes: Tensor | None = None  # (B, 4) what each is about, where it was made from a region
    groups: Tensor | None = None  # (B,) each one's row in the store, where they were drawn by image


class WithReplay(NamedTuple):
    """A step's own batch or batches, and some of pretraining's examples again."""

    own: object
    replayed: Batch


class BlankBatch(NamedTuple):
    """Pretraining's examples; here B counts blanks."""

    images: Images
    placement: Placement
    boxes: Tensor  # (B, 4) the box that each blank is about
    text: Text  # The blanked description
    groups: Tensor  # (B,) one of the answer's word groups
    answers: Tensor  # (B,)
    weights: Tensor  # (B,) sums to 1 over the objects, and to 1 over the attributes
