"""The rows of a table that a person saved as CSV, TSV, Excel, JSON Lines or JSON."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from datamodules.errors import InputError, some_of
from datamodules.files import File, parse_json
from datamodules.readers.workbook import sheets

SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".json")
MAX_TABLE_BYTES = 2**29
_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 20

Row = tuple[int, dict[str, Any]]


def place(path: Path, number: int) -> str:
    unit = {".json": "entry", ".xlsx": "row"}.get(path.suffix.lower(), "line")
    return f"{path}, {unit} {number}"


def read_rows(path: Path, required: Sequence[str]) -> Iterator[Row]:
    """Each row with its line or entry number. Column names are trimmed and in lower case.

    Args:
        path: The table.
        required: The columns by which a spreadsheet's header and delimiter are recognised.
    """
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path} cannot be read as a table. Save it as {', '.join(SUFFIXES)}.")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{path} is past the limit of 512 MB for a table. Keep fewer columns.")
    if suffix in (".csv", ".tsv", ".xlsx"):
        yield from (_sheet_rows if suffix == ".xlsx" else _delimited_rows)(path, required)
        return
    for number, entry in _json_entries(path):
        if not isinstance(entry, dict):
            raise InputError(f"{place(path, number)}: write each row as a JSON object.")
        yield number, {_column(key): value for key, value in entry.items()}


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(
            f"{path}, line {line}: the text is not UTF-8. Save the file as UTF-8 "
            "(in Excel, as 'CSV UTF-8')."
        ) from error


@lru_cache(maxsize=256)
def _column(name: str) -> str:
    return name.strip().lower()


def _json_entries(path: Path) -> Iterator[tuple[int, Any]]:
    if path.suffix.lower() == ".jsonl":
        for number, line in enumerate(read_text(path).split("\n"), 1):
            if line.strip():
                yield number, parse_json(line.encode(), place(path, number))
        return
    content = File(path).json()
    if not isinstance(content, list):
        raise InputError(f"{path} must hold one JSON list, with an object for each question.")
    yield from enumerate(content, 1)


def _delimited_rows(path: Path, required: Sequence[str]) -> Iterator[Row]:
    lines = io.StringIO(read_text(path)).readlines()
    number = 1
    csv.field_size_limit(MAX_TABLE_BYTES)
    try:
        start, delimiter, header = _find_header(lines, required, path)
        read = partial(
            csv.reader, lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True
        )
        is_bare = delimiter == "\t" and not _quotes_cells(read())
        reader = read(quoting=csv.QUOTE_NONE if is_bare else csv.QUOTE_MINIMAL)
        number = start + 1
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(
                    f"{place(path, number)} has {len(cells)} cells under {len(header)} columns. "
                    f"Put double quotes around text that contains {delimiter!r}."
                )
            if any(cell.strip() for cell in cells) and list(map(_column, cells)) != header:
                yield number, dict(zip(header, cells, strict=False))
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{place(path, number)}: {error}. Check its double quotes.") from error


def _quotes_cells(rows: Iterable[list[str]]) -> bool:
    """Excel quotes the cells between tabs. Most programs do not, and a quote is then text."""
    try:
        return not any("\t" in cell and "\n" in cell for row in rows for cell in row)
    except csv.Error:
        return False


def _find_header(
    lines: Sequence[str], required: Sequence[str], path: Path
) -> tuple[int, str, list[str]]:
    """The header's line number, its delimiter and its columns. A title may stand above it."""
    for number, line in enumerate(lines[:_HEADER_WITHIN_LINES], 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if header := _as_header(cells, required, place(path, number)):
                return number, delimiter, header
    found = lines[0].strip()[:80] if lines else ""
    raise InputError(
        f"{path} has no header with the columns {' and '.join(required)}; its first line is "
        f"{found!r}. Add or rename those columns."
    )


def _as_header(cells: Sequence[object], required: Sequence[str], where: str) -> list[str] | None:
    header = [_column(str(cell)) for cell in cells]
    if len(header) < 2 or not set(required) <= set(header):
        return None
    for name in (*required, "answer", "answers"):
        if header.count(name) > 1:
            raise InputError(f"{where}: keep one `{name}` column only.")
    return header


def _sheet_rows(path: Path, required: Sequence[str]) -> Iterator[Row]:
    tables = {}
    for title, rows in sheets(path):
        for start, cells in enumerate(rows[:_HEADER_WITHIN_LINES], 1):
            if header := _as_header(cells, required, place(path, start)):
                tables[title] = start, header, rows[start:]
                break
    if len(tables) != 1:
        found = f"the sheets {some_of(list(tables))} all have" if tables else "no sheet has"
        raise InputError(
            f"{path}: {found} a header with {' and '.join(required)}. Keep one such sheet a file."
        )
    [(start, header, rows)] = tables.values()
    for number, cells in enumerate(rows, start + 1):
        typed = [_column(str(cell)) for cell in cells]
        if any(typed) and typed != header:
            yield number, dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
