"""HDF5 files whose arrays are mapped into memory instead of being read."""

import os
import weakref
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


class RunReader:
    """Reads runs of a mapped array's rows with system calls. For a part of the file that the
    process has not touched yet, that takes an eighth of the time of the page faults."""

    def __init__(self, file: IO[bytes], array: np.memmap) -> None:
        self.array, self.descriptor = array, os.dup(file.fileno())
        weakref.finalize(self, os.close, self.descriptor)

    def _spans(self, starts: np.ndarray, counts: np.ndarray) -> Iterator[tuple[int, int]]:
        row = self.array.strides[0]
        return zip(
            (self.array.offset + row * starts).tolist(), (row * counts).tolist(), strict=True
        )

    def will_need(self, starts: np.ndarray, counts: np.ndarray) -> None:
        """Have the system start to fetch them from the disk, if it takes such advice."""
        if hasattr(os, "posix_fadvise"):
            for offset, size in self._spans(starts[counts > 0], counts[counts > 0]):
                os.posix_fadvise(self.descriptor, offset, size, os.POSIX_FADV_WILLNEED)

    def padded(self, starts: np.ndarray, counts: np.ndarray, width: int) -> np.ndarray:
        """(runs, width, ...), with zeros after each run's end."""
        result = np.empty((len(starts), width, *self.array.shape[1:]), self.array.dtype)
        spans = zip(result, self._spans(starts, counts), starts, counts, strict=True)
        for run, (offset, size), start, count in spans:
            # Windows has no such call, and a read may stop short.
            if (
                not hasattr(os, "preadv")
                or os.preadv(self.descriptor, [run[:count]], offset) < size
            ):
                run[:count] = self.array[start : start + count]
            run[count:] = 0
        return result
