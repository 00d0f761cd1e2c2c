"""Files as people keep their downloads: in folders, or still inside zip archives."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any, NamedTuple

import orjson

from datamodules.cache import stamp
from datamodules.errors import InputError

CHECKSUMMED_BYTES = 2**25


class File(NamedTuple):
    """A file on disk, or the `member` of the zip archive at `path`."""

    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        return self.member.rpartition("/")[2] if self.member else self.path.name

    @property
    def stamp(self) -> str:
        if self.member is None:
            return stamp(self.path)
        entry = _archive(self.path).getinfo(self.member)
        return f"{entry.file_size}:crc{entry.CRC}"

    @property
    def version(self) -> str:
        """As `stamp`, but from a small file's content: an edit can keep its size and its time."""
        if self.member or self.size > CHECKSUMMED_BYTES:
            return self.stamp
        return f"{self.size}:crc{zlib.crc32(self.read())}"

    @property
    def size(self) -> int:
        return int(self.stamp.partition(":")[0])

    def open(self) -> IO[bytes]:
        return _archive(self.path).open(self.member) if self.member else self.path.open("rb")

    def read(self) -> bytes:
        with naming_damage(self), self.open() as stream:
            return stream.read()

    def json(self) -> Any:
        return parse_json(self.read(), str(self))


@contextmanager
def naming_damage(download: object, *faults: type[Exception]) -> Iterator[None]:
    """Turn a zip archive's errors, and these others, into one that names the file."""
    damage: tuple[type[Exception], ...] = zipfile.BadZipFile, zlib.error, *faults
    try:
        yield
    except damage as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{download} is damaged ({reason}). Download it again.") from error


def parse_json(content: bytes, place: str) -> Any:
    try:
        return orjson.loads(content.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        raise InputError(f"{place} is not valid UTF-8 JSON: {error}. Fix or replace it.") from error


def walk(root: Path) -> Iterator[tuple[str, File]]:
    """Every visible file under a folder or in an archive, with its path from `root`."""
    if root.is_file():
        yield from _members(root) if root.suffix.lower() == ".zip" else [(root.name, File(root))]
        return
    visited = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        here = Path(folder)
        if here.resolve() in visited:
            subfolders.clear()
            continue
        visited.add(here.resolve())
        subfolders[:] = sorted(filter(_is_visible, subfolders))
        prefix = "" if here == root else f"{here.relative_to(root).as_posix()}/"
        # Archives come last, so that an unpacked copy is met before its original.
        for name in sorted(filter(_is_visible, names), key=lambda n: (n.endswith(".zip"), n)):
            if name.endswith(".zip"):
                yield from ((prefix + inner, file) for inner, file in _members(here / name))
            else:
                yield prefix + name, File(here / name)


def by_name(*roots: Path) -> dict[str, File]:
    """The files under the roots by their bare names, preferring unpacked ones."""
    found: dict[str, File] = {}
    for root in roots:
        for _, file in walk(root):
            earlier = found.setdefault(file.name, file)
            if earlier.member and not file.member:
                found[file.name] = file
    return found


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX"))


def _members(path: Path) -> Iterator[tuple[str, File]]:
    for member in sorted(_archive(path).namelist()):
        if not member.endswith("/") and all(map(_is_visible, member.split("/"))):
            yield member, File(path, member)


def _archive(path: Path) -> zipfile.ZipFile:
    return _open_archive(path, stamp(path))


@cache
def _open_archive(path: Path, _version: str) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise InputError(
            f"{path} is not a complete zip archive. Download it again, or remove it."
        ) from error
