"""Subsets of a table, and keeping evaluated questions out of training."""

import re
from collections.abc import Callable, Collection, Iterable

import numpy as np

from datamodules.cache import digest
from datamodules.scoring.rules import plain_spelling
from datamodules.table import Table

_COCO_NAME = re.compile(r"(?:COCO_[a-z]+\d{4}_)?(\d{12})\.jpg")


def on_images(
    table: Table, names: Iterable[str], identity: Callable[[str], str] = str
) -> np.ndarray:
    """Which rows are about these images."""
    wanted = set(map(identity, names))
    chosen = table.image.lookup((identity(name) in wanted for name in table.image.pool), False)
    return chosen[table.image.ids[:, 0]]


def image_identity(name: str) -> str:
    """What is the same for one photograph in two datasets: its COCO id, or else its file name.

    >>> image_identity("val/COCO_val2014_000000000042.jpg"), image_identity("mine/desk.png")
    ('coco:42', 'desk.png')
    """
    file = name.rpartition("/")[2]
    return f"coco:{int(match[1])}" if (match := _COCO_NAME.fullmatch(file)) else file


def also_in(table: Table, other: Table, identity: Callable[[str], str] = str) -> np.ndarray:
    """Which rows ask the same words about the same image as a row of `other`."""
    repeated = on_images(table, other.image.used(), identity)
    if repeated.any():
        asked = {(identity(image), words) for image, words in other.pairs()}
        pairs = table[repeated].pairs()
        repeated[repeated.copy()] = [(identity(image), words) in asked for image, words in pairs]
    return repeated


def question_digests(table: Table) -> list[str]:
    """One short value a question, by which a checkpoint remembers what it was chosen on."""
    return [digest(pair) for pair in table.pairs()]


def answered_with(table: Table, words: Collection[str]) -> np.ndarray:
    """Which questions have one of the words among their annotators' answers."""
    wanted = set(map(plain_spelling, words))
    among = table.answers.lookup((plain_spelling(a) in wanted for a in table.answers.pool), False)
    return among[table.answers.ids].any(1)
