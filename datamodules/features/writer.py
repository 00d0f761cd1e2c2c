"""Writing a feature store so that a killed run loses nothing and passes for nothing."""

import glob
import json
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import asdict
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from datamodules.cache import digest, replacing, require_room
from datamodules.errors import InputError
from datamodules.features.spec import Features, FeatureSpec
from datamodules.features.store import FORMAT, FORMAT_VERSION, FeatureStore
from datamodules.mapped import create_mappable

BYTES_BETWEEN_SAVES, IMAGES_BETWEEN_SAVES = 2**26, 256


class Planned(NamedTuple):
    """What is known of an image before its features are."""

    stamp: str
    regions: int


Produce = Callable[[list[str]], Iterable[tuple[str, Features | InputError]]]
"""Gives the features of these images, in any order, or why one has none."""


def fill_store(
    path: Path,
    spec: FeatureSpec,
    plan: Mapping[str, Planned],
    produce: Produce,
    finish: bool = True,
) -> dict[str, InputError]:
    """Add the planned images to the store, producing only what no earlier run has.

    Hold the store's lock. Returns the faults; if there are any, `path` is left as it was.
    """
    if path.exists():
        old = FeatureStore(path)
        kept = map(Planned, old.stamps, old.counts.tolist())
        plan = dict(zip(old.names, kept, strict=True)) | dict(plan)
    faults = {}
    with closing(StoreWriter(path, spec, plan)) as writer:
        for earlier in [path, *unfinished_stores(path)]:
            if earlier != writer.partial and earlier.exists():
                writer.copy_from(FeatureStore(earlier, unfinished=True))
        for name, features in produce(writer.pending()):
            if isinstance(features, InputError):
                faults[name] = features
            else:
                writer.write(name, features)
    if finish and not faults:
        writer.partial.replace(path)
        for leftover in unfinished_stores(path):
            other = FeatureStore(leftover, unfinished=True)
            # Another command's work stays, unless this store now has it all.
            if plan.keys() >= set(compress(other.names, other.written)):
                del other  # Windows cannot delete a mapped file.
                leftover.unlink()
    return faults


def unfinished_stores(path: Path) -> list[Path]:
    return sorted(path.parent.glob(f"{glob.escape(path.name)}.*.partial"))


class StoreWriter:
    """Fills a file of its final size, under another name.

    HDF5 only lays the file out. Plain writes fill it, so neither a kill nor a full disk can
    damage its structure.
    """

    def __init__(self, path: Path, spec: FeatureSpec, plan: Mapping[str, Planned]) -> None:
        self.spec, self.plan = spec, plan
        key = digest(asdict(spec), list(plan.items()))
        self.partial = path.with_name(f"{path.name}.{key}.partial")
        if not self.partial.exists():
            with replacing(self.partial) as temporary:
                _lay_out(temporary, spec, plan)
        store = FeatureStore(self.partial, unfinished=True)
        self._rows = {name: row for row, name in enumerate(plan)}
        self._starts, self._written = store.starts, store.written
        self._layout = {key: (a.offset, a.strides[0], a.dtype) for key, a in store.arrays.items()}
        self._file = self.partial.open("r+b")
        self._unsaved: list[int] = []
        self._unsaved_bytes = 0

    def pending(self) -> list[str]:
        """The images that are still to be written."""
        return [name for name, row in self._rows.items() if not self._written[row]]

    def copy_from(self, earlier: FeatureStore) -> None:
        """Take whichever pending images it has in their planned version."""
        if earlier.spec.matches(self.spec):
            done = np.flatnonzero(earlier.written)
            rows = {(earlier.names[row], earlier.stamps[row]): row for row in done}
            for name in self.pending():
                if (row := rows.get((name, self.plan[name].stamp))) is not None:
                    self.write(name, earlier.image(row))
            self.save()

    def write(self, name: str, features: Features) -> None:
        row = self._rows[name]
        self._put("regions", self._starts[row], features.regions)
        self._put("boxes", self._starts[row], features.boxes)
        self._put("grid", row, features.grid)
        self._put("grid_mean", row, features.grid_mean)
        self._unsaved.append(row)
        if self._unsaved_bytes > BYTES_BETWEEN_SAVES or len(self._unsaved) >= IMAGES_BETWEEN_SAVES:
            self.save()

    def _put(self, key: str, row: int, values: np.ndarray) -> None:
        offset, stride, kind = self._layout[key]
        self._file.seek(offset + int(row) * stride)
        self._unsaved_bytes += self._file.write(values.astype(kind, copy=False).tobytes())

    def save(self) -> None:
        """Mark rows as written only once their features are on the disk."""
        if rows := self._unsaved:
            self._unsaved, self._unsaved_bytes = [], 0
            self._file.flush()
            os.fsync(self._file.fileno())
            self._written[rows] = True
            self._put("written", min(rows), self._written[min(rows) : max(rows) + 1])
            self._file.flush()

    def close(self) -> None:
        with self._file:
            self.save()


def _lay_out(path: Path, spec: FeatureSpec, plan: Mapping[str, Planned]) -> None:
    stamps, counts = zip(*plan.values(), strict=True)
    images, regions = len(plan), max(sum(counts), 1)
    arrays = {
        "regions": ((regions, spec.region_size), np.float16),
        "boxes": ((regions, 4), np.float32),
        "grid": ((images, spec.grid_cells, spec.grid_size), np.float16),
        "grid_mean": ((images, spec.grid_size), np.float16),
    }
    needed = sum(np.prod(shape) * np.dtype(kind).itemsize for shape, kind in arrays.values())
    require_room(path.parent, needed, "the features")
    with create_mappable(path) as file:
        file.attrs.update(
            format=FORMAT, format_version=FORMAT_VERSION, spec=json.dumps(asdict(spec))
        )
        file.create_dataset("image_ids", data=list(plan), dtype=h5py.string_dtype())
        file.create_dataset("stamps", data=list(stamps), dtype=h5py.string_dtype())
        file["region_counts"] = np.asarray(counts, dtype=np.int64)
        file["written"] = np.zeros(images, dtype=bool)
        for key, (shape, kind) in arrays.items():
            file.create_dataset(key, shape, kind)[-1] = 0  # The first write reserves the block.
