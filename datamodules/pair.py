"""The DataModule that pairs any source with any target."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch.utils.data import DataLoader

from datamodules.cloze import ClozeDataModule
from datamodules.description import settings_of
from datamodules.errors import InputError, check_all
from datamodules.questions import QuestionDataModule
from datamodules.readers.dataset import Dataset
from datamodules.readers.detect import as_dataset
from datamodules.table import Table
from datamodules.vocabulary import SOURCE_HEAD, Schema
from datamodules.with_regions import QuestionsWithRegions


class DomainPair(QuestionsWithRegions):
    """A step is a source batch and a target batch. Epochs and scores are the target's.

    Without `visual_genome`, the regions are those in the source's folder, if any.

    Args:
        source: The large dataset: a folder in any known layout, or a dataset with its settings.
        target: The dataset to adapt to, given the same way.
        source_questions_per_image: `questions_per_image` for the source's half of such a step.
            A stage that trains on the source alone does not follow it.
    """

    supplied_arguments = ("dataset",)

    def __init__(
        self,
        source: Path | Dataset,
        target: Path | Dataset,
        source_questions_per_image: int | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(target, **settings)
        if source_questions_per_image is not None and source_questions_per_image < 1:
            raise InputError("data.source_questions_per_image must be at least 1.")
        self.source_questions_per_image = source_questions_per_image
        self.source, self.target = as_dataset(source, self.cache), self.dataset
        self.source_only = QuestionDataModule(self.source, **self.shared_settings())
        self.source_only.scored_elsewhere = self._scored_questions
        self.target_only = QuestionDataModule(
            self.target, self.fraction, self.fraction_seed, **self.shared_settings()
        )
        self.find_regions = self._regions
        self.source_only.find_regions = self.target_only.find_regions = lambda: self.cloze

    def _regions(self) -> ClozeDataModule | None:
        if cloze := self.cloze_from(self.source):
            cloze.scored_elsewhere = self.target_only.evaluation_images
        return cloze

    def counts_of(self, head: str, answers: Sequence[str]) -> list[float]:
        if head == SOURCE_HEAD:
            return self.source_only.counts_of(head, answers)
        return super().counts_of(head, answers)

    def _scored_questions(self) -> Iterator[tuple[str, Table]]:
        """The target's questions that the source must not train on either."""
        for split in ("val", "test"):
            if self.dataset.annotations(split):
                yield f"the target's {split}", self.table(split)

    def check(self) -> None:
        check_all({"--data.target": super().check, "--data.source": self.source_only.check})

    def prepare(self) -> None:
        source, target = self.source_only.training_store, self.training_store
        source.spec.require(target.spec, target.path, f"the source's store {source.path}")

    def content(self) -> object:
        return self.source_only.content(), super().content()

    @cached_property
    def questions_key(self) -> str:
        return self.source_only.questions_key + super().questions_key

    def training_words(self, known_words: Sequence[str]) -> list[str]:
        return super().training_words(self.source_only.training_words(known_words))

    def make_schema(self, known_words: Sequence[str]) -> Schema:
        schema, source_answers = (
            super().make_schema(known_words),
            self.source_only.training_answers(),
        )
        return replace(schema, answers=schema.answers | {SOURCE_HEAD: source_answers})

    def group_sizes(self) -> list[int | None]:
        return [
            self.source_questions_per_image or self.questions_per_image,
            self.questions_per_image,
        ]

    def train_dataloader(self) -> DataLoader[object]:
        source = self.source_only
        return self.training_loader(
            source.examples(source.tables.train, self.schema, SOURCE_HEAD),
            self.examples(self.tables.train, self.schema),
        )

    def without_target_answers(self) -> "UnlabelledTarget":
        return UnlabelledTarget(**settings_of(self))


class UnlabelledTarget(DomainPair):
    """A pair for unsupervised adaptation. Answers and validation are the source's."""

    def without_target_answers(self) -> "UnlabelledTarget":
        return self

    @property
    def validated(self) -> QuestionDataModule:
        return self.source_only

    def counts_of(self, head: str, answers: Sequence[str]) -> list[float]:
        return self.source_only.counts_of(head, answers)

    def make_schema(self, known_words: Sequence[str]) -> Schema:
        return self.source_only.make_schema(self.training_words(known_words))

    def train_dataloader(self) -> DataLoader[object]:
        source, unlabelled = self.source_only, self.tables.train.without_answers()
        return self.training_loader(
            source.examples(source.tables.train, self.schema),
            self.examples(unlabelled, self.schema),
        )
