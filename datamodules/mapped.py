"""HDF5 files whose arrays are mapped into memory instead of being read."""

from pathlib import Path
from typing import IO

import h5py
import numpy as np


def create_mappable(path: Path) -> h5py.File:
    """Aligned, because NumPy otherwise copies a whole mapped array to gather from it."""
    return h5py.File(path, "w", locking=False, alignment_threshold=1, alignment_interval=64)


def mapped(file: Path | IO[bytes], data: h5py.Dataset) -> np.ndarray:
    """A contiguous dataset of that file, read-only."""
    return np.memmap(file, data.dtype, "r", data.id.get_offset(), data.shape)
