"""Seeded draws of names, which are the same on any machine."""

import hashlib
import math
from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

Part = TypeVar("Part")
DEALT_SHARE = 0.1


def shuffled(names: Iterable[str], seed: object) -> list[str]:
    """In an order that depends on the seed and the names alone."""
    return sorted(names, key=lambda name: hashlib.sha256(f"{seed} {name}".encode()).digest())


def some_images(
    names: Sequence[str], share: float, seed: object, at_most: int | None = None
) -> set[str]:
    """A random share of the images. For one seed, a smaller share lies within a larger."""
    return set(shuffled(names, seed)[: math.ceil(share * len(names))][:at_most])


def deal(names: Collection[str], parts: Sequence[Part], seed: int) -> dict[str, Part]:
    """A tenth of the names for each part."""
    order, size = shuffled(names, f"split {seed}"), math.ceil(DEALT_SHARE * len(names))
    return {name: parts[place // size] for place, name in enumerate(order[: size * len(parts)])}
