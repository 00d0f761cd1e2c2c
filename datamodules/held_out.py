"""Which visual words are held out of VQA training."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from datamodules.errors import InputError
from datamodules.readers.rows import read_text
from datamodules.scoring.rules import plain_spelling
from datamodules.splits import shuffled
from datamodules.table import Table

MAX_QUESTIONS = 49_999  # Commoner answers, such as "white", are never held out.


def draw_words(
    visual_words: Sequence[str], tables: Iterable[Table], seed: int, draw: int, draws: int
) -> list[str]:
    """One of `draws` equal parts of the words that answer some question. Parts never overlap."""
    questions: Counter[str] = Counter()
    for table in tables:
        spelled, pool = np.unique(
            list(map(plain_spelling, table.answers.pool)), return_inverse=True
        )
        ids = np.sort(table.answers.lookup(pool, -1)[table.answers.ids], axis=1)
        once = ids[(np.diff(ids, axis=1, prepend=-1) > 0)]
        questions.update(dict(zip(spelled, np.bincount(once, minlength=len(spelled)), strict=True)))
    eligible = [
        word
        for word in visual_words
        if 0 < questions[word] <= MAX_QUESTIONS and not word.isdigit() and word not in ("yes", "no")
    ]
    return sorted(shuffled(eligible, seed)[draw::draws])


def read_words(given: Path | Sequence[str]) -> list[str]:
    """From a list, or a text file with a word or phrase a line."""
    if isinstance(given, Path) and not given.is_file():
        raise InputError(f"data.held_out: there is no file {given}. Give one with a word a line.")
    lines = read_text(given).splitlines() if isinstance(given, Path) else given
    if not (words := sorted(set(map(plain_spelling, lines)) - {""})):
        raise InputError(f"data.held_out {given} has no words. Write a word or phrase a line.")
    return words
