"""Fetching one large file over a connection that may drop."""

import time
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

import requests
from tqdm import tqdm

from datamodules.cache import digest, locked
from datamodules.errors import InputError
from datamodules.files import parse_json

TIMEOUT_SECONDS, FRUITLESS_ATTEMPTS = 60, 5
_AS_STORED = {"Accept-Encoding": "identity"}  # Sizes and ranges then count the file's own bytes.


class Remote(NamedTuple):
    """`version` changes with the server's file, so that two versions are never joined."""

    url: str
    size: int
    version: str

    @classmethod
    def at(cls, url: str) -> "Remote | None":
        """None if the server has no such file."""
        try:
            with _get(url, 0) as response:
                if response.status_code in (403, 404, 410):
                    return None
                response.raise_for_status()
                return cls(url, int(response.headers.get("Content-Length", 0)), _version(response))
        except requests.RequestException as error:
            raise InputError(
                f"Cannot reach {url} ({error}). Try again, or give --mirror."
            ) from error

    def partial(self, path: Path) -> Path:
        return path.with_name(f"{path.name}.{digest(self.size, self.version)}.partial")

    def remaining(self, path: Path) -> int:
        return max(self.size - _size(self.partial(path)), 0)

    def save(self, path: Path) -> None:
        """`path` appears only when the file is whole and verified."""
        with locked(path):
            if not path.exists():
                self._complete(partial := self.partial(path), path.name)
                if fault := _damage(partial, path.suffix):
                    partial.unlink()
                    raise InputError(f"{self.url} arrived damaged ({fault}). Run this again.")
                partial.replace(path)
            for leftover in path.parent.glob(f"{path.name}.*.partial"):
                leftover.unlink()

    def _complete(self, partial: Path, title: str) -> None:
        furthest, fruitless = _size(partial), 0
        with tqdm(desc=title, total=self.size, initial=furthest, unit="B", unit_scale=True) as bar:
            while not self.size or _size(partial) < self.size:
                try:
                    self._append(partial, bar)
                    cause: object = "the server ended early"
                    if not self.size:
                        return
                except requests.RequestException as error:
                    cause = error
                fruitless = 0 if _size(partial) > furthest else fruitless + 1
                furthest = max(furthest, _size(partial))
                if fruitless == FRUITLESS_ATTEMPTS:
                    raise InputError(
                        f"{self.url} stopped at {_size(partial):,} of {self.size:,} bytes "
                        f"({cause}). The same command carries on from there."
                    )
                time.sleep(fruitless**2 / 4)

    def _append(self, partial: Path, bar: tqdm) -> None:
        with _get(self.url, _size(partial) if self.size else 0) as response:
            response.raise_for_status()
            if _version(response) != self.version:
                raise InputError(f"{self.url} changed during the download. Run this again.")
            # A server that knows no ranges sends the whole file again.
            with partial.open("ab" if response.status_code == 206 else "wb") as file:
                for chunk in response.iter_content(2**16):
                    file.write(chunk)
                    bar.update(file.tell() - bar.n)


def _get(url: str, start: int) -> requests.Response:
    headers = _AS_STORED | ({"Range": f"bytes={start}-"} if start else {})
    return requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS)


def _version(response: requests.Response) -> str:
    return response.headers.get("ETag") or response.headers.get("Last-Modified", "")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _damage(path: Path, suffix: str) -> str | None:
    """No checksums are published, but a zip archive has one for each member."""
    try:
        if suffix == ".json":
            parse_json(path.read_bytes(), "it")
            return None
        with zipfile.ZipFile(path) as archive:
            return (member := archive.testzip()) and f"{member} fails its checksum"
    except InputError:
        return "it is not JSON"
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        return str(error)
