"""Decoding a photograph into the square of pixels that a backbone takes."""

import zlib
from zipfile import BadZipFile

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from datamodules.errors import InputError
from datamodules.files import File

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff")
_DAMAGE = (OSError, SyntaxError, ValueError, Image.DecompressionBombError, BadZipFile, zlib.error)


def read_pixels(file: File, size: int, resample: int) -> np.ndarray:
    """The upright image as (size, size, 3) bytes: stretched, so that no edge is cropped away."""
    try:
        with file.open() as stream, Image.open(stream) as image:
            # A JPEG can decode at a fraction of its size, several times faster.
            image.draft("RGB", (2 * size, 2 * size))
            upright = ImageOps.exif_transpose(image)
            return np.asarray(_to_rgb(upright).resize((size, size), resample))
    except UnidentifiedImageError as error:
        raise InputError(f"{file} is not an image in a known format") from error
    except _DAMAGE as error:
        raise InputError(f"{file} cannot be read as an image ({error})") from error


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # Pillow clips 16-bit values to 255, which would leave a white square.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
