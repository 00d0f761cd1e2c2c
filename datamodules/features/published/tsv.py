"""Rows of base64 arrays: bottom-up attention, LXMERT, and VinVL's three layouts."""

import binascii
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import orjson

from datamodules.errors import InputError
from datamodules.features.published.entry import MAX_ROW_BYTES, TOO_LARGE, Entry, from_regions
from datamodules.features.spec import Features
from datamodules.files import File

VINVL_BOX_NUMBERS = 6  # Each region's features end in x1, y1, x2, y2, width and height.


def entries(file: File) -> Iterator[Entry]:
    with file.open() as stream:
        for number, line in enumerate(iter(partial(stream.readline, MAX_ROW_BYTES), b""), 1):
            place = f"{file}, line {number}"
            if len(line) == MAX_ROW_BYTES:
                raise InputError(f"{place}: {TOO_LARGE}. Give a file with an image a line.")
            name = line[:1000].partition(b"\t")[0].decode("utf-8-sig", "replace").strip()
            is_header = number == 1 and name in ("image_id", "img_id")
            if not (is_header or line.isspace()):
                yield Entry(name, place, partial(parse_row, line))


def parse_row(line: bytes) -> Features:
    """The layout is told from the number of columns."""
    name, *cells = line.rstrip(b"\r\n").split(b"\t")
    if not name.strip():
        raise ValueError("it has no image id")
    if len(cells) == 9:  # LXMERT has the height first, and then four columns of classes.
        cells = [cells[1], cells[0], *cells[6:]]
    match cells:
        case [width, height, count, boxes, features]:
            regions, corners = _rows(features, int(count)), _numbers(boxes).reshape(-1, 4)
            return from_regions(regions, corners, (float(width), float(height)))
        case [count, features]:
            return _with_boxes_at_the_end(_rows(features, int(count)))
        case [text]:
            return _from_json(orjson.loads(text))
    raise ValueError(f"it has {len(cells) + 1} columns, where 2, 3, 6 or 10 are known")


def _from_json(content: Any) -> Features:
    if "features" in content:
        return _with_boxes_at_the_end(_rows(content["features"], int(content["num_boxes"])))
    objects = content["objects"] if isinstance(content, dict) else content
    if not objects:
        return from_regions(np.empty((0, 0)), None)
    boxes = np.array([one["rect"] for one in objects], np.float32).reshape(-1, 4)
    # This layout does not give the image's size, so the boxes' own extent stands for it.
    extent = boxes[:, 2:].max(0)
    return from_regions(np.stack([_numbers(one["feature"]) for one in objects]), boxes, extent)


def _with_boxes_at_the_end(rows: np.ndarray) -> Features:
    boxes = rows[:, -VINVL_BOX_NUMBERS:][:, :4].reshape(-1, 4)
    if not ((boxes > -0.5) & (boxes < 1.5)).all():
        raise ValueError("its regions do not end in their boxes, as fractions of the image")
    return from_regions(rows[:, :-VINVL_BOX_NUMBERS], boxes)


def _numbers(text: bytes | str) -> np.ndarray:
    return np.frombuffer(binascii.a2b_base64(text, strict_mode=True), "<f4")


def _rows(text: bytes | str, count: int) -> np.ndarray:
    numbers = _numbers(text)
    if count < 0 or (not len(numbers) or len(numbers) % count if count else len(numbers)):
        raise ValueError(f"{len(numbers):,} numbers do not make {count} regions")
    return numbers.reshape(count, len(numbers) // max(count, 1))
