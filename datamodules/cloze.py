"""The DataModule that turns labelled regions into questions."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from datamodules.regions import RegionDataModule
from datamodules.tasks.cloze import ClozeExamples, ClozeSource
from datamodules.vocabulary import Schema, word_list


class ClozeDataModule(RegionDataModule):
    """Descriptions with a word to fill in, and questions made from boxes.

    Args:
        withheld: Visual words that are never an answer.
        box_questions: Also ask how many of a labelled object there are, and whether there is one.
    """

    def __init__(
        self, withheld: Sequence[str] = (), box_questions: bool = True, **settings: Any
    ) -> None:
        super().__init__(**settings)
        self.withheld, self.box_questions = list(withheld), box_questions

    @cached_property
    def source(self) -> ClozeSource:
        withheld = set(self.withheld)
        words = [word for word in self.corpus.words.all if word not in withheld]
        return ClozeSource(self.corpus, words, self.box_questions)

    @property
    def training_size(self) -> int:
        return int(((np.diff(self.source.bounds) > 0) & ~self.is_validation.repeat(2)).sum())

    @cached_property
    def _words(self) -> list[str]:
        return self.source.question_words()

    def training_words(self, known_words: Sequence[str]) -> list[str]:
        return word_list(known_words, self._words)

    def content(self) -> object:
        return super().content(), self.withheld, self.box_questions

    def training_answers(self) -> list[str]:
        return self.source.answers

    def counts_of(self, head: str, answers: Sequence[str]) -> list[float]:
        counts = dict(zip(self.source.answers, self.source.answer_counts().tolist(), strict=True))
        return [counts.get(answer, 0) for answer in answers]

    def examples(self, images: np.ndarray, schema: Schema) -> ClozeExamples:
        return ClozeExamples(self.source, images, self.training_store, schema)
