"""The fixed HDF5 layout of bottom-up-attention-vqa, and the adaptive one of ban-vqa."""

from collections.abc import Iterator
from functools import partial

import h5py

from datamodules.errors import InputError
from datamodules.features.published.entry import MAX_ROW_BYTES, TOO_LARGE, Entry, from_regions
from datamodules.features.published.pickles import load_plain
from datamodules.features.spec import Features
from datamodules.files import File


def entries(file: File) -> Iterator[Entry]:
    index = file.path.with_name(f"{file.path.stem}_imgid2idx.pkl")
    if file.member or not index.is_file():
        raise InputError(f"{file} holds no image ids. Put {index.name} beside it, both unpacked.")
    try:
        with index.open("rb") as stream:
            rows = sorted((int(row), str(name)) for name, row in load_plain(stream).items())
    except (ValueError, TypeError, AttributeError, EOFError) as error:
        raise InputError(f"{index} is no dict of ids to rows: {error}. Replace it.") from error
    try:
        with file.open() as opened, h5py.File(opened) as content:
            arrays = content["image_features"], content["spatial_features"]
            spans = content.get("pos_boxes")
            for row, name in rows:
                yield Entry(name, f"{file}, row {row}", partial(_image, *arrays, spans, row))
    except (OSError, KeyError) as error:
        raise InputError(
            f"{file} is damaged, or is in neither known HDF5 layout ({error}). Replace it."
        ) from error


def _image(
    regions: h5py.Dataset, boxes: h5py.Dataset, spans: h5py.Dataset | None, row: int
) -> Features:
    start, end = (row, row + 1) if spans is None else map(int, spans[row])
    if not 0 <= start <= end <= len(regions):
        raise ValueError("it lies outside the features")
    if (end - start) * regions.nbytes // max(len(regions), 1) > MAX_ROW_BYTES:
        raise ValueError(TOO_LARGE)
    place = row if spans is None else slice(start, end)
    if (values := regions[place]).size and not values.any():
        raise ValueError("it was never written: every value is 0")
    return from_regions(values, boxes[place][:, :4])
