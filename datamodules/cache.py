"""Work that is done once: where it is kept, under which key, and how it is written safely."""

import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from datamodules.errors import InputError

log = logging.getLogger(__name__)


def cache_folder(chosen: Path | None) -> Path:
    """The chosen folder, else $VQA_TRANSFER_CACHE, else the system's cache folder."""
    folder = chosen or os.environ.get("VQA_TRANSFER_CACHE") or user_cache_path("vqa-transfer")
    return Path(folder).expanduser().resolve()


def digest(*parts: object) -> str:
    """A short key for plain values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]


def stamp(path: Path) -> str:
    """A value that changes when the file does, without reading it."""
    status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}"


def model_identity(name: str) -> object:
    """What a cache key needs of a model: its hub name, or the state of its local files."""
    path = Path(name)
    if path.is_dir():
        return [name, {file.name: stamp(file) for file in path.iterdir() if file.is_file()}]
    return [name, stamp(path)] if path.is_file() else name


def require_room(folder: Path, size: int, purpose: str) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{size / 1e9:.1f} GB is needed for {purpose}, but {folder} has {free / 1e9:.1f} GB "
            "free. Make room, or choose a folder on another disk."
        )


def lock_for(path: Path) -> FileLock:
    """The lock that every writer of `path` holds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path.with_name(f".{path.name}.lock"))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Be the only writer of `path`, waiting as long as another process needs."""
    lock = lock_for(path)
    try:
        lock.acquire(timeout=5)
    except Timeout:
        log.info("Waiting for another process that is writing %s", path)
        lock.acquire()
    try:
        temporary = re.compile(rf"\.\d+\.{re.escape(path.name)}(\.\w+\.partial)?")
        for left_by_a_kill in filter(temporary.fullmatch, os.listdir(path.parent)):  # noqa: PTH208
            path.with_name(left_by_a_kill).unlink(missing_ok=True)
        with _naming(path):
            yield
    finally:
        lock.release()


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """The system's error for a failed write does not say which file it was."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary path that becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        with _naming(path):
            yield temporary
            with temporary.open("r+b") as file:  # Or a power cut could leave the name alone.
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, "utf-8")


def built_once(path: Path, write: Callable[[Path], object]) -> Path:
    """Return `path`, after `write` has made it if no process had."""
    if not path.exists():
        with locked(path):
            if not path.exists():
                with replacing(path) as temporary:
                    write(temporary)
    return path
