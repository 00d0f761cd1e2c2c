"""A user's own data: a table for each split, or one for all, beside the images."""

import logging
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from datamodules.draws import deal
from datamodules.errors import InputError, some_of
from datamodules.files import File
from datamodules.readers.dataset import SPLITS, Dataset, Record, Split
from datamodules.readers.records import as_text, image_name, records_from
from datamodules.readers.rows import SUFFIXES, Row, place, read_rows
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
        if "train" not in sharing:
            return records_from(path, "all_or_none" if split == "test" else "required")
        written = _by_written_split(path, File(path).version, tuple(sharing))
        if split != "train" and split in written:
            return written[split]
        records = written.get("train", [])
        keys = {name: self.image_key(name) for name in {record.image for record in records}}
        spellings = {key: name for name, key in sorted(keys.items())}
        to_deal = [other for other in sharing[1:] if other not in written]
        if len(spellings) <= len(to_deal):
            raise InputError(f"{path} has too few images to split. Give questions about more.")
        dealt = deal(spellings.values(), to_deal[::-1], self.split_seed)
        return [r for r in records if dealt.get(spellings[keys[r.image]], "train") == split]

    @cached_property
    def _image_folder(self) -> Path:
        return self.images or (self.root.parent if self.root.is_file() else self.root)

    def image_key(self, name: str) -> str:
        return name.removeprefix(f"{self._image_folder.as_posix()}/").removeprefix("images/")

    def find_images(self, names: Sequence[str]) -> dict[str, File]:
        found = {name: find_image(name, self._image_folder) for name in names}
        return {name: file for name, file in found.items() if file}

    def how_to_get(self, split: Split) -> str:
        wanted = f"{split}.csv, .xlsx, .jsonl or .json, with image, question and answer"
        if split != "train":
            return wanted
        found = some_of([path.name for path in _tables_in(self.root)])
        among = f", such as one of {found}" if found and not self.tables else ""
        return f"{wanted} (or give the path of one table with all the questions{among})"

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
def _by_written_split(
    path: Path, _version: str, splits: tuple[Split, ...]
) -> dict[Split, list[Record]]:
    """The table that `splits` share, train among them, by its `split` column if it has one."""
    rows = list(read_rows(path, required=("image", "question")))
    typed = [str(row.get("split") or "").strip().lower() for _, row in rows]
    parts: dict[Split, list[Row]] = defaultdict(list)
    # In a table of train alone, the column may tell where the rows once came from.
    if any(typed) if len(splits) > 1 else "train" in map(_SPLIT_NAMES.get, typed):
        for row, name in zip(rows, typed, strict=True):
            split = _SPLIT_NAMES.get(name, None if len(splits) > 1 else "train")
            if split is None:
                raise InputError(f"{place(path, row[0])}: write train, val or test as its `split`.")
            if split not in splits:
                raise InputError(
                    f"{place(path, row[0])} has {name} as its `split`, but that is not read from "
                    f"this table. Move such rows to a table named {split}, or remove the column."
                )
            parts[split].append(row)
    written = {
        split: records_from(path, "required" if split == "val" else "all_or_none", own)
        for split, own in (parts or {"train": rows}).items()
    }
    if "train" in written and not written["train"][0].answers:
        raise InputError(
            f"{path} has no `answer` column, or it is empty. Fill it to train; to have its "
            f"questions answered, name the file test{path.suffix}, or use `ask --questions`."
        )
    return written


def find_image(name: str, folder: Path) -> File | None:
    """The image at `name` from the folder or from its images/, however its accents are encoded."""
    for base in (folder, folder / "images"):
        for spelling in (name, unicodedata.normalize("NFD", name)):
            if (path := base / spelling).is_file():
                return File(path)
    return None
