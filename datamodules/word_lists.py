"""A user's list of words or phrases."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path

from datamodules.errors import InputError
from datamodules.readers.records import MAX_TEXT_LENGTH
from datamodules.readers.rows import read_text

MAX_WORDS = 50_000

WordList = Path | str | Iterable[str]
"""A text file with a word or phrase a line, or the words themselves."""


def read_words(given: WordList, option: str) -> list[str]:
    """As typed, without blank lines and repeats."""
    if isinstance(given, Path | str):
        option, path = f"{option} {given}", Path(given).expanduser()
        if not path.is_file():
            raise InputError(f"{option}: there is no file. Give one with a word or phrase a line.")
        if path.stat().st_size > 200 * MAX_WORDS:
            raise InputError(f"{option} is too large for a list of {MAX_WORDS:,} words. Cut it.")
        given = read_text(path).splitlines()
    lines = [unicodedata.normalize("NFC", line).strip() for line in given]
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_TEXT_LENGTH:
            raise InputError(f"{option}, line {number} is too long. Write a word or phrase a line.")
    if not (words := list(dict.fromkeys(filter(None, lines)))):
        raise InputError(f"{option} has no words. Write a word or phrase a line.")
    if len(words) > MAX_WORDS:
        raise InputError(f"{option} has {len(words):,} words, past {MAX_WORDS:,}. Keep fewer.")
    return words
