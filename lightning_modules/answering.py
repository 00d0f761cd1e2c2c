"""Asking a finished checkpoint about images: the Python API and `cli.py ask`."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from lightning_utilities import apply_to_collection
from tqdm import tqdm

from datamodules.batches import Batch, Images, Placement, Targets
from datamodules.errors import InputError
from datamodules.examples import TokenIds
from datamodules.features.backbone import Backbone
from datamodules.features.extraction import encode_images
from datamodules.features.writer import grid_mean
from datamodules.files import File
from datamodules.readers.folder import MAX_TEXT_LENGTH, find_image, records_from
from datamodules.readers.rows import place
from datamodules.table import Strings
from datamodules.text import tokenise
from lightning_modules.checkpoint import Checkpoint, ensemble_of

IMAGES_AT_ONCE, QUESTIONS_AT_ONCE = 64, 256


class Answer(NamedTuple):
    answer: str
    probability: float


class Answerer:
    """Answers questions about image files, from a checkpoint and its backbone alone.

    Args:
        checkpoints: One checkpoint, or several whose probabilities are averaged.
        backbone: Where the checkpoint's backbone is now, if it has moved.
    """

    def __init__(self, *checkpoints: Path | str, backbone: str | None = None) -> None:
        if not checkpoints:
            raise InputError("Give Answerer a checkpoint, such as a run folder's best.ckpt.")
        self.model = ensemble_of([Checkpoint(path) for path in checkpoints])
        needed = self.model.schema.features
        self.backbone = Backbone(backbone or needed.backbone, needed.windows)
        needed.require(self.backbone.spec, "The backbone that was loaded", checkpoints[0])
        self.model.to(self.backbone.device)

    def ask(self, image: Path | str, question: str, top: int = 5) -> list[Answer]:
        """The likeliest answers, best first."""
        return self.ask_many([(image, question)], top)[0]

    def ask_many(self, pairs: Iterable[tuple[Path | str, str]], top: int = 5) -> list[list[Answer]]:
        """The answers to each (image, question), in order. Each image is encoded once."""
        if top < 1:
            raise InputError(f"top is {top}; it must be at least 1.")
        questions, rows_of_image = [], defaultdict(list)
        for row, (image, question) in enumerate(pairs):
            if len(question) > MAX_TEXT_LENGTH:
                raise InputError(
                    f"Question {row + 1} is past {MAX_TEXT_LENGTH} characters. Cut it."
                )
            questions.append(tokenise(question))
            rows_of_image[File(Path(image).expanduser())].append(row)
        for file in rows_of_image:
            if not file.path.is_file():
                raise InputError(f"There is no image {file}. Check the path.")

        text = TokenIds(Strings.of(questions), self.model.schema)
        encoded = encode_images(list(rows_of_image), self.backbone)
        progress = tqdm(encoded, "Answering", len(rows_of_image), unit="image", delay=5)
        remaining = zip(progress, rows_of_image.values(), strict=True)
        answers: dict[int, list[Answer]] = {}
        while group := list(islice(remaining, IMAGES_AT_ONCE)):
            images = self._stack([features for features, _ in group])
            asked = [(row, image) for image, (_, rows) in enumerate(group) for row in rows]
            for start in range(0, len(asked), QUESTIONS_AT_ONCE):
                rows, image_rows = np.array(asked[start : start + QUESTIONS_AT_ONCE]).T
                used, placement = Placement.of(image_rows)
                shown = Images(*(part[used] for part in images))
                batch = Batch(shown, placement, text[rows], Targets.none(), rows)
                answers.update(zip(rows.tolist(), self._top(batch, top), strict=True))
        return [answers[row] for row in range(len(questions))]

    def _stack(self, encoded: Sequence[tuple[np.ndarray, np.ndarray] | InputError]) -> Images:
        regions, grids = [], []
        for features in encoded:
            if isinstance(features, InputError):
                raise InputError(f"{features}. Replace it, or leave out its questions.")
            regions.append(features[0])
            grids.append(grid_mean(features[1]))
        boxes = self.backbone.boxes.expand(len(regions), -1, -1)
        present = torch.ones(boxes.shape[:2], dtype=torch.bool)
        return Images(
            torch.tensor(np.stack(regions)), boxes, present, torch.tensor(np.stack(grids))
        )

    @torch.inference_mode()
    def _top(self, batch: Batch, top: int) -> list[list[Answer]]:
        device, dtype = self.backbone.device, self.backbone.dtype
        with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            probabilities = self.model(
                apply_to_collection(batch, torch.Tensor, torch.Tensor.to, device)
            )
        # A stable sort settles ties as `test` and `predict` do.
        values, columns = (
            t[:, :top].tolist() for t in probabilities.sort(descending=True, stable=True)
        )
        return [
            [Answer(self.model.answers[column], value) for column, value in zip(*row, strict=True)]
            for row in zip(columns, values, strict=True)
        ]


def ask(
    checkpoint: Path,
    image: Path | None = None,
    question: str | None = None,
    questions: Path | None = None,
    top: int = 5,
    ensemble: Sequence[Path] = (),
    backbone: str | None = None,
) -> None:
    """Answer one question about an image, or a table of them.

    Args:
        checkpoint: A trained model, such as a run folder's best.ckpt.
        image: The image for `question`.
        question: Prints the top answers with their probabilities.
        questions: A table with `image` and `question`. Prints one JSON object a row, in order.
        top: How many answers to give.
        ensemble: Further checkpoints, whose probabilities are averaged with the first's.
        backbone: Where the checkpoint's backbone is now, if it has moved.
    """
    if image is not None and question is not None and questions is None:
        for answer in Answerer(checkpoint, *ensemble, backbone=backbone).ask(image, question, top):
            print(f"{answer.probability:.3f}  {answer.answer}")
        return
    if questions is None or image is not None or question is not None:
        raise InputError("Give either --image with --question, or --questions FILE.")
    if not questions.is_file():
        raise InputError(f"--questions {questions} is not a file. Check the path.")

    records, pairs = records_from(questions, "ignored"), []
    for record in records:
        if (file := find_image(record.image, questions.parent)) is None:
            raise InputError(
                f"{place(questions, record.number)}: there is no image {record.image}. "
                "Write its path from the table's folder."
            )
        pairs.append((file.path, record.question))
    answered = Answerer(checkpoint, *ensemble, backbone=backbone).ask_many(pairs, top)
    for record, answers in zip(records, answered, strict=True):
        ranked = [{"answer": a.answer, "probability": round(a.probability, 4)} for a in answers]
        line = {"image": record.image, "question": record.question, **ranked[0], "top": ranked}
        print(json.dumps(line))
