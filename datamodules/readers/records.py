"""The rows of a user's table, as questions with their answers."""

import ast
import json
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from datamodules.errors import InputError
from datamodules.readers.dataset import Record
from datamodules.readers.rows import Row, place, read_rows
from datamodules.scoring.rules import plain_spelling

MAX_TEXT_LENGTH = 2000
MAX_ANSWERS = 100
_as_typed = partial(json.loads, parse_float=str)


def records_from(
    path: Path, answers: Literal["required", "all_or_none", "ignored"], rows: Iterable[Row] = ()
) -> list[Record]:
    """The questions of one table, or of these rows of it."""
    records = []
    for number, row in rows or read_rows(path, required=("image", "question")):
        try:
            records.append(_record(number, row, with_answers=answers != "ignored"))
        except ValueError as error:
            raise InputError(f"{place(path, number)}: {error}") from error
    if not records or (answers != "ignored" and not any(record.question for record in records)):
        raise InputError(f"{path} has no questions. Write one in the `question` of each row.")
    unanswered = [record for record in records if not record.answers]
    if unanswered and (answers == "required" or len(unanswered) < len(records)):
        raise InputError(
            f"{place(path, unanswered[0].number)}: there is no `answer` or `answers` "
            f"({len(unanswered):,} of {len(records):,} rows have none). Fill it or remove the row."
        )
    return records


def as_text(value: object) -> str:
    """A cell's text. JSON numbers and booleans are kept as JSON spells them."""
    if isinstance(value, (dict, list)):
        raise ValueError(f"{json.dumps(value)[:80]} must be plain text.")
    if value is not None and not isinstance(value, (str, int, float)):
        raise ValueError(f"Excel holds a cell as {value}. Format it as text and type it again.")
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value)
    if len(text) > MAX_TEXT_LENGTH:
        raise ValueError(f"a text of {len(text):,} characters is past {MAX_TEXT_LENGTH:,}. Cut it.")
    return unicodedata.normalize("NFC", text).strip()


def image_name(value: object) -> str:
    return posixpath.normpath(as_text(value).replace("\\", "/"))


def _record(number: int, row: Mapping[str, Any], with_answers: bool) -> Record:
    if not as_text(row.get("image")) or "question" not in row:
        absent = "image" if "question" in row else "question"
        raise ValueError(f"there is no `{absent}`. Fill it or remove the row.")
    answers = _answers(row) if with_answers else ()
    if len(answers) > MAX_ANSWERS:
        raise ValueError(f"{len(answers)} answers are past the limit of {MAX_ANSWERS}. Keep fewer.")
    kind = as_text(row.get("answer_type")) or (_answer_type(answers) if answers else "")
    return Record(number, image_name(row["image"]), as_text(row["question"]), answers, kind)


def _answers(row: Mapping[str, Any]) -> tuple[str, ...]:
    given = row.get("answers")
    if isinstance(given, str):
        given = _split_answers(given.strip())
    if given is None or given == []:
        given = row.get("answer")
    votes = given if isinstance(given, list) else [given]
    texts = (as_text(v.get("answer", v) if isinstance(v, dict) else v) for v in votes)
    return tuple(filter(None, texts))


def _split_answers(cell: str) -> list[Any]:
    """Several answers in one cell: a list as JSON or pandas writes it, or parted by | or ;."""
    if cell.startswith("["):
        # Python would silently join the items of ['a' 'b'], which is how NumPy prints a list.
        separated = re.sub(r"""(?<=[^\s,\[]['"])\s+(?=['"])""", ", ", cell)
        for parse, text in ((_as_typed, cell), (ast.literal_eval, separated)):
            try:
                return list(parse(text))
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
        raise ValueError(f'write `answers` as ["red", "dark red"], not as {cell[:80]}.')
    separator = "|" if "|" in cell else ";"
    if "," in cell and separator not in cell:
        raise ValueError(
            f"`answers` is {cell[:80]!r}, which may be one answer or several. Part several "
            "with |, or put a single one in a column named `answer`."
        )
    return cell.split(separator) if cell else []


def _answer_type(answers: Sequence[str]) -> str:
    spelled = [plain_spelling(answer) for answer in answers]
    commonest = max(spelled, key=spelled.count)
    if commonest in ("yes", "no"):
        return "yes/no"
    return "number" if commonest.replace(".", "", 1).isdigit() else "other"
