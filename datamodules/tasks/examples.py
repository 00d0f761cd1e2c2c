"""Gathering a pretraining batch: some images, and a few blanks of each kind from each."""

import numpy as np
import torch

from datamodules.batches import BlankBatch, Placement, Text
from datamodules.features.store import FeatureStore
from datamodules.tasks.corpus import Corpus
from datamodules.tasks.wordnet import GroupSampler
from datamodules.vocabulary import Schema

BLANKS_OF_A_KIND = 5


class BlankExamples:
    """A row is one of `images`, given as positions in the corpus."""

    def __init__(
        self,
        corpus: Corpus,
        images: np.ndarray,
        store: FeatureStore,
        schema: Schema,
        groups: GroupSampler,
    ) -> None:
        self.corpus, self.images, self.store, self.groups = corpus, images, store, groups
        self.store_rows = store.rows_of([corpus.images[image] for image in images])
        known = {word: number for number, word in enumerate(schema.words)}
        self.word_ids = np.array([known.get(word, 0) for word in corpus.pool])

    def __len__(self) -> int:
        return len(self.images)

    def batch(self, rows: np.ndarray, step: tuple[int, ...] = ()) -> BlankBatch:
        blanks, chance = self.corpus.blanks, np.random.default_rng([*step, *rows])
        groups = 2 * self.images[rows, None] + np.arange(2)
        first, counts = blanks.bounds[groups], blanks.bounds[groups + 1] - blanks.bounds[groups]
        row, kind, turn = np.nonzero(np.arange(BLANKS_OF_A_KIND) < counts[..., None])
        offsets = chance.integers(np.maximum(counts, 1))
        chosen = first[row, kind] + (offsets[row, kind] + turn) % counts[row, kind]

        answers = blanks.answer[chosen].astype(np.int64)
        images, placement = Placement.of(self.store_rows[rows[row]])
        return BlankBatch(
            self.store.gather(images),
            placement,
            torch.from_numpy(blanks.box[chosen].astype(np.float32)),
            Text.of(*blanks.descriptions(chosen, self.word_ids, blanks.length[chosen].max())),
            torch.from_numpy(self.groups.draw(answers, chance)),
            torch.from_numpy(answers),
            torch.from_numpy(1 / np.bincount(kind)[kind]).float(),
        )
