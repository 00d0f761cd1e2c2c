"""Seeded subsets by image, and keeping evaluated questions out of training."""

import hashlib
import math
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from datamodules.cache import digest
from datamodules.scoring.rules import plain_spelling
from datamodules.table import Table


def shuffled(names: Iterable[str], seed: object) -> list[str]:
    """In an order that depends on the seed and the names alone, on any machine."""
    return sorted(names, key=lambda name: hashlib.sha256(f"{seed} {name}".encode()).digest())


def some_images(
    names: Sequence[str], share: float, seed: object, at_most: int | None = None
) -> set[str]:
    """A random share of the images. For one seed, a smaller share lies within a larger."""
    return set(shuffled(names, seed)[: math.ceil(share * len(names))][:at_most])


def on_images(table: Table, names: set[str]) -> np.ndarray:
    """Which rows are about these images."""
    chosen = table.image.lookup((name in names for name in table.image.pool), False)
    return chosen[table.image.ids[:, 0]]


def also_in(table: Table, other: Table) -> np.ndarray:
    """Which rows ask the same words about the same image as a row of `other`."""
    repeated = on_images(table, set(other.image.used()))
    if repeated.any():
        asked = set(other.pairs())
        repeated[repeated.copy()] = [pair in asked for pair in table[repeated].pairs()]
    return repeated


def question_digests(table: Table) -> list[str]:
    """One short value a question, by which a checkpoint remembers what it was chosen on."""
    return [digest(pair) for pair in table.pairs()]


def answered_with(table: Table, words: Collection[str]) -> np.ndarray:
    """Which questions have one of the words among their annotators' answers."""
    wanted = set(map(plain_spelling, words))
    among = table.answers.lookup((plain_spelling(a) in wanted for a in table.answers.pool), False)
    return among[table.answers.ids].any(1)
