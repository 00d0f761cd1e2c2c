"""A split's records as arrays, built once and cached."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from datamodules.cache import built_once, digest
from datamodules.errors import InputError
from datamodules.memory import without_collection
from datamodules.readers.dataset import Dataset, Record, Split
from datamodules.text import tokenise

LAYOUT_VERSION = 2  # Part of the cache key: raise it when readers or columns change.
MAX_TOKENS = 64


@dataclass(frozen=True)
class Strings:
    """Rows of strings, as ids into a pool of the distinct ones. -1 pads short rows."""

    pool: list[str]
    ids: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]]) -> "Strings":
        flat = list(chain.from_iterable(rows))
        index = {text: number for number, text in enumerate(dict.fromkeys(flat))}
        lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        ids = np.full((len(rows), lengths.max(initial=1)), -1, np.int32)
        filled = np.arange(ids.shape[1]) < lengths[:, None]
        ids[filled] = np.fromiter(map(index.__getitem__, flat), np.int32, len(flat))
        return cls(list(index), ids)

    def __getitem__(self, rows: np.ndarray) -> "Strings":
        return Strings(self.pool, self.ids[rows])

    def rows(self) -> list[tuple[str, ...]]:
        return [tuple([self.pool[i] for i in row if i >= 0]) for row in self.ids.tolist()]

    def first(self) -> list[str]:
        return [self.pool[i] for i in self.ids[:, 0].tolist()]

    def used(self) -> list[str]:
        """The pool's strings that these rows contain."""
        counts = np.bincount(self.ids.ravel() + 1, minlength=len(self.pool) + 1)[1:]
        return [self.pool[i] for i in np.flatnonzero(counts)]

    def lookup(self, values: Iterable[Any], padding: Any) -> np.ndarray:
        """An array to index with `ids`, from one value for each string of the pool."""
        return np.array([*values, padding])


@dataclass(frozen=True)
class Table:
    """One row a question."""

    number: np.ndarray
    answerable: np.ndarray
    image: Strings
    question: Strings
    tokens: Strings
    answers: Strings
    answer_type: Strings

    @classmethod
    def of(cls, records: Sequence[Record]) -> "Table":
        question = Strings.of([(record.question,) for record in records])
        tokens = Strings.of([tokenise(text)[:MAX_TOKENS] for text in question.pool])
        return cls(
            number=np.array([record.number for record in records], np.int64),
            answerable=np.array([record.answerable for record in records], np.int8),
            image=Strings.of([(record.image,) for record in records]),
            question=question,
            tokens=tokens[question.ids[:, 0]],
            answers=Strings.of([record.answers for record in records]),
            answer_type=Strings.of([(record.answer_type,) for record in records]),
        )

    def __len__(self) -> int:
        return len(self.number)

    def __getitem__(self, rows: np.ndarray) -> "Table":
        return Table(**{name: column[rows] for name, column in vars(self).items()})

    def without_answers(self) -> "Table":
        return replace(self, answers=Strings.of([()] * len(self)))

    def records(self) -> list[Record]:
        columns = (self.image.first(), self.question.first(), self.answers.rows())
        kinds = (self.answer_type.first(), self.answerable.tolist())
        return list(map(Record, self.number.tolist(), *columns, *kinds))

    def pairs(self) -> list[tuple[str, str]]:
        """Each question as (image, words): what makes two rows the same question."""
        return list(zip(self.image.first(), map(" ".join, self.tokens.rows()), strict=True))

    def checksums(self) -> list[int]:
        """Of all but the images' names, which may be paths on this machine."""
        words = self.tokens.pool, self.answers.pool
        ids = (column.ids.tobytes() for column in (self.image, self.tokens, self.answers))
        return list(map(zlib.crc32, (orjson.dumps(words), *ids)))

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = {}
        for name, column in vars(self).items():
            if isinstance(column, Strings):
                arrays[f"{name}_pool"] = np.frombuffer(orjson.dumps(column.pool), np.uint8)
            arrays[name] = column.ids if isinstance(column, Strings) else column
        np.savez(path, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Table":
        with np.load(path) as arrays:
            columns = {field.name: arrays[field.name] for field in fields(cls)}
            for name, ids in columns.items():
                if f"{name}_pool" in arrays:
                    columns[name] = Strings(orjson.loads(arrays[f"{name}_pool"].tobytes()), ids)
        return cls(**columns)


def annotations_key(dataset: Dataset, *splits: Split) -> str:
    """Changes whenever one of the splits' files does."""
    files = [(str(file), file.version) for split in splits for file in dataset.annotations(split)]
    variants = filter(None, map(dataset.variant, splits))
    return digest(LAYOUT_VERSION, type(dataset).__name__, files, *variants)


def has_answers(dataset: Dataset, cache: Path, split: Split) -> bool:
    if not dataset.annotations(split):
        return False
    with np.load(_table_file(dataset, cache, split)) as arrays:
        return bool((arrays["answers"][:, 0] >= 0).all())


def load_table(dataset: Dataset, cache: Path, *splits: Split) -> Table:
    """The splits' questions in one table."""
    return Table.load(_table_file(dataset, cache, *splits))


def _table_file(dataset: Dataset, cache: Path, *splits: Split) -> Path:
    @without_collection()
    def write(path: Path) -> None:
        records = [record for split in splits for record in dataset.read(split)]
        if not records:
            raise InputError(f"{dataset.annotations(splits[0])[0]} has no questions. Replace it.")
        Table.of(records).save(path)

    dataset.require(*splits)
    path = cache / "tables" / f"{annotations_key(dataset, *splits)}.npz"
    return built_once(path, write)
