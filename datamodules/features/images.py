"""Decoding a photograph into the square of pixels that a backbone takes."""

import threading
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError

from datamodules.errors import InputError
from datamodules.files import File

SUFFIXES = tuple(".jpg .jpeg .jfif .png .webp .bmp .gif .tif .tiff .avif .jp2 .ppm .pgm".split())
# Not all that Pillow knows: it would hand an EPS file, which is a program, to Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "JPEG2000", "PPM")
LARGE_PIXELS = 2**23
# A pool of threads, each with a large image, would fill the memory.
_ONE_AT_A_TIME = threading.Lock()
_DAMAGE = (OSError, SyntaxError, ValueError, Image.DecompressionBombError, BadZipFile, zlib.error)


def read_pixels(file: File, size: int, resample: int) -> np.ndarray:
    """The upright image as (size, size, 3) bytes: stretched, so that no edge is cropped away."""
    with _upright(file, 2 * size) as picture:
        return np.asarray(picture.resize((size, size), resample))


def read_picture(file: File, size: int) -> Image.Image:
    """The upright image, to show: within size x size, and without its metadata."""
    with _upright(file, size) as picture:
        picture.thumbnail((size, size))
    picture.info.clear()
    return picture


@contextmanager
def _upright(file: File, least_size: int) -> Iterator[Image.Image]:
    try:
        with file.open() as stream, Image.open(stream, formats=_FORMATS) as image:
            # A JPEG can decode at a fraction of its size, several times faster.
            image.draft("RGB", (least_size, least_size))
            with _ONE_AT_A_TIME if image.width * image.height > LARGE_PIXELS else nullcontext():
                yield _to_rgb(ImageOps.exif_transpose(image))
    except UnidentifiedImageError as error:
        raise InputError(f"{file} is not an image in a known format") from error
    except _DAMAGE as error:
        raise InputError(f"{file} cannot be read as an image ({error})") from error


def normalised(images: Sequence[np.ndarray], processor: Any, device: torch.device) -> torch.Tensor:
    """(images, 3, size, size), with the mean and spread that the processor's model expects."""
    pixels = torch.from_numpy(np.stack(images)).to(device) / 255
    mean, spread = pixels.new_tensor(processor.image_mean), pixels.new_tensor(processor.image_std)
    return ((pixels - mean) / spread).permute(0, 3, 1, 2)


def _as_bytes(values: np.ndarray) -> np.ndarray:
    """Pillow would clip to 255. A 32-bit file does not say what white is; its values must.

    >>> [_as_bytes(np.array([v], t))[0].item() for v, t in ((200, "u2"), (200, "i4"), (0.5, "f4"))]
    [0, 200, 128]
    """
    usual = [2**16] if values.itemsize == 2 else [1] * (values.dtype.kind == "f") + [2**8, 2**16]
    white = next((limit for limit in usual if values.max() <= limit), values.max())
    return (values * np.float32(256 / white)).clip(0, 255).astype(np.uint8)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode[0] in "IF":
        image = Image.fromarray(_as_bytes(np.nan_to_num(np.asarray(image), posinf=0, neginf=0)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
