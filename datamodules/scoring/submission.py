"""Scoring a submission file against an annotation file, without loading torch."""

import json
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from types import NoneType
from typing import Any

from datamodules.errors import InputError, some_of
from datamodules.files import File, by_name
from datamodules.memory import without_collection
from datamodules.readers import vizwiz, vqa
from datamodules.readers.dataset import Dataset, Record
from datamodules.readers.folder import Folder
from datamodules.readers.records import as_text, records_from
from datamodules.readers.rows import read_rows
from datamodules.scoring.summary import answerability, percent, percent_by


@without_collection()
def score(annotations: Path, predictions: Path) -> None:
    """Score a submission file and print the result as JSON.

    Args:
        annotations: VQA v2 or VizWiz annotations, zipped or not, or a table of your own.
        predictions: What `predict` or `ask --questions` wrote, or any file in those formats.
    """
    for option, path in (("annotations", annotations), ("predictions", predictions)):
        if not path.is_file():
            raise InputError(f"--{option} {path} is not a file. Check the path.")
    entries = [entry for _, entry in read_rows(predictions, required=("answer",))]
    if not entries:
        raise InputError(f"{predictions} holds no predictions. `cli.py predict` writes them.")
    layout, records = _read_annotations(annotations, entries)
    entries = _in_order_of(records, entries, layout, predictions)

    result: dict[str, Any] = {}
    if any("answer" in entry for entry in entries) or layout is not vizwiz.VizWiz:
        answers = map(as_text, _column(entries, "answer", (str, int, float, NoneType), predictions))
        scores = [layout.rule.score(a, r.answers) for a, r in zip(answers, records, strict=True)]
        result["overall"] = percent(scores)
        result["by_answer_type"] = percent_by((record.answer_type for record in records), scores)
    if layout is vizwiz.VizWiz and ("answerable" in entries[0] or not result):
        confidence = _column(entries, "answerable", (int, float), predictions)
        result["answerability"] = answerability([r.answerable for r in records], confidence)
    print(json.dumps(result | {"questions": len(records), "rule": layout.rule.name}, indent=2))


def _own_records(path: Path, predictions: int) -> list[Record]:
    """A table's questions or, where `predict` has answered just that, its test split."""
    records = records_from(path, "required")
    if predictions < len(records):
        with suppress(InputError):
            if (
                "test" in (table := Folder(path)).tables
                and len(test := table.read("test")) == predictions
            ):
                return test
    return records


def _read_annotations(
    path: Path, entries: list[dict[str, Any]]
) -> tuple[type[Dataset], list[Record]]:
    """The layout is told from the content; of a zip, the file for the predicted split is read."""
    if path.suffix.lower() not in (".json", ".zip"):
        return Folder, _own_records(path, len(entries))
    files = [file for name, file in by_name(path).items() if name.lower().endswith(".json")]
    if len(files) > 1:
        files = [f for f in files if f"_{Path(f.name).stem}_" in str(entries[0].get("image"))]
    if len(files) != 1:
        raise InputError(f"No single file in {path} fits the predictions. Unpack it and name one.")
    file: File = files[0]
    with file.open() as stream:
        if stream.read(1024).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
            return vqa.VQAv2, vqa.read_annotations(file)
    content = file.json()
    if not vizwiz.is_official(content):
        return Folder, _own_records(path, len(entries))
    records = vizwiz.parse(content, file)
    if not records[0].answers:
        raise InputError(f"{file} has no answers. Score against a split that has them.")
    return vizwiz.VizWiz, records


def _in_order_of(
    records: Sequence[Record], entries: list[dict[str, Any]], layout: type[Dataset], path: Path
) -> list[dict[str, Any]]:
    """One entry for each record, as the official scripts demand."""
    waiting: dict[Hashable, list[dict[str, Any]]] = defaultdict(list)
    for number, entry in enumerate(entries, 1):
        try:
            waiting[layout.key(entry)].append(entry)
        except (KeyError, TypeError, ValueError) as error:
            needed = " and ".join(layout.entry(records[0]))
            raise InputError(f"{path}, prediction {number}: give it a valid {needed}.") from error
    keys = [layout.key(layout.entry(record)) for record in records]
    ordered = [waiting[key].pop(0) if waiting[key] else None for key in keys]
    missing = [key for key, entry in zip(keys, ordered, strict=True) if entry is None]
    surplus = [key for key, rest in waiting.items() if rest]
    if missing or surplus:
        fault = (
            f"has no prediction for {some_of(missing)}"
            if missing
            else f"has repeated or unknown predictions for {some_of(surplus)}"
        )
        raise InputError(f"{path} {fault}. It must answer each annotated question once.")
    return [entry for entry in ordered if entry is not None]


def _column(
    entries: list[dict[str, Any]], key: str, kinds: tuple[type, ...], path: Path
) -> list[Any]:
    for entry in entries:
        if not isinstance(entry.get(key, ...), kinds):
            raise InputError(f"{path}: {json.dumps(entry)[:200]} needs a valid `{key}`.")
    return [entry[key] for entry in entries]
