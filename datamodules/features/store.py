"""Reading the HDF5 feature store. docs/formats.md describes its layout."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch

from datamodules.batches import Images
from datamodules.cache import stamp
from datamodules.devices import ResidentRuns, fits_on
from datamodules.errors import InputError, some_of
from datamodules.features.names import StoredNames
from datamodules.features.spec import Features, FeatureSpec
from datamodules.files import File
from datamodules.mapped import RunReader, mapped

FORMAT = "vqa-transfer-features"
FORMAT_VERSION = 2
_ARRAYS = ("regions", "boxes", "grid", "grid_mean", "written")


class FeatureStore:
    """A store on disk, of which only what a batch needs is read.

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
                self.arrays = {key: mapped(stream, file[key]) for key in _ARRAYS}
                self._reader: RunReader | ResidentRuns = RunReader(stream, self.arrays["regions"])
        except (OSError, KeyError) as error:
            raise InputError(
                f"{path} is not a readable feature store ({error}). Delete it, and run the command "
                "that made it again."
            ) from error
        if not (unfinished or self.written.all()):
            raise InputError(f"{path} is unfinished. Run the command that made it again.")
        self.regions, self.boxes, self.grid, self.grid_mean, _ = self.arrays.values()
        self.starts = np.cumsum(self.counts) - self.counts
        self._version = stamp(path)
        self.index = StoredNames(self.names, self.spec.is_imported)

    def _check_format(self, file: h5py.File) -> None:
        if file.attrs.get("format") != FORMAT:
            raise InputError(f"{self.path} is not a feature store. `cli.py extract` makes one.")
        if file.attrs["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a later release. Upgrade vqa-transfer.")

    def __getstate__(self) -> dict[str, Any]:
        """A spawned loader worker maps the file itself."""
        return {
            key: value
            for key, value in vars(self).items()
            if key not in (*_ARRAYS, "arrays", "_reader")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if stamp(state["path"]) != state["_version"]:
            raise InputError(f"{state['path']} was replaced during this run. Resume the run.")
        vars(self).update(vars(FeatureStore(state["path"])) | state)

    def rows_of(self, names: Sequence[str]) -> np.ndarray:
        if absent := self.index.absent(names):
            if len(rivals := self.index.fitting(absent[0])) > 1:
                raise InputError(
                    f"{self.path} has no single match for {absent[0]}, but {some_of(rivals)}. "
                    "Write its folder too or, if images have moved, make a new store."
                )
            raise InputError(
                f"{self.path} has no features, or no single match, for {some_of(absent)}. "
                "Add all of the dataset's images to it, under names that tell them apart."
            )
        return np.array(list(map(self.index.row_of, names)), dtype=np.int64)

    def holds(self, files: Mapping[str, File]) -> bool:
        """Whether it has features of all these images, as they are now."""
        stored = dict(zip(self.names, self.stamps, strict=True))
        return all(stored.get(name) == file.stamp for name, file in files.items())

    def stamps_of(self, names: Sequence[str]) -> list[str]:
        return [self.stamps[row] for row in self.rows_of(names)]

    def image(self, row: int) -> Features:
        span = slice(self.starts[row], self.starts[row] + self.counts[row])
        return Features(self.regions[span], self.boxes[span], self.grid[row])

    def keep_on(self, device: torch.device) -> None:
        """From now on, the regions that are read stay on the device, if they all fit there."""
        if isinstance(self._reader, RunReader) and fits_on(device, self.regions.nbytes):
            self._reader = ResidentRuns(self._reader, device)

    def read_ahead(self, rows: np.ndarray) -> None:
        """Have the system fetch these images from the disk while the present step runs."""
        self._reader.will_need(self.starts[rows := np.unique(rows)], self.counts[rows])

    def gather(self, rows: np.ndarray) -> Images:
        """The given images, padded to the largest region count among them."""
        counts = self.counts[rows, None]
        positions = np.arange(max(counts.max(), 1))
        present = positions < counts
        index = np.where(present, self.starts[rows, None] + positions, 0)
        regions = self._reader.padded(self.starts[rows], counts[:, 0], len(positions))
        return Images(
            regions=torch.as_tensor(regions),
            boxes=torch.from_numpy(np.asarray(self.boxes).take(index, axis=0)),
            present=torch.from_numpy(present),
            grid=torch.from_numpy(self.grid_means(rows)),
        )

    def grid_means(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.grid_mean).take(rows, axis=0)


class TwoStores(FeatureStore):
    """The regions of one store, with the grid of another."""

    def __init__(self, regions: Path, grid: Path) -> None:
        super().__init__(regions)
        self.second = FeatureStore(grid)
        other = self.second.spec
        self.spec = replace(self.spec, grid_size=other.grid_size, grid_weights=other.weights)
        self.second_rows = np.full(len(self.names), -1)

    def rows_of(self, names: Sequence[str]) -> np.ndarray:
        rows = super().rows_of(names)
        self.second_rows[rows] = self.second.rows_of(names)
        return rows

    def stamps_of(self, names: Sequence[str]) -> list[str]:
        return super().stamps_of(names) + self.second.stamps_of(names)

    def grid_means(self, rows: np.ndarray) -> np.ndarray:
        return self.second.grid_means(self.second_rows[rows])
