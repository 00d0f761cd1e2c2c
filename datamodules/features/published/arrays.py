"""A NumPy file an image: OpenVQA's and bottom-up-attention.pytorch's .npz, and MMF's .npy."""

import io
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any
from zipfile import ZipFile

import numpy as np

from datamodules.features.published.entry import (
    MAX_ROW_BYTES,
    TOO_LARGE,
    Entry,
    from_grid,
    from_regions,
)
from datamodules.features.published.pickles import load_plain
from datamodules.features.spec import Features
from datamodules.files import File


def entries(file: File, others: Mapping[str, File]) -> Iterator[Entry]:
    """The file's one entry, unless it only describes another file."""
    name = file.name[: -len(".npy")]
    if file.name.lower().endswith(".npz"):
        yield Entry(name, str(file), partial(_from_npz, file))
    elif not name.endswith("_info"):
        info = others.get(f"{str(file).removesuffix('.npy')}_info.npy")
        yield Entry(name, str(file), partial(_from_npy, file, info))


def _from_npz(file: File) -> Features:
    with ZipFile(content := _content(file)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_ROW_BYTES:
            raise ValueError(TOO_LARGE)
    content.seek(0)
    with np.load(content) as arrays:
        regions, boxes = _first(arrays, "x", "features"), _first(arrays, "bbox", "boxes")
        extent = arrays["image_w"], arrays["image_h"]
    return from_regions(regions if len(regions) == len(boxes) else regions.T, boxes, extent)


def _from_npy(file: File, info_file: File | None) -> Features:
    content = _load(file)
    info = content if isinstance(content, dict) else {}
    regions = np.asarray(_first(info, "image_feat", "feature", "features") if info else content)
    if regions.ndim == 4:
        return from_grid(regions)
    info = info | (_load(info_file) if info_file else {})
    kept = slice(int(info.get("num_boxes", len(regions))))  # The rest is padding.
    if not {"bbox", "image_width", "image_height"} <= info.keys():
        return from_regions(regions[kept], None)
    extent = info["image_width"], info["image_height"]
    return from_regions(regions[kept], np.asarray(info["bbox"])[kept], extent)


def _load(file: File) -> Any:
    stream = _content(file)
    if np.lib.format.read_magic(stream) == (1, 0):
        *_, kind = np.lib.format.read_array_header_1_0(stream)
        if kind.hasobject:
            return load_plain(stream)
    stream.seek(0)
    return np.lib.format.read_array(stream)


def _content(file: File) -> io.BytesIO:
    if file.size > MAX_ROW_BYTES:
        raise ValueError(TOO_LARGE)
    return io.BytesIO(file.read())


def _first(values: Mapping[str, Any], *keys: str) -> Any:
    return values[next((key for key in keys if key in values), keys[0])]
