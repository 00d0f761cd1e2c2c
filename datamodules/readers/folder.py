"""A user's own data: a table for each split, or one for all, beside the images."""

import logging
import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from datamodules.draws import deal
from datamodules.errors import InputError
from datamodules.files import File
from datamodules.readers.dataset import SPLITS, Dataset, Record, Split
from datamodules.readers.records import as_text, image_name, records_from
from datamodules.readers.rows import SUFFIXES, place, read_rows
from datamodules.scoring.rules import PLAIN

log = logging.getLogger(__name__)

_SPLIT_NAMES: dict[str, Split] = {split: split for split in SPLITS} | {
    "training": "train",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "testing": "test",
}


class Folder(Dataset):
    """Tables with the columns `image`, `question`, and `answer` or `answers`.

    `root` is their folder, or the only table. Without a table for val, it is dealt by image.

    Args:
        split_seed: Deals the images.
    """

    rule = PLAIN
    title = "Your data"

    def __init__(
        self,
        root: Path,
        images: Path | None = None,
        features: Path | None = None,
        grid_features: Path | None = None,
        split_seed: int = 0,
    ) -> None:
        super().__init__(root, images, features, grid_features)
        self.split_seed = split_seed

    @cached_property
    def tables(self) -> dict[Split, Path]:
        """The file that holds each split."""
        found = [self.root] if self.root.is_file() else _tables_in(self.root)
        named: dict[Split, Path] = {}
        for path in sorted(found, key=_is_second_choice):
            split = _SPLIT_NAMES.get(path.stem.lower())
            if split and (first := named.setdefault(split, path)) != path:
                if _is_second_choice(path) == _is_second_choice(first):
                    listed = f"{first.name} and {path.name}"
                    raise InputError(f"{self.root} has {listed}. Keep only the one to use.")
                log.warning("%s: reading %s, and not %s", self.root, first.name, path.name)
        if not named and len(found) == 1:
            return dict.fromkeys(SPLITS, found[0])
        if "train" in named and "val" not in named:
            return dict.fromkeys(SPLITS, named["train"]) | named
        return named

    def annotations(self, split: Split) -> list[File]:
        return [File(self.tables[split])] if split in self.tables else []

    def _sharing(self, split: Split) -> list[Split]:
        """The splits that come from the same table as this one."""
        return [other for other in SPLITS if self.tables.get(other) == self.tables.get(split)]

    def variant(self, split: Split) -> object:
        sharing = self._sharing(split)
        return [split, sharing, self.split_seed] if len(sharing) > 1 else None

    def read(self, split: Split) -> list[Record]:
        path, sharing = self.tables[split], self._sharing(split)
        if len(sharing) == 1:
            return records_from(path, "all_or_none" if split == "test" else "required")
        records, splits = _shared_table(path, File(path).version)
        to_deal = [other for other in sharing[1:] if other not in splits]
        images = {r.image for r, own in zip(records, splits, strict=True) if own == "train"}
        if len(images) <= len(to_deal):
            raise InputError(f"{path} has too few images to split. Give questions about more.")
        dealt = deal(images, to_deal[::-1], self.split_seed)
        return [
            record
            for record, own in zip(records, splits, strict=True)
            if (dealt.get(record.image, own) if own == "train" else own) == split
        ]

    def find_images(self, names: Sequence[str]) -> dict[str, File]:
        folder = self.images or (self.root.parent if self.root.is_file() else self.root)
        found = {name: find_image(name, folder) for name in names}
        return {name: file for name, file in found.items() if file}

    def how_to_get(self, split: Split) -> str:
        wanted = f"{split}.csv, .xlsx, .jsonl or .json, with image, question and answer"
        return wanted + " (or give the path of one table with all the questions)" * (
            split == "train"
        )

    def how_to_get_images(self, missing: Sequence[str]) -> str:
        first = next(
            place(file.path, record.number)
            for split in SPLITS
            for file in self.annotations(split)
            for record in self.read(split)
            if record.image == missing[0]
        )
        return f"The first is at {first}. Write each path from that folder, or remove the row."

    @staticmethod
    def entry(record: Record) -> dict[str, Any]:
        return {"image": record.image, "question": record.question}

    @staticmethod
    def key(entry: Mapping[str, Any]) -> Hashable:
        return image_name(entry["image"]), as_text(entry["question"])


def _tables_in(folder: Path) -> list[Path]:
    """Without hidden files, and the lock that Excel keeps beside an open workbook."""
    visible = (path for path in folder.glob("*") if not path.name.startswith((".", "~$")))
    return sorted(path for path in visible if path.suffix.lower() in SUFFIXES)


def _is_second_choice(path: Path) -> bool:
    """A workbook often lies beside the CSV that was saved from it."""
    return path.suffix.lower() == ".xlsx" or path.stem.lower() not in SPLITS


@lru_cache(1)
def _shared_table(path: Path, _version: str) -> tuple[list[Record], list[Split]]:
    """The records of a table that several splits come from, and the split that each names."""
    if not (records := records_from(path, "all_or_none"))[0].answers:
        raise InputError(
            f"{path} has no `answer` column, or it is empty. Fill it to train; to have its "
            f"questions answered, name the file test{path.suffix}, or use `ask --questions`."
        )
    return records, _written_splits(path) or ["train"] * len(records)


def _written_splits(path: Path) -> list[Split]:
    """Each row's `split`, if the table has that column."""
    rows = list(read_rows(path, required=("image", "question")))
    if not any(row.get("split") for _, row in rows):
        return []
    typed = {number: str(row.get("split", "")).strip().lower() for number, row in rows}
    for number, name in typed.items():
        if name not in _SPLIT_NAMES:
            raise InputError(f"{place(path, number)}: write train, val or test as its `split`.")
    return [_SPLIT_NAMES[name] for name in typed.values()]


def find_image(name: str, folder: Path) -> File | None:
    """The image at `name` from the folder or from its images/, however its accents are encoded."""
    for base in (folder, folder / "images"):
        for spelling in (name, unicodedata.normalize("NFD", name)):
            if (path := base / spelling).is_file():
                return File(path)
    return None
