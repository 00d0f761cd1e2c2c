"""Reading the HDF5 feature store. docs/formats.md describes its layout."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch

from datamodules.batches import Images
from datamodules.cache import stamp
from datamodules.errors import InputError, some_of
from datamodules.features.spec import FeatureSpec
from datamodules.files import File
from datamodules.mapped import mapped

FORMAT = "vqa-transfer-features"
FORMAT_VERSION = 1


class FeatureStore:
    """A store mapped into memory: the system pages in only what a batch touches.

    Args:
        path: The HDF5 file.
        unfinished: Also open a store whose extraction stopped, to reuse its written images.
    """

    def __init__(self, path: Path, unfinished: bool = False) -> None:
        self.path = path
        if not path.is_file():
            raise InputError(f"There is no feature store at {path}. `cli.py extract` makes one.")
        try:
            with path.open("rb") as stream, h5py.File(stream) as file:
                self._check_format(file)
                self.spec = FeatureSpec(**json.loads(file.attrs["spec"]))
                self.names: list[str] = file["image_ids"].asstr()[:].tolist()
                self.stamps: list[str] = file["stamps"].asstr()[:].tolist()
                self.counts: np.ndarray = file["region_counts"][:]
                self.written: np.ndarray = file["written"][:]
                self.regions, self.boxes, self.grid, self.grid_mean = (
                    mapped(stream, file[key]) for key in ("regions", "boxes", "grid", "grid_mean")
                )
        except (OSError, KeyError) as error:
            raise InputError(
                f"{path} is not a readable feature store ({error}). Run `cli.py extract` anew."
            ) from error
        if not (unfinished or self.written.all()):
            raise InputError(f"{path} is unfinished. Run the same `cli.py extract` again.")
        self.starts = np.cumsum(self.counts) - self.counts
        self._version = stamp(path)

    def _check_format(self, file: h5py.File) -> None:
        if file.attrs.get("format") != FORMAT:
            raise InputError(f"{self.path} is not a feature store. `cli.py extract` makes one.")
        if file.attrs["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a later release. Upgrade vqa-transfer.")

    def __getstate__(self) -> tuple[Path, str]:
        return self.path, self._version  # A spawned loader worker maps the file itself.

    def __setstate__(self, state: tuple[Path, str]) -> None:
        path, version = state
        if stamp(path) != version:
            raise InputError(f"{path} was replaced during this run. Resume the run.")
        vars(self).update(vars(FeatureStore(path)))

    def rows_of(self, names: Sequence[str]) -> np.ndarray:
        """Each image's row. A name may have more or fewer leading folders than the stored one."""
        exact = {name: row for row, name in enumerate(self.names)}
        by_file = defaultdict(list)
        for stored in self.names:
            by_file[stored.rpartition("/")[2]].append(stored)

        def row_of(name: str) -> int:
            if name in exact:
                return exact[name]
            candidates = by_file[name.rpartition("/")[2]]
            fitting = [c for c in candidates if name.endswith(f"/{c}") or c.endswith(f"/{name}")]
            return exact[fitting[0]] if len(fitting) == 1 else -1

        rows = np.array([row_of(name) for name in names], dtype=np.int64)
        taken_twice = np.bincount(rows + 1)[rows + 1] > 1
        absent = [
            name
            for name, row, shared in zip(names, rows, taken_twice, strict=True)
            if row < 0 or (shared and name not in exact)
        ]
        if absent:
            raise InputError(
                f"{self.path} has no features, or no single match, for {some_of(absent)}. "
                "Run `cli.py extract` on the folder that holds all of the dataset's images."
            )
        return rows

    def holds(self, files: Mapping[str, File]) -> bool:
        """Whether it has features of all these images, as they are now."""
        stored = dict(zip(self.names, self.stamps, strict=True))
        return all(stored.get(name) == file.stamp for name, file in files.items())

    def stamps_of(self, names: Sequence[str]) -> list[str]:
        return [self.stamps[row] for row in self.rows_of(names)]

    def image(self, row: int) -> dict[str, Any]:
        """One image's arrays, as `StoreWriter.write` takes them."""
        span = slice(self.starts[row], self.starts[row] + self.counts[row])
        return {"regions": self.regions[span], "boxes": self.boxes[span], "grid": self.grid[row]}

    def gather(self, rows: np.ndarray) -> Images:
        """The given images, padded to the largest region count among them."""
        counts = self.counts[rows, None]
        positions = np.arange(max(counts.max(), 1))
        present = positions < counts
        index = np.where(present, self.starts[rows, None] + positions, 0)
        regions, boxes = (np.asarray(a).take(index, axis=0) for a in (self.regions, self.boxes))
        regions[~present] = 0
        return Images(
            regions=torch.from_numpy(regions),
            boxes=torch.from_numpy(boxes),
            present=torch.from_numpy(present),
            grid=torch.from_numpy(np.asarray(self.grid_mean).take(rows, axis=0)),
        )
