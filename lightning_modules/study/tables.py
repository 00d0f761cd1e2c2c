"""Rows as text for a terminal, Markdown or a spreadsheet. Users' names stay text in each."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

from tabulate import tabulate

Rows = Sequence[dict[str, Any]]


def as_terminal(rows: Rows) -> str:
    return tabulate(_escaped(rows, r"[\x00-\x1f\x7f]", " "), "keys", disable_numparse=True)


def as_markdown(rows: Rows) -> str:
    # An underscore inside a word is plain text already.
    safe = _escaped(rows, r"[\\`*\[\]<>|&~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>")
    return tabulate(_escaped(safe, r"\s+", " "), "keys", "github", disable_numparse=True)


def as_csv(rows: Rows) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(_escaped(rows, r"^\s*[=+\-@]", r"'\g<0>"))
    return text.getvalue()


def _escaped(rows: Rows, pattern: str, replacement: str) -> Rows:
    return [
        {k: re.sub(pattern, replacement, v) if isinstance(v, str) else v for k, v in row.items()}
        for row in rows
    ]
