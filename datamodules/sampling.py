"""Which examples a step sees. A batch depends on the seed and the step alone, so a resumed run,
a loader worker and another rank all agree on it."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, Sampler

from datamodules.batches import Batch, WithReplay
from datamodules.examples import Examples

GROUPS_IN_A_BATCH = 128  # With fewer, grouping by image costs accuracy.


class Epochs:
    """An endless run of shuffled epochs, so that every batch is full.

    Args:
        images: Each example's image.
        together: Up to this many of an image's examples follow each other, and so share the
            work on its regions. Each epoch draws those groups anew.
        seed: Draws the order.
    """

    def __init__(self, images: np.ndarray, together: int, seed: int) -> None:
        self.images, self.together, self.seed = images, together, seed
        self._orders: dict[int, np.ndarray] = {}

    def rows(self, step: int, size: int) -> np.ndarray:
        """
        >>> epochs = Epochs(np.array([7, 8, 7, 8, 9, 9]), together=2, seed=0)
        >>> sorted(sorted(epochs.rows(step, 2).tolist()) for step in range(3))
        [[0, 2], [1, 3], [4, 5]]
        """
        epochs, places = np.divmod(np.arange(step * size, (step + 1) * size), len(self.images))
        parts = [self._order(int(epoch))[places[epochs == epoch]] for epoch in np.unique(epochs)]
        return np.concatenate(parts)

    def _order(self, epoch: int) -> np.ndarray:
        if epoch not in self._orders:
            self._orders = {n: order for n, order in self._orders.items() if abs(n - epoch) < 2}
            chance = np.random.default_rng([self.seed, len(self.images), epoch])
            order = chance.permutation(len(self.images))
            self._orders[epoch] = order if self.together == 1 else self._grouped(order, chance)
        return self._orders[epoch]

    def _grouped(self, order: np.ndarray, chance: np.random.Generator) -> np.ndarray:
        order = order[np.argsort(self.images[order], kind="stable")]
        images = self.images[order]
        rank = np.arange(len(order)) - np.searchsorted(images, images)
        group = np.cumsum(rank % self.together == 0) - 1
        return order[np.argsort(chance.permutation(group[-1] + 1)[group], kind="stable")]


def group_size(images: np.ndarray, batch_size: int) -> int:
    """1 for each 128 of the batch, or up to twice that where many images have fewer examples.

    >>> [group_size(np.arange(6000) // each, 512) for each in (3, 12)]
    [7, 5]
    """
    least, counts = max(batch_size // GROUPS_IN_A_BATCH, 1), np.bincount(images)
    return max(
        size
        for size in range(least, 2 * least)
        if size == least
        or np.ceil(counts / size).sum() * batch_size >= GROUPS_IN_A_BATCH * len(images)
    )


def in_batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(rows, range(size, len(rows), size))


def by_image(examples: Examples) -> np.ndarray:
    """An order in which each image's regions are read and projected once."""
    return np.argsort(examples.store_rows, kind="stable")


class _Domain:
    """One rank's share of each step's examples."""

    def __init__(
        self, examples: Examples, size: int, together: int | None, seed: int, rank: int, ranks: int
    ) -> None:
        self.examples, self.seed, self.rank, self.ranks = examples, seed, rank, ranks
        self.size = math.ceil(min(size, len(examples)) / ranks) * ranks
        images = examples.store_rows
        self.epochs = Epochs(images, together or group_size(images, size), seed)

    def _rows(self, step: int) -> np.ndarray:
        return np.split(self.epochs.rows(step, self.size), self.ranks)[self.rank]

    def batch(self, step: int) -> Any:
        batch: Any = self.examples.batch(rows := self._rows(step), (self.seed, step))
        self.examples.store.read_ahead(self.examples.store_rows[self._rows(step + 1)])
        if self.epochs.together == 1:
            return batch
        if isinstance(batch, Batch):
            batch = batch._replace(groups=torch.from_numpy(self.examples.store_rows[rows]))
        return batch._replace(text=batch.text._replace(shared=True))


class TrainingBatches(Dataset[object]):
    """Item n is this rank's share of step n: one batch, or one from each of several domains."""

    def __init__(
        self,
        domains: Sequence[Examples],
        batch_size: int,
        seed: int,
        rank: int,
        ranks: int,
        together: Sequence[int | None],
        replayed: Examples | None = None,
    ) -> None:
        self.domains = [
            _Domain(examples, batch_size, group, seed, rank, ranks)
            for examples, group in zip(domains, together, strict=True)
        ]
        half = math.ceil(batch_size / 2)
        self.replayed = replayed and _Domain(replayed, half, 1, seed, rank, ranks)

    def __getitem__(self, step: int) -> object:
        batches = [domain.batch(step) for domain in self.domains]
        own = batches[0] if len(batches) == 1 else tuple(batches)
        return WithReplay(own, self.replayed.batch(step)) if self.replayed else own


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
