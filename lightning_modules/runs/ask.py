"""`cli.py ask`: one question about an image, or a table of them."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from datamodules.errors import InputError
from datamodules.readers.dataset import Record
from datamodules.readers.folder import find_image
from datamodules.readers.records import records_from
from datamodules.readers.rows import place
from lightning_modules.answering import Answerer


def ask(
    checkpoint: Path,
    image: Path | None = None,
    question: str | None = None,
    questions: Path | None = None,
    top: int = 5,
    answers: Path | None = None,
    choices: Sequence[str] = (),
    abstain_below: float = 0.0,
    plot: Path | None = None,
    ensemble: Sequence[Path] = (),
    backbone: str | None = None,
    word_vectors: str | None = None,
) -> None:
    """Answer one question about an image, or a table of them.

    Args:
        checkpoint: A trained model, such as a run folder's best.ckpt.
        image: The image for `question`.
        question: Prints the top answers with their probabilities.
        questions: A table with `image` and `question`. Prints one JSON object a row, in order.
        top: How many answers to give.
        answers: A file of further candidates, with a word or phrase a line. Nothing is trained.
        choices: The only answers to give, or a file of them. They may be new too.
        abstain_below: Give no answer that is less probable than this.
        plot: A picture file, such as look.png, in which to draw where the model looked.
        ensemble: Further checkpoints, whose probabilities are averaged with the first's.
        backbone: Where the checkpoint's backbone is now, if it has moved.
        word_vectors: Where its question encoder is now, if it has moved.
    """
    load = partial(
        Answerer,
        checkpoint,
        *ensemble,
        backbone=backbone,
        word_vectors=word_vectors,
        answers=answers,
        choices=choices[0] if len(choices) == 1 else choices or None,  # One choice is no choice.
        abstain_below=abstain_below,
    )
    if image is not None and question is not None and questions is None:
        model = load()
        given = model.plot(image, question, plot, top) if plot else model.ask(image, question, top)
        lines = [f"{answer.probability:.3f}  {answer.answer}" for answer in given]
        print("\n".join(lines) or f"Not sure: no answer has a probability of {abstain_below}.")
        return
    if questions is None or image is not None or question is not None or plot:
        raise InputError("Give either --image with --question and any --plot, or --questions FILE.")
    if not questions.is_file():
        raise InputError(f"--questions {questions} is not a file. Check the path.")

    records = records_from(questions, "ignored")
    pairs = [(_image_of(record, questions), record.question) for record in records]
    for record, given in zip(records, load().ask_many(pairs, top), strict=True):
        ranked = [{"answer": a.answer, "probability": round(a.probability, 4)} for a in given]
        best = ranked[0] if ranked else {"answer": None, "probability": None}
        print(
            json.dumps({"image": record.image, "question": record.question, **best, "top": ranked})
        )


def _image_of(record: Record, table: Path) -> Path:
    if (file := find_image(record.image, table.parent)) is None:
        raise InputError(
            f"{place(table, record.number)}: there is no image {record.image}. "
            "Write its path from the table's folder."
        )
    return file.path
