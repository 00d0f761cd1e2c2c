"""Asking a finished checkpoint about images, from Python."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from lightning_utilities import apply_to_collection
from tqdm import tqdm

from datamodules.batches import Batch, Images, Placement, Targets
from datamodules.cache import cache_folder
from datamodules.errors import InputError
from datamodules.examples import as_model_reads
from datamodules.features.backbone import Backbone
from datamodules.features.extraction import encode_images
from datamodules.features.spec import Features
from datamodules.files import File
from datamodules.readers.records import MAX_TEXT_LENGTH
from datamodules.table import MAX_TOKENS, Strings
from datamodules.text import tokenise
from datamodules.text_models import QuestionEncoder
from datamodules.word_lists import WordList, read_words
from lightning_modules.assembly import ensemble_of
from lightning_modules.checkpoint import Checkpoint

IMAGES_AT_ONCE, QUESTIONS_AT_ONCE = 64, 256
CACHED_ANSWERS = 200  # The text tower takes seconds for a longer list.


class Answer(NamedTuple):
    answer: str
    probability: float


class Answerer:
    """Answers questions about image files, from a checkpoint and its frozen models alone.

    Args:
        checkpoints: One checkpoint, or several whose probabilities are averaged.
        backbone: Where the checkpoint's backbone is now, if it has moved.
        word_vectors: Where its question encoder is now, if it has moved.
        answers: Further candidates: a list, or a file with a word or phrase a line.
        choices: The only answers to give, in the same forms. They may be new too.
        abstain_below: Leave out answers that are less probable, even if none then remains.
    """

    def __init__(
        self,
        *checkpoints: Path | str,
        backbone: str | None = None,
        word_vectors: str | None = None,
        answers: WordList | None = None,
        choices: WordList | None = None,
        abstain_below: float = 0.0,
    ) -> None:
        if not checkpoints:
            raise InputError("Give Answerer a checkpoint, such as a run folder's best.ckpt.")
        if not 0 <= abstain_below <= 1:
            raise InputError(f"abstain_below is {abstain_below}; give a probability from 0 to 1.")
        self.abstain_below = abstain_below
        added = [] if answers is None else read_words(answers, "answers")
        only = [] if choices is None else read_words(choices, "choices")
        opened = [Checkpoint(path) for path in checkpoints]
        needed = opened[0].schema.features
        if needed.is_imported or needed.grid_weights:
            raise InputError(
                f"{checkpoints[0]} was trained on imported features or on two stores, which cannot "
                "be made from an image here. Import the image's features, and use `predict`."
            )
        self.backbone = Backbone(backbone or needed.backbone, needed.windows, needed.detector)
        needed.require(self.backbone.spec, "The backbone that was loaded", checkpoints[0])
        cache = cache_folder(None) if len(only or added) > CACHED_ANSWERS else None
        self.model = ensemble_of(opened, added, only, backbone, cache).to(self.backbone.device)
        trained_with = self.model.schema.question_encoder
        self.encoder = QuestionEncoder(word_vectors or trained_with, None) if trained_with else None

    def ask(self, image: Path | str, question: str, top: int = 5) -> list[Answer]:
        """The likeliest answers, best first. An empty list means that the model abstains."""
        return self.ask_many([(image, question)], top)[0]

    def ask_many(self, pairs: Iterable[tuple[Path | str, str]], top: int = 5) -> list[list[Answer]]:
        """The answers to each (image, question), in order. Each image is encoded once."""
        _require_some(top)
        answers: dict[int, list[Answer]] = {}
        for batch in self._batches(pairs):
            answers.update(zip(batch.rows.tolist(), self._top(batch, top), strict=True))
        return [answers[row] for row in range(len(answers))]

    def plot(
        self, image: Path | str, question: str, path: Path | str, top: int = 5
    ) -> list[Answer]:
        """As `ask`, and draws where the model looked into a picture file."""
        from lightning_modules.study.looking import plot_attention  # Matplotlib is slow to import.

        _require_some(top)
        [batch] = self._batches([(image, question)])
        with self._inference():
            weights = self.model.attention_weights(batch)[0]
        [answers] = self._top(batch, top)
        boxes = batch.images.boxes[0].cpu()
        plot_attention(_file(image), question, answers, boxes, weights.cpu(), Path(path))
        return answers

    def _batches(self, pairs: Iterable[tuple[Path | str, str]]) -> Iterator[Batch]:
        questions, rows_of_image = [], defaultdict(list)
        for row, (image, question) in enumerate(pairs):
            if len(question) > MAX_TEXT_LENGTH:
                raise InputError(
                    f"Question {row + 1} is past {MAX_TEXT_LENGTH} characters. Cut it."
                )
            questions.append(question)
            rows_of_image[_file(image)].append(row)
        if not questions:
            return
        tokens = Strings.of([tokenise(question)[:MAX_TOKENS] for question in questions])
        whole = Strings.of([(question,) for question in questions])
        text = as_model_reads(tokens, self.model.schema, whole, self.encoder)
        encoded = encode_images(list(rows_of_image), self.backbone)
        progress = tqdm(encoded, "Answering", len(rows_of_image), unit="image", delay=5)
        remaining = zip(progress, rows_of_image.values(), strict=True)
        while group := list(islice(remaining, IMAGES_AT_ONCE)):
            images = _stacked([features for features, _ in group])
            asked = [(row, image) for image, (_, rows) in enumerate(group) for row in rows]
            for start in range(0, len(asked), QUESTIONS_AT_ONCE):
                rows, image_rows = np.array(asked[start : start + QUESTIONS_AT_ONCE]).T
                used, placement = Placement.of(image_rows)
                shown = Images(*(part[used] for part in images))
                batch = Batch(shown, placement, text[rows], Targets.none(), rows)
                yield apply_to_collection(
                    batch, torch.Tensor, torch.Tensor.to, self.backbone.device
                )

    @contextmanager
    def _inference(self) -> Iterator[None]:
        kind, dtype = self.backbone.device.type, self.backbone.dtype
        with torch.inference_mode(), torch.autocast(kind, dtype, enabled=dtype != torch.float32):
            yield

    def _top(self, batch: Batch, top: int) -> list[list[Answer]]:
        with self._inference():
            probabilities = self.model(batch)
        # A stable sort settles ties as `test` and `predict` do.
        values, columns = (
            t[:, :top].tolist() for t in probabilities.sort(descending=True, stable=True)
        )
        return [
            [
                Answer(self.model.answers[column], value)
                for column, value in zip(*row, strict=True)
                if value >= self.abstain_below
            ]
            for row in zip(columns, values, strict=True)
        ]


def _require_some(top: int) -> None:
    if top < 1:
        raise InputError(f"top is {top}; it must be at least 1.")


def _file(image: Path | str) -> File:
    if not (path := Path(image).expanduser()).is_file():
        raise InputError(f"There is no image {path}. Check the path.")
    return File(path)


def _stacked(encoded: Sequence[Features | InputError]) -> Images:
    parts = []
    for features in encoded:
        if isinstance(features, InputError):
            raise InputError(f"{features}. Replace it, or leave out its questions.")
        present = np.ones(len(features.regions), bool)
        parts.append((features.regions, features.boxes, present, features.grid_mean))
    return Images(*(torch.from_numpy(np.stack(part)) for part in zip(*parts, strict=True)))
