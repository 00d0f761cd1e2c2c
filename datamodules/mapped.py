"""HDF5 files whose arrays are mapped into memory instead of being read."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import h5py
import numpy as np


@contextmanager
def create_mappable(path: Path) -> Iterator[h5py.File]:
    """Aligned, because NumPy otherwise copies a whole mapped array to gather from it."""
    # Through a Python file, a full disk raises OSError; HDF5's own driver can crash on one.
    with (
        path.open("w+b") as stream,
        h5py.File(stream, "w", alignment_threshold=1, alignment_interval=64) as file,
    ):
        yield file


def mapped(file: Path | IO[bytes], data: h5py.Dataset) -> np.memmap:
    """A contiguous dataset of that file, read-only."""
    return np.memmap(file, data.dtype, "r", data.id.get_offset(), data.shape)


def will_need(array: np.memmap, starts: np.ndarray, ends: np.ndarray) -> None:
    """Tell the system that these runs of rows will soon be read. Windows takes no such advice."""
    if hasattr(mmap, "MADV_WILLNEED") and isinstance(memory := array.base, mmap.mmap):
        lead = array.offset % mmap.ALLOCATIONGRANULARITY
        first, last = (lead + array.strides[0] * rows for rows in (starts, ends))
        first -= first % mmap.PAGESIZE
        for start, length in zip(first.tolist(), (last - first).tolist(), strict=True):
            if start < len(memory):
                memory.madvise(mmap.MADV_WILLNEED, start, length)
