"""Which examples a step sees. A batch depends on the seed and the step alone, so a resumed run,
a loader worker and another rank all agree on it."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np
from torch.utils.data import Dataset, Sampler

from datamodules.examples import Examples


@lru_cache(maxsize=4)
def _shuffled(size: int, seed: tuple[int, ...], epoch: int) -> np.ndarray:
    return np.random.default_rng([*seed, epoch]).permutation(size)


def rows_at(step: int, size: int, batch_size: int, seed: tuple[int, ...]) -> np.ndarray:
    """The step's slice of an endless run of shuffled epochs, so that every batch is full.

    >>> sorted(np.concatenate([rows_at(step, 6, 2, (0,)) for step in range(3)]).tolist())
    [0, 1, 2, 3, 4, 5]
    """
    epochs, places = np.divmod(np.arange(step * batch_size, (step + 1) * batch_size), size)
    return np.concatenate(
        [_shuffled(size, seed, int(epoch))[places[epochs == epoch]] for epoch in np.unique(epochs)]
    )


def in_batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(rows, range(size, len(rows), size))


class TrainingBatches(Dataset[object]):
    """Item n is this rank's share of step n: one batch, or one from each of several domains."""

    def __init__(
        self, domains: Sequence[Examples], batch_size: int, seed: int, rank: int, ranks: int
    ) -> None:
        self.domains, self.batch_size, self.seed = domains, batch_size, seed
        self.rank, self.ranks = rank, ranks

    def __getitem__(self, step: int) -> object:
        batches = []
        for examples in self.domains:
            size = min(self.batch_size, math.ceil(len(examples) / self.ranks) * self.ranks)
            rows = rows_at(step, len(examples), size, (self.seed, len(examples)))
            batches.append(examples.batch(np.split(rows, self.ranks)[self.rank], (self.seed, step)))
        return batches[0] if len(batches) == 1 else tuple(batches)


class Steps(Sampler[int]):
    """An epoch's worth of step numbers, from wherever training stands when the epoch starts."""

    def __init__(self, per_epoch: int, current: Callable[[], int]) -> None:
        self.per_epoch, self.current = per_epoch, current

    def __len__(self) -> int:
        return self.per_epoch

    def __iter__(self) -> Iterator[int]:
        return itertools.islice(itertools.count(self.current()), self.per_epoch)


class EvaluationBatches(Dataset[object]):
    """Every example once. Ranks take whole batches in turn, so their number changes no result;
    a rank that has run out gets None."""

    def __init__(
        self, examples: Examples, order: np.ndarray, batch_size: int, rank: int, ranks: int
    ) -> None:
        self.examples = examples
        batches = in_batches(order, batch_size)
        self.batches, self.length = batches[rank::ranks], math.ceil(len(batches) / ranks)

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> object:
        return self.examples.batch(self.batches[index]) if index < len(self.batches) else None
