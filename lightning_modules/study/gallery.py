"""A run's predictions with their images, as one HTML file that needs nothing else."""

import base64
import io
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import jinja2

from datamodules.draws import shuffled
from datamodules.errors import InputError
from datamodules.features.images import read_picture
from datamodules.files import File
from datamodules.readers.dataset import ImageSource

IMAGES, THUMBNAIL_SIZE = 500, 256
RIGHT_FROM = 0.5


def gallery(title: str, predictions: Sequence[dict[str, Any]], source: ImageSource) -> str:
    """A large split is shown by a seeded sample of its images."""
    by_image = defaultdict(list)
    for line in predictions:
        by_image[line["image"]].append(line | {"is_right": line["score"] >= RIGHT_FROM})
    names = sorted(shuffled(by_image, "gallery")[:IMAGES])
    files = source.find_images(names)
    with ThreadPoolExecutor() as pool:
        thumbnails = dict(zip(files, pool.map(_thumbnail, files.values()), strict=True))
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    return pages.get_template("gallery.html").render(
        title=title,
        cards=[(name, thumbnails.get(name), by_image[name]) for name in names],
        lines=[line for name in names for line in by_image[name]],
        questions=len(predictions),
    )


@cache
def _thumbnail(file: File) -> str | None:
    try:
        picture = read_picture(file, THUMBNAIL_SIZE)
    except InputError:
        return None
    picture.save(content := io.BytesIO(), "JPEG", quality=75)
    return base64.b64encode(content.getvalue()).decode()
