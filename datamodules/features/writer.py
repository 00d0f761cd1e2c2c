"""Writing a feature store so that a killed run loses nothing and passes for nothing."""

import glob
import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import h5py
import numpy as np

from datamodules.cache import digest, replacing
from datamodules.errors import InputError
from datamodules.features.spec import GRID_SIDE, FeatureSpec
from datamodules.features.store import FORMAT, FORMAT_VERSION
from datamodules.mapped import create_mappable


def unfinished_stores(path: Path) -> list[Path]:
    return sorted(path.parent.glob(f"{glob.escape(path.name)}.*.partial"))


def grid_mean(grid: np.ndarray) -> np.ndarray:
    return grid.mean(0, dtype=np.float32).astype(np.float16)


class StoreWriter:
    """Fills a file of its final size under another name; `finish` gives it the real one.

    Args:
        path: The store to make. Hold its lock while writing.
        spec: What makes the features.
        stamps: Each image's name, in row order, and the state of its file.
        counts: Each image's number of regions.
    """

    def __init__(
        self, path: Path, spec: FeatureSpec, stamps: dict[str, str], counts: Sequence[int]
    ) -> None:
        self.path = path
        plan = digest(asdict(spec), list(stamps.items()), list(counts))
        self.partial = path.with_name(f"{path.name}.{plan}.partial")
        if not self.partial.exists():
            with replacing(self.partial) as temporary:
                _lay_out(temporary, spec, stamps, counts)
        self._file = h5py.File(self.partial, "r+", locking=False)
        self._data = dict(self._file.items())
        self._starts = np.concatenate([[0], np.cumsum(counts)])
        self._unsaved: list[int] = []

    def pending(self) -> list[int]:
        """The rows that are still to be written."""
        return np.flatnonzero(~self._data["written"][:]).tolist()

    def write(self, row: int, regions: np.ndarray, boxes: np.ndarray, grid: np.ndarray) -> None:
        span = slice(self._starts[row], self._starts[row + 1])
        self._data["regions"][span] = regions
        self._data["boxes"][span] = boxes
        self._data["grid"][row] = grid
        self._data["grid_mean"][row] = grid_mean(grid)
        self._unsaved.append(row)
        if len(self._unsaved) == 64:
            self.save()

    def save(self) -> None:
        """Mark rows as written only once their features are on the disk."""
        if self._unsaved:
            self._file.flush()
            os.fsync(self._file.id.get_vfd_handle())
            self._data["written"][sorted(self._unsaved)] = True
            self._file.flush()
            self._unsaved.clear()

    def close(self) -> None:
        self.save()
        self._file.close()

    def finish(self) -> None:
        self.close()
        self.partial.replace(self.path)
        for leftover in unfinished_stores(self.path):
            leftover.unlink()


def _lay_out(path: Path, spec: FeatureSpec, stamps: dict[str, str], counts: Sequence[int]) -> None:
    images, regions = len(stamps), max(sum(counts), 1)
    arrays = {
        "regions": ((regions, spec.region_size), np.float16),
        "boxes": ((regions, 4), np.float32),
        "grid": ((images, GRID_SIDE**2, spec.grid_size), np.float16),
        "grid_mean": ((images, spec.grid_size), np.float16),
    }
    needed = sum(np.prod(shape) * np.dtype(kind).itemsize for shape, kind in arrays.values())
    if needed > (free := shutil.disk_usage(path.parent).free):
        raise InputError(
            f"The features need {needed / 1e9:.1f} GB, but {path.parent} has {free / 1e9:.1f} GB "
            "free. Make room, or choose a folder on another disk."
        )
    with create_mappable(path) as file:
        file.attrs.update(
            format=FORMAT, format_version=FORMAT_VERSION, spec=json.dumps(asdict(spec))
        )
        file.create_dataset("image_ids", data=list(stamps), dtype=h5py.string_dtype())
        file.create_dataset("stamps", data=list(stamps.values()), dtype=h5py.string_dtype())
        file["region_counts"] = np.asarray(counts, dtype=np.int64)
        file["written"] = np.zeros(images, dtype=bool)
        for key, (shape, kind) in arrays.items():
            # The first write reserves the whole block, so later ones touch no HDF5 metadata.
            file.create_dataset(key, shape, kind)[-1] = 0
