"""A user's picture of one digit or garment, redrawn as MNIST or Fashion-MNIST has them: 28 x 28, light on black."""

import os

import numpy as np
from PIL import Image
from scipy import ndimage

from ranvier.core.graph import Array
from ranvier.data import DataError
from ranvier.vision.pictures import read_picture

SIDE = 28

_WORKING_SIDE = 640  # Larger pictures are reduced to this first.
_FAINTEST = 0.08  # The least difference from the background, of a range of 1, that is not taken for noise.
_INK = 0.35  # A stroke is what stands out by this share of the most that anything does.
_DIGIT_BOX = 20  # MNIST's digits fill a box of this side,
_STROKE = 2.4  # and this is about the width of their strokes.
_FINE = 4  # Strokes are thickened at this many times the final size.
_TOUCHING = np.ones((3, 3))  # Pixels that meet at a corner are of one stroke.


def read_digit(path: str | os.PathLike[str]) -> Array:
    """Bytes of shape (1, 28, 28), from a digit of any size, place and pen, dark on light or light on dark."""
    ink = _without_edges(_ink(_stretched(_grey(path), path)))
    ink = _cropped(ink, _strokes(ink))
    if _is_several(ink > _INK):
        raise DataError(f"{path} seems to hold more than one digit. Crop it to one.")
    digit = _fitted(_thickened(_fitted(ink, _FINE * _DIGIT_BOX)), _DIGIT_BOX)
    return _framed(digit, ndimage.center_of_mass(digit))


def read_garment(path: str | os.PathLike[str]) -> Array:
    """Bytes of shape (1, 28, 28), from a picture of one thing against a plain background."""
    grey = _grey(path)
    background = np.median([grey[0, 0], grey[0, -1], grey[-1, 0], grey[-1, -1]])
    shape = _stretched(abs(grey - background), path)
    garment = _fitted(_cropped(shape, shape > 0.1), SIDE)
    return _framed(garment, (np.array(garment.shape) - 1) / 2)


def _grey(path: str | os.PathLike[str]) -> Array:
    picture = read_picture(path, at_least=_WORKING_SIDE).convert("L")
    picture.thumbnail((_WORKING_SIDE, _WORKING_SIDE))
    return ndimage.gaussian_filter(np.asarray(picture, np.float32) / 255, max(picture.size) / _WORKING_SIDE)


def _stretched(image: Array, path: object) -> Array:
    """From 0 to 1."""
    if np.ptp(image) < _FAINTEST:
        raise DataError(f"{path} is blank: nothing in it stands out from the background.")
    return (image - image.min()) / np.ptp(image)


def _border(image: Array) -> Array:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def _ink(grey: Array) -> Array:
    """How far each pixel stands out from the paper around it, whose brightness may vary."""
    window, is_dark = max(grey.shape) // 3 + 1, grey < 0.65
    has_white_paper = not ndimage.maximum_filter(is_dark, window).all()
    is_chalk = not has_white_paper and is_dark.mean() + _border(is_dark).mean() > 1.4
    ink = grey if is_chalk else 1 - grey
    if (
        abs(grey - 0.5) > 0.4
    ).mean() < 0.8:  # Not just black and white, so take away all that is too broad for a stroke.
        ink = ndimage.white_tophat(np.pad(ink, window, "edge"), window)[window:-window, window:-window]
        ink = (ink - np.quantile(ink, 0.25)).clip(0)
    return ink


def _without_edges(ink: Array) -> Array:
    """Less what crosses the whole picture, such as the edge of the paper, unless that is the digit itself."""
    parts, _ = ndimage.label(ink > _INK * ink.max(), _TOUCHING)
    crossing = [n for n, box in enumerate(ndimage.find_objects(parts), 1) if np.equal(ink[box].shape, ink.shape).any()]
    rest = ink * ~ndimage.maximum_filter(np.isin(parts, crossing), 9)
    return rest if (rest > _INK * ink.max()).sum() > max(ink.shape) / 10 else ink


def _strokes(ink: Array) -> Array:
    """Where the digit is. Specks are left out, and so is what touches the border, if the digit is clear of it."""
    parts, _ = ndimage.label(ink > _INK * ink.max(), _TOUCHING)
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    inner = sizes.copy()
    inner[_border(parts)] = 0
    if inner.max() > 0.5 * sizes.max():
        sizes = inner
    return (sizes > 0.08 * sizes.max())[parts]


def _cropped(ink: Array, where: Array) -> Array:
    """The box around `where`, with nothing else in it but its soft edge."""
    (box,) = ndimage.find_objects(where.astype(np.uint8))
    kept = (ink * ndimage.binary_dilation(where))[box]
    return kept / kept.max()


def _is_several(strokes: Array) -> bool:
    """Whether tall marks stand side by side with a clear gap between them."""
    columns, _ = ndimage.label(strokes.any(0))
    heights = [strokes[:, span].any(1).mean() for (span,) in ndimage.find_objects(columns)]
    return sum(height > 0.7 for height in heights) > 1


def _thickened(ink: Array) -> Array:
    """A pen's line is far thinner than MNIST's, and would fade away as the digit shrinks."""
    outline = np.hypot(*np.gradient(np.pad(ink, 1))).sum()
    radius = round((_FINE * _STROKE - 2 * ink.sum() / outline) / 2)
    if radius < 1:
        return ink
    disc = np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius + 0.5
    return ndimage.grey_dilation(np.pad(ink, radius), footprint=disc)


def _fitted(image: Array, side: int) -> Array:
    """Resized so that its longer side is `side`."""
    height, width = (max(1, round(length * side / max(image.shape))) for length in image.shape)
    return np.asarray(Image.fromarray(image.astype(np.float32)).resize((width, height), Image.Resampling.BICUBIC)).clip(
        0
    )


def _framed(image: Array, centre: Array) -> Array:
    """On black, with `centre` as near to the middle as there is room for."""
    room = SIDE - np.array(image.shape)
    before = np.rint(SIDE / 2 - np.array(centre)).astype(int).clip(0, room)
    framed = np.pad(image / image.max(), list(zip(before, room - before)))
    return np.rint(255 * framed).astype(np.uint8)[None]
