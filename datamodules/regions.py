"""The DataModules for pretraining on Visual Genome."""

import json
import logging
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import DataLoader

from datamodules.base import FeatureDataModule
from datamodules.cache import built_once, digest, write_text
from datamodules.draws import some_images
from datamodules.errors import InputError
from datamodules.examples import Examples
from datamodules.features.store import FeatureStore
from datamodules.questions import QuestionDataModule
from datamodules.readers.dataset import Dataset
from datamodules.readers.detect import as_dataset
from datamodules.readers.visual_genome import VisualGenome
from datamodules.splits import image_identity
from datamodules.tasks.corpus import Corpus, photo_identities
from datamodules.tasks.examples import BlankExamples
from datamodules.tasks.wordnet import GroupSampler, word_groups
from datamodules.vocabulary import Schema, word_list

log = logging.getLogger(__name__)

VALIDATION_SHARE, VALIDATION_IMAGES = 0.1, 2000


class RegionDataModule(FeatureDataModule):
    """Labelled regions, of which a tenth of the images validate.

    Args:
        visual_genome: Its folder, or the dataset with its settings.
        vqa: The questions that the model will be scored on. The images of their evaluation
            splits stay out of pretraining.
        keep_evaluation_images: Pretrain on every image instead, as the paper's authors did.
    """

    def __init__(
        self,
        visual_genome: Path | VisualGenome,
        vqa: Path | Dataset | None = None,
        keep_evaluation_images: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        if vqa is None and not keep_evaluation_images:
            raise InputError(
                "Give the questions' dataset as --data.vqa, so that its evaluation images stay "
                "out of pretraining. To use every image, set --data.keep_evaluation_images true."
            )
        self.visual_genome = VisualGenome.at(visual_genome)
        self.vqa = None if vqa is None else as_dataset(vqa, self.cache)
        self.keep_evaluation_images = keep_evaluation_images
        self.scored_elsewhere: Callable[[], set[str]] = set

    @cached_property
    def corpus(self) -> Corpus:
        self.visual_genome.annotations()
        excluded: set[str] = set()
        if self.vqa and not self.keep_evaluation_images:
            excluded = QuestionDataModule(self.vqa, **self.shared_settings()).evaluation_images()
        if others := self.scored_elsewhere():
            # Only those that are among the regions, so that another target can share this corpus.
            known = photo_identities(self.visual_genome, self.cache)
            excluded |= {name for name in others if image_identity(name) in known}
        return Corpus(self.visual_genome, excluded, self.cache)

    @cached_property
    def is_validation(self) -> np.ndarray:
        images = self.corpus.images
        aside = some_images(images, VALIDATION_SHARE, "validation", VALIDATION_IMAGES)
        return np.array([name in aside for name in images])

    def summary(self) -> dict[str, Any]:
        corpus = self.corpus
        return {
            "objects": len(corpus.words.objects),
            "attributes": len(corpus.words.attributes),
            "images": len(corpus.images),
            "examples": len(corpus.blanks.answer),
            "dropped": corpus.dropped,
        }

    def check(self) -> None:
        given = self.vqa and self.vqa.features
        if given and not self.visual_genome.features and FeatureStore(given).spec.is_imported:
            raise InputError(
                f"{given} has imported features, and the regions need the same kind. Give their "
                "store as --data.visual_genome.features."
            )
        log.info("Visual Genome: %s", json.dumps(self.summary(), indent=2))
        self.check_images(self.visual_genome, self.corpus.images)

    def save_into(self, run_folder: Path) -> None:
        write_text(run_folder / "regions.json", json.dumps(self.summary(), indent=2))

    @cached_property
    def training_store(self) -> FeatureStore:
        return self.store_for(self.visual_genome, self.corpus.images)

    def training_images(self) -> list[str]:
        return [self.corpus.images[image] for image in np.flatnonzero(~self.is_validation)]

    def content(self) -> object:
        return self.corpus.key, self.training_store.stamps_of(self.corpus.images)

    @abstractmethod
    def examples(self, images: np.ndarray, schema: Schema) -> Examples:
        """Those on the corpus's images that the mask marks."""

    def train_dataloader(self) -> DataLoader[object]:
        return self.training_loader(self.examples(~self.is_validation, self.schema))

    def val_dataloader(self) -> DataLoader[object]:
        return self.evaluation_loader(self.examples(self.is_validation, self.schema))


class VisualGenomeDataModule(RegionDataModule):
    """Blanked descriptions and word groups about boxes. `batch_size` counts images."""

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        words = self.corpus.words
        inputs = words.all, words.synsets, self.visual_genome.min_group
        path = self.cache / "word_groups" / f"{digest(inputs)}.json"
        built_once(path, lambda new: new.write_text(json.dumps(word_groups(*inputs)), "utf-8"))
        return json.loads(path.read_text("utf-8"))

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"word_groups": len(self.groups)}

    @property
    def training_size(self) -> int:
        return int((~self.is_validation).sum())

    def training_words(self, known_words: Sequence[str]) -> list[str]:
        return word_list(known_words, self.corpus.pool)

    def content(self) -> object:
        return super().content(), self.groups

    def training_answers(self) -> list[str]:
        return self.corpus.words.all

    def examples(self, images: np.ndarray, schema: Schema) -> BlankExamples:
        groups, rows = GroupSampler(self.corpus.words.all, self.groups), np.flatnonzero(images)
        return BlankExamples(self.corpus, rows, self.training_store, schema, groups)
