"""The DataModule for one dataset of questions."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from torch.utils.data import DataLoader

from datamodules.base import FeatureDataModule
from datamodules.cache import digest
from datamodules.draws import some_images
from datamodules.errors import InputError
from datamodules.examples import Examples, QuestionExamples
from datamodules.features.store import FeatureStore
from datamodules.readers.dataset import SPLITS, Dataset, Split
from datamodules.readers.detect import as_dataset
from datamodules.readers.folder import Folder
from datamodules.splits import (
    also_in,
    answered_with,
    image_identity,
    on_images,
    question_digests,
)
from datamodules.table import Table, annotations_key, has_answers, load_table
from datamodules.text_models import QuestionEncoder
from datamodules.vocabulary import (
    ANSWER_HEAD,
    REGION_HEAD,
    Schema,
    answer_counts,
    commonest_answers,
    word_list,
)

if TYPE_CHECKING:
    from datamodules.cloze import ClozeDataModule

log = logging.getLogger(__name__)

SELECTION_SHARE, SELECTION_IMAGES = 0.1, 2000


class FitTables(NamedTuple):
    train: Table
    selection: Table


class QuestionDataModule(FeatureDataModule):
    """Trains on train, chooses the checkpoint on val and reports test.

    Where test has no answers, val is reported and a slice of train's images chooses instead.

    Args:
        dataset: A folder in any known layout, or a dataset with its settings.
        fraction: The share of the training images to use. Smaller shares are nested in larger.
        fraction_seed: Draws those images.
    """

    def __init__(
        self,
        dataset: Path | Dataset,
        fraction: float = 1.0,
        fraction_seed: int = 0,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        if not 0 < fraction <= 1:
            raise InputError(f"data.fraction is {fraction}; it must be above 0 and at most 1.")
        self.dataset = as_dataset(dataset, self.cache)
        self.fraction, self.fraction_seed = fraction, fraction_seed
        self.scored_elsewhere: Callable[[], Iterable[tuple[str, Table]]] = list
        self.find_regions: Callable[[], ClozeDataModule | None] = lambda: None

    def table(self, *splits: Split) -> Table:
        return load_table(self.dataset, self.cache, *splits)

    @cached_property
    def cloze(self) -> "ClozeDataModule | None":
        """Labelled regions to pretrain on, where there are any."""
        return self.find_regions()

    def has_answers(self, split: Split) -> bool:
        return has_answers(self.dataset, self.cache, split)

    @cached_property
    def reported_split(self) -> Split:
        return "test" if self.has_answers("test") else "val"

    @cached_property
    def reported(self) -> Table:
        """The questions that `test` scores."""
        return self.table(self.reported_split)

    @cached_property
    def submitted(self) -> Table:
        """The questions that `predict` answers."""
        return self.table(self.submitted_split)

    @property
    def submitted_split(self) -> Split:
        return "test" if self.dataset.annotations("test") else "val"

    @property
    def tuning(self) -> Table:
        """The questions that `validate` scores."""
        return self.tables.selection

    @property
    def validated(self) -> "QuestionDataModule":
        """The module whose questions validate during training."""
        return self

    @cached_property
    def tables(self) -> FitTables:
        train, selection = self.split_for_fit()
        for split, other in self.scored_elsewhere():
            train = self._apart_from(train, "train", other, split, image_identity)
        if not len(train) or not len(selection):
            raise InputError(
                f"{self.dataset.root} has too few questions to train on some images and choose a "
                "checkpoint on others. Give train, val and test questions about different images."
            )
        if self.fraction < 1:
            images = some_images(train.image.used(), self.fraction, self.fraction_seed)
            train = train[on_images(train, images)]
        return FitTables(train, selection)

    def split_for_fit(self) -> FitTables:
        self.dataset.require("train", "val")
        train = self._apart_from(self.table("train"), "train", self.table("val"), "val")
        test = self.table("test") if self.dataset.annotations("test") else None
        if test is not None:
            train = self._apart_from(train, "train", test, "test")
        if test is None or self.reported_split == "val":
            images = some_images(train.image.used(), SELECTION_SHARE, "selection", SELECTION_IMAGES)
            aside = on_images(train, images, self.dataset.image_key)
            return FitTables(train[~aside], train[aside])
        return FitTables(train, self._apart_from(self.table("val"), "val", test, "test"))

    def _apart_from(
        self,
        table: Table,
        name: Split,
        other: Table,
        other_name: str,
        identity: Callable[[str], str] | None = None,
    ) -> Table:
        repeated = also_in(table, other, identity or self.dataset.image_key)
        if repeated.any():
            message = "%s: leaving out %d %s questions that are also in %s"
            log.warning(message, self.dataset.root, repeated.sum(), name, other_name)
        return table[~repeated]

    def check(self) -> None:
        self.check_images(self.dataset, self._fit_images())
        self._require_distinct_images()

    def _require_distinct_images(self) -> None:
        """A store may know train/0.jpg as 0, which test/0.jpg would then pass for."""
        if isinstance(self.dataset, Folder) and self.dataset.features:
            tables = [self.table(split) for split in SPLITS if self.dataset.annotations(split)]
            store = FeatureStore(self.dataset.features)
            names = {name for table in tables for name in table.image.used()}
            store.rows_of(sorted(name for name in names if store.index.row_of(name) >= 0))

    def evaluation_images(self) -> set[str]:
        """The images of every question that chooses, tunes or scores a model."""
        tables = self.tables.selection, self.table("val"), self.submitted
        return {name for table in tables for name in table.image.used()}

    def images_trained_on(self) -> list[str]:
        """None where only the questions to be scored are at hand."""
        return self.table("train").image.used() if self.dataset.annotations("train") else []

    def _fit_images(self) -> list[str]:
        return list(dict.fromkeys(name for table in self.tables for name in table.image.used()))

    @cached_property
    def training_store(self) -> FeatureStore:
        return self.store_for(self.dataset, self._fit_images())

    @property
    def training_size(self) -> int:
        return len(self.trained)

    @cached_property
    def trained(self) -> Table:
        """The questions that training batches are drawn from."""
        return self.tables.train

    def train_only_on(self, answers: Sequence[str]) -> None:
        """Skip the questions that a classifier with these answers could learn nothing from."""
        self.trained = self.tables.train[answered_with(self.tables.train, answers)]

    def training_images(self) -> list[str]:
        return self.tables.train.image.used()

    def content(self) -> object:
        stamps = self.training_store.stamps_of(self._fit_images())
        return (
            annotations_key(self.dataset, *SPLITS),
            stamps,
            digest(self.tables.train.number.tolist()),
        )

    @cached_property
    def questions_key(self) -> str:
        """Changes with the questions that train and choose a model, but not with their place."""
        return digest([table.checksums() for table in self.tables])

    def training_answers(self) -> list[str]:
        return self._training_answers

    @cached_property
    def _training_answers(self) -> list[str]:
        return commonest_answers(self.tables.train.answers, self.dataset.rule, self.max_answers)

    def counts_of(self, head: str, answers: Sequence[str]) -> list[float]:
        if head == REGION_HEAD and self.cloze:
            return self.cloze.counts_of(head, answers)
        counts = answer_counts(self.tables.train.answers, self.dataset.rule)
        return [counts[self.dataset.rule.identity(answer)] for answer in answers]

    def replayed(self) -> Examples | None:
        if self.cloze and REGION_HEAD in self.schema.answers:
            return self.cloze.examples(~self.cloze.is_validation, self.schema)
        return None

    def training_words(self, known_words: Sequence[str]) -> list[str]:
        return word_list(known_words, self.tables.train.tokens.used())

    @cached_property
    def selection_digests(self) -> list[str]:
        return question_digests(self.tables.selection)

    def examples(self, table: Table, schema: Schema, head: str = ANSWER_HEAD) -> QuestionExamples:
        """For questions that `fit` trains or validates on."""
        return self._examples(table, self.training_store, schema, head)

    def _examples(
        self, table: Table, store: FeatureStore, schema: Schema, head: str
    ) -> QuestionExamples:
        name = schema.question_encoder and (self.word_vectors or schema.question_encoder)
        encoder = QuestionEncoder(name, self.cache) if name else None
        return QuestionExamples(table, store, schema, head, self.dataset.rule, encoder)

    def examples_for(self, table: Table, part: str) -> QuestionExamples:
        """For any questions. Features that training did not need are extracted as `part`."""
        self._require_distinct_images()
        store = self.store_for(self.dataset, table.image.used(), part)
        return self._examples(table, store, self.schema, ANSWER_HEAD)

    def train_dataloader(self) -> DataLoader[object]:
        return self.training_loader(self.examples(self.trained, self.schema))

    def val_dataloader(self) -> DataLoader[object]:
        data = self.validated
        return self.evaluation_loader(data.examples(data.tables.selection, self.schema))

    def test_dataloader(self) -> DataLoader[object]:
        return self.evaluation_loader(self.examples_for(self.reported, self.reported_split))

    def predict_dataloader(self) -> DataLoader[object]:
        return self.evaluation_loader(self.examples_for(self.submitted, self.submitted_split))

    def breakdown(self, table: Table, scores: Sequence[float]) -> dict[str, Any]:
        """Further figures for the report, from each question's score."""
        return {}
