"""One image's features in another project's file, and the checks that every layout shares."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from datamodules.features.spec import MAX_REGIONS, Features

MAX_ROW_BYTES = 2**26
TOO_LARGE = f"it is past the limit of {MAX_ROW_BYTES // 2**20} MB for one image"


class Entry(NamedTuple):
    """`load` raises ValueError, or what its library does, where the features are damaged."""

    name: str
    place: str
    load: Callable[[], Features]


def from_regions(regions: np.ndarray, boxes: np.ndarray | None, extent: Any = (1, 1)) -> Features:
    """The regions' mean stands for the grid. Without boxes, each covers the whole image.

    Args:
        regions: (n, size).
        boxes: (n, 4) corners, in the unit of `extent`.
        extent: The image's width and height.
    """
    if regions.ndim != 2 or regions.dtype.kind != "f":
        raise ValueError(f"the features are {regions.dtype} of shape {regions.shape}")
    if len(regions) > MAX_REGIONS:
        raise ValueError(f"{len(regions):,} regions are past the limit of {MAX_REGIONS:,}")
    corners = np.tile(np.asarray(extent, np.float32).reshape(2), 2)
    if not (corners > 0).all():
        raise ValueError(f"the image's size is {extent}")
    boxes = np.tile([0, 0, 1, 1], (len(regions), 1)) if boxes is None else boxes / corners
    if boxes.shape != (len(regions), 4):
        raise ValueError(f"{len(regions)} regions have boxes of shape {boxes.shape}")
    _require_finite(regions)
    _require_finite(boxes)
    mean = regions.sum(0, keepdims=True, dtype=np.float32) / max(len(regions), 1)
    return Features(regions, boxes.clip(0, 1), mean)


def from_grid(cells: np.ndarray) -> Features:
    """(..., size) cells, as an image without regions."""
    grid = from_regions(cells.reshape(-1, cells.shape[-1]), None).grid
    return Features(grid[:0], np.empty((0, 4)), grid)


def _require_finite(values: np.ndarray) -> None:
    limit = np.finfo(np.float16).max
    if not (values.min(initial=0) >= -limit and values.max(initial=0) <= limit):
        raise ValueError("a value is not a number, or too large for half precision")
