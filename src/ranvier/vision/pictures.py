"""Between image files, Pillow's images (called pictures here) and (C, H, W) arrays."""

import os

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from ranvier.core.errors import ShapeError
from ranvier.core.graph import Array
from ranvier.data import DataError

Picture = Image.Image

MOST_PIXELS = 150_000_000

_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I", "I;16", "F")
_WHITE = {"I": 65535, "F": 1.0}  # In 16-bit and floating-point grey.


def to_array(picture: Picture) -> Array:
    if picture.mode == "1":
        picture = picture.convert("L")
    if picture.mode not in _PLAIN_MODES:
        raise ValueError(f'Transforms cannot read the pixels of an image of mode {picture.mode}. Use .convert("RGB").')
    return np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1)


def to_picture(image: Array) -> Picture:
    if image.ndim != 3 or not 1 <= len(image) <= 4:
        raise ShapeError(f"An image has shape (C, H, W) with 1 to 4 channels, but got {image.shape}.")
    return Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0))


def read_picture(path: str | os.PathLike[str], *, at_least: int | None = None) -> Picture:
    """An image file as a viewer shows it: upright, in 8-bit RGB, and white where it is transparent.

    With `at_least` a JPEG is decoded faster, at as little as an eighth of its size, but with no side shorter than that.
    """
    try:
        with Image.open(path) as picture:
            if picture.width * picture.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            if at_least:
                picture.draft(None, (at_least, at_least))
            ImageOps.exif_transpose(picture, in_place=True)
            return _as_rgb(picture)
    except Image.DecompressionBombError:
        raise DataError(f"Cannot read {path}: it has more than {MOST_PIXELS:,} pixels. Make it smaller.") from None
    except Exception as error:  # On damaged input, Pillow's decoders raise errors of many kinds.
        reason = "it is not an image" if isinstance(error, UnidentifiedImageError) else getattr(error, "strerror", None)
        raise DataError(f"Cannot read {path}: {reason or error}") from error


def _as_rgb(picture: Picture) -> Picture:
    if white := _WHITE.get(picture.mode[0]):  # Pillow's own conversion takes 255 for white, whatever the depth.
        picture = Image.fromarray(np.rint(255 * (np.asarray(picture) / white).clip(0, 1)).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")
