"""What made a set of features. Stores and checkpoints both carry this description."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datamodules.errors import InputError

DEFAULT_BACKBONE = "google/siglip2-base-patch16-224"
DEFAULT_WINDOWS = (1, 3, 5)
GRID_SIDE = 7
MAX_REGIONS = 1024


class Features(NamedTuple):
    """One image's."""

    regions: np.ndarray  # (regions, size)
    boxes: np.ndarray  # (regions, 4): x1, y1, x2, y2 as fractions of the image
    grid: np.ndarray  # (cells, size)

    @property
    def grid_mean(self) -> np.ndarray:
        return self.grid.mean(0, dtype=np.float32).astype(np.float16)


@dataclass(frozen=True)
class FeatureSpec:
    """`weights` is a digest of the models, so a renamed copy matches and a changed one not.

    Imported features have no windows, and the name that their user gave them as `weights`.
    """

    backbone: str
    weights: str
    windows: list[int]
    image_size: int
    region_size: int
    grid_size: int
    detector: str | None = None
    grid_weights: str | None = None  # Those of a second store, which gives the grid

    def __str__(self) -> str:
        made = f"weights {self.weights[:8]}, windows {self.windows}"
        parts = [f"imported, {self.region_size} a region" if self.is_imported else made]
        parts += [f"boxes from {self.detector}"] * bool(self.detector)
        parts += [f"the grid of {self.grid_weights}"] * bool(self.grid_weights)
        return f"{self.backbone} ({', '.join(parts)})"

    @property
    def is_imported(self) -> bool:
        return not self.windows

    @property
    def grid_cells(self) -> int:
        """Imported features keep only the grid's mean."""
        return 1 if self.is_imported else GRID_SIDE**2

    def matches(self, other: "FeatureSpec") -> bool:
        return replace(self, backbone=other.backbone, detector=other.detector) == other

    def require(self, found: "FeatureSpec", place: object, needed_by: object) -> None:
        """Refuse features that another backbone, or other settings, made."""
        if not self.matches(found):
            raise InputError(
                f"{place} has features from {found}, but {needed_by} needs {self}. "
                "Use the same backbone and windows for both."
            )


def locate_model(name: str) -> str:
    """A local path made absolute, so that it holds in any working folder; a hub name as it is."""
    path = Path(name).expanduser()
    return str(path.resolve()) if path.exists() else name
