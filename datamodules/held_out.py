"""Which visual words can be held out of VQA training."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from datamodules.scoring.rules import plain_spelling
from datamodules.table import Table

MAX_QUESTIONS = 49_999  # Commoner answers, such as "white", are never held out.


def questions_answered(tables: Iterable[Table]) -> Counter[str]:
    """For how many questions some annotator gave each answer."""
    questions: Counter[str] = Counter()
    for table in tables:
        spelled, pool = np.unique(
            list(map(plain_spelling, table.answers.pool)), return_inverse=True
        )
        ids = np.sort(table.answers.lookup(pool, -1)[table.answers.ids], axis=1)
        once = ids[(np.diff(ids, axis=1, prepend=-1) > 0)]
        questions.update(dict(zip(spelled, np.bincount(once, minlength=len(spelled)), strict=True)))
    return questions


def eligible_words(visual_words: Sequence[str], questions: Counter[str]) -> list[str]:
    return [
        word
        for word in visual_words
        if 0 < questions[word] <= MAX_QUESTIONS and not word.isdigit() and word not in ("yes", "no")
    ]
