"""What every DataModule shares: features, word vectors, the cache and the loaders."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from datamodules.cache import cache_folder, digest, model_identity
from datamodules.description import describe, settings_of
from datamodules.devices import OverlappedUpload
from datamodules.errors import InputError
from datamodules.examples import Examples
from datamodules.features.backbone import Backbone
from datamodules.features.extraction import update_store
from datamodules.features.spec import DEFAULT_BACKBONE, DEFAULT_WINDOWS, locate_model
from datamodules.features.store import FeatureStore, TwoStores
from datamodules.readers.dataset import ImageSource
from datamodules.sampling import EvaluationBatches, Steps, TrainingBatches, by_image
from datamodules.table import MAX_TOKENS, Strings
from datamodules.text import tokenise
from datamodules.vocabulary import ANSWER_HEAD, Schema
from datamodules.word_vectors import DEFAULT_WORD_VECTORS, load_word_vectors

EVALUATION_BATCH = 256
STATISTICS_IMAGES, STATISTICS_REGIONS = 1024, 32768
RANDOM_WORD_SIZE = 300


class FeatureDataModule(LightningDataModule, ABC):
    """Batches of stored features, in the ids of the schema that a model asks for.

    Args:
        backbone: The frozen Hugging Face vision model, by name or folder.
        windows: The regions: for each n, n x n square windows that overlap by half.
        word_vectors: A GloVe text file, or a hub model whose embedding table starts the word
            vectors; null starts them at random.
        question_tokens: Questions are cut after this many words.
        max_answers: The most answers that a classifier gets; the commonest are kept.
        batch_size: Examples a step, from each domain, over all devices together.
        num_workers: Processes that gather batches; 0 gathers them in the training process.
        cache_dir: Keeps features, tables and earlier stages' models. The default is
            $VQA_TRANSFER_CACHE, or else vqa-transfer in the system's cache folder.
        detector: A DETR model, such as facebook/detr-resnet-50, whose boxes become regions too.
        questions_per_image: How many of an image's questions may share a batch, and so the work
            on its regions. Above 1, questions that open alike share the work on those words too.
            The default is 1 below a `batch_size` of 256, and then leaves a batch 128 images.
    """

    def __init__(
        self,
        backbone: str = DEFAULT_BACKBONE,
        windows: Sequence[int] = DEFAULT_WINDOWS,
        word_vectors: str | None = DEFAULT_WORD_VECTORS,
        question_tokens: int = 24,
        max_answers: int = 3000,
        batch_size: int = 128,
        num_workers: int = 0,
        cache_dir: Path | None = None,
        detector: str | None = None,
        questions_per_image: int | None = None,
    ) -> None:
        super().__init__()
        together = 1 if questions_per_image is None else questions_per_image
        if (
            min(batch_size, max_answers, question_tokens, num_workers + 1, together) < 1
            or question_tokens > MAX_TOKENS
        ):
            raise InputError(
                "data.batch_size, data.max_answers and data.questions_per_image must be at least "
                f"1, data.num_workers at least 0, and data.question_tokens from 1 to {MAX_TOKENS}."
            )
        self.backbone = locate_model(backbone)
        self.windows = list(windows)
        self.detector = locate_model(detector) if detector else None
        self.word_vectors = locate_model(word_vectors) if word_vectors else None
        self.question_tokens = question_tokens
        self.max_answers = max_answers
        self.batch_size = batch_size
        self.questions_per_image = questions_per_image
        self.num_workers = num_workers
        self.cache_dir = cache_folder(cache_dir) if cache_dir else None
        self.cache = cache_folder(cache_dir)
        self.schema: Schema

    @abstractmethod
    def check(self) -> None:
        """Refuse missing or faulty files before any long work starts."""

    @property
    @abstractmethod
    def training_store(self) -> FeatureStore:
        """The features to train on, extracted if they are missing."""

    @property
    @abstractmethod
    def training_size(self) -> int:
        """The number of examples in an epoch."""

    @abstractmethod
    def training_images(self) -> list[str]:
        """The images that training sees."""

    @abstractmethod
    def training_words(self, known_words: Sequence[str]) -> list[str]:
        """An earlier stage's words, and then those that training adds."""

    @abstractmethod
    def training_answers(self) -> list[str]:
        """The answers that training teaches."""

    @abstractmethod
    def content(self) -> object:
        """Plain values that change when the files that training reads do."""

    def make_schema(self, known_words: Sequence[str]) -> Schema:
        """Vocabularies from the training data, extending an earlier stage's words."""
        words, answers = self.training_words(known_words), {ANSWER_HEAD: self.training_answers()}
        return Schema(words, answers, self.training_store.spec, self.question_tokens)

    def counts_of(self, head: str, answers: Sequence[str]) -> list[float]:
        """How many training examples each of a classifier's answers has."""
        raise InputError(f"A text-tied network cannot train on a {type(self).__name__}.")

    def replayed(self) -> Examples | None:
        """An earlier stage's examples, of which each step also gets some."""
        return None

    def prepare(self) -> None:
        """Do the slow, cached work. Every rank may call this: one works and the others wait."""
        _ = self.training_store

    def save_into(self, run_folder: Path) -> None:
        """Write whatever a reader of the run needs to know about its data."""

    def fingerprint(self) -> str:
        """Equal for two modules that give the same training run."""
        settings = describe(settings_of(self) | {"cache_dir": None, "num_workers": 0})
        vectors = self.word_vectors and model_identity(self.word_vectors)
        return digest(settings, vectors, describe(self.training_store.spec), self.content())

    def shared_settings(self) -> dict[str, Any]:
        """The settings to pass on to a module for one part of this one's data."""
        names = FeatureDataModule.__init__.__annotations__.keys() - {"return"}
        return {name: getattr(self, name) for name in names}

    def check_images(self, source: ImageSource, names: Sequence[str]) -> None:
        if source.features:
            self.training_store.rows_of(names)
        else:
            source.image_files(names)

    def store_for(self, source: ImageSource, names: Sequence[str], part: str = "") -> FeatureStore:
        """A named part gets a file of its own, since adding images to a store rewrites it."""
        if source.features:
            return _given_store(source.features, source.grid_features)
        models = [model_identity(self.detector)] if self.detector else []
        key = digest(
            source.images or source.root, model_identity(self.backbone), self.windows, *models
        )
        path = self.cache / "features" / f"{key}.h5"
        files = source.image_files(names)
        if part and not (path.exists() and FeatureStore(path).holds(files)):
            path = path.with_stem(f"{key}-{part}")
        return update_store(
            path, files, lambda: Backbone(self.backbone, self.windows, self.detector)
        )

    def vectors_for(self, words: Sequence[str]) -> Tensor:
        """Starting vectors, with zeros where there is none."""
        if self.word_vectors is None:
            return torch.zeros(len(words), RANDOM_WORD_SIZE)
        return torch.from_numpy(load_word_vectors(self.word_vectors, words, self.cache))

    def phrase_vectors(self, phrases: Sequence[str]) -> Tensor:
        """The mean of each phrase's word vectors."""
        words = Strings.of([tokenise(phrase) for phrase in phrases])
        vectors = F.pad(self.vectors_for(words.pool), (0, 0, 0, 1))  # Padding takes the last row.
        ids = torch.from_numpy(words.ids).long()
        return vectors[ids].sum(1) / (ids >= 0).sum(1, keepdim=True).clamp(min=1)

    def feature_sample(self) -> tuple[Tensor, Tensor]:
        """Regions and grids of evenly spaced training images, to centre and scale features by."""
        names, store = sorted(self.training_images()), self.training_store
        rows = store.rows_of(names[:: math.ceil(len(names) / STATISTICS_IMAGES)])
        store.read_ahead(rows)
        images = store.gather(rows)
        regions = images.regions.cpu()[images.present]
        return regions[:: 1 + len(regions) // STATISTICS_REGIONS].float(), images.grid.float()

    @property
    def batches_per_epoch(self) -> int:
        return math.ceil(self.training_size / self.batch_size)

    def group_sizes(self) -> list[int | None]:
        """How many of an image's questions go together, in each domain that a step reads."""
        return [self.questions_per_image]

    def training_loader(self, *domains: Examples) -> DataLoader[object]:
        rank, ranks = self._ranks()
        if self.batch_size % ranks:
            raise InputError(
                f"data.batch_size is {self.batch_size}, which {ranks} devices cannot share "
                f"equally. Choose a multiple of {ranks}."
            )
        batches = TrainingBatches(
            domains, self.batch_size, self.seed, rank, ranks, self.group_sizes(), self.replayed()
        )
        for examples in domains if self.num_workers == 0 else ():
            examples.store.keep_on(self._device)
        # Whole steps only: Lightning would take a short one at each epoch's end.
        per_step = self.trainer.accumulate_grad_batches if self.trainer else 1
        per_epoch = math.ceil(self.batches_per_epoch / per_step) * per_step
        return self._loader(batches, sampler=Steps(per_epoch, self._batches_done))

    def evaluation_loader(self, examples: Examples) -> DataLoader[object]:
        order = by_image(examples)
        return self._loader(EvaluationBatches(examples, order, EVALUATION_BATCH, *self._ranks()))

    def setup(self, stage: str) -> None:
        self.seed = torch.initial_seed()

    def _ranks(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    @property
    def _device(self) -> torch.device:
        return self.trainer.strategy.root_device if self.trainer else torch.device("cpu")

    def _batches_done(self) -> int:
        trainer = self.trainer
        return trainer.global_step * trainer.accumulate_grad_batches if trainer else 0

    def _loader(self, batches: Dataset[object], sampler: Steps | None = None) -> DataLoader[object]:
        on_gpu = self._device.type == "cuda"
        return DataLoader(
            batches,
            batch_size=None,
            sampler=sampler,
            collate_fn=OverlappedUpload(self._device)
            if on_gpu and not self.num_workers
            else _unchanged,
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
            pin_memory=on_gpu and self.num_workers > 0,
        )


def _given_store(regions: Path, grid: Path | None) -> FeatureStore:
    store = TwoStores(regions, grid) if grid else FeatureStore(regions)
    if not store.counts.any():
        raise InputError(f"{regions} has no regions. Give a store of grids as `grid_features`.")
    return store


def _unchanged(batch: Any) -> Any:
    return batch
