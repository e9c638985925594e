"""Image operations on whole NumPy batches of shape (N, C, H, W). Each keeps the type and leaves its input alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from ranvier.core.errors import ShapeError
from ranvier.core.graph import Array

Size = tuple[int, int]  # Height, width.
Fill = float | Sequence[float]  # One value, or one for each channel.


def as_size(size: Any) -> Size:
    """A side, or (height, width)."""
    sides = np.atleast_1d(size)
    if sides.shape not in ((1,), (2,)) or sides.dtype.kind not in "iu" or sides.min() < 1:
        raise ValueError(f"A size is a positive whole number of pixels or (height, width), but got {size!r}.")
    return int(sides[0]), int(sides[-1])


def as_type(values: Array, dtype: np.dtype[Any]) -> Array:
    """Computed values in an image's own type, rounded if that holds whole numbers."""
    return (np.rint(values) if values.dtype.kind == "f" != dtype.kind else values).astype(dtype, copy=False)


def by_channel(fill: Fill, images: Array) -> Array:
    values, channels = np.array(fill, images.dtype).reshape(-1), images.shape[1]
    if len(values) not in (1, channels):
        raise ShapeError(f"fill is one value or one for each of the {channels} channels, but got {fill!r}.")
    return values.repeat(channels // len(values))


def pad(images: Array, left: int, top: int, right: int, bottom: int, fill: Fill = 0, mode: Any = "constant") -> Array:
    if mode != "constant":
        return np.pad(images, [(0, 0), (0, 0), (top, bottom), (left, right)], mode)
    count, channels, height, width = images.shape
    values = by_channel(fill, images).reshape(-1, 1, 1)
    # np.pad takes longer to read its arguments than this takes to pad a batch.
    padded = np.full((count, channels, top + height + bottom, left + width + right), values)
    padded[:, :, top : top + height, left : left + width] = images
    return padded


def random_crop(
    images: Array, size: Size, rng: np.random.Generator, border: int = 0, fill: Fill = 0, flip: bool = False
) -> Array:
    """A window of `size` from a different place in each image and its `border` of `fill`. `flip` mirrors half."""
    from ranvier.vision.windows import copy_windows  # Loads Numba.

    count, channels, height, width = images.shape
    rows, columns = spare((height + 2 * border, width + 2 * border), size)
    tops, lefts = np.divmod(rng.integers((rows + 1) * (columns + 1), size=count), columns + 1)
    mirrored: Any = rng.random(count) < 0.5 if flip else np.zeros(count, bool)
    out, bits = np.empty((count, channels, *size), images.dtype), f"u{images.itemsize}"  # One kernel for each width.
    source, values = np.ascontiguousarray(images).view(bits), by_channel(fill, images).view(bits)
    copy_windows(source, tops - border, lefts - border, mirrored, values, out.view(bits))
    return out


def centre_crop(images: Array, size: Size) -> Array:
    top, left = (round(room / 2) for room in spare(images.shape[2:], size))
    return images[:, :, top : top + size[0], left : left + size[1]].copy()


def spare(frame: Sequence[int], size: Size) -> Size:
    """The rows and columns that a crop leaves out."""
    rows, columns = frame[0] - size[0], frame[1] - size[1]
    if rows < 0 or columns < 0:
        raise ShapeError(f"A crop of {size} does not fit in images of {tuple(frame)}. Pad or resize them first.")
    return rows, columns


def random_flip(images: Array, axis: int, probability: float, rng: np.random.Generator) -> Array:
    chosen = rng.random(len(images)) < probability
    result = images.copy()
    result[chosen] = np.flip(images[chosen], axis)
    return result


def resize(images: Array, size: Size, resample: Image.Resampling) -> Array:
    """Pillow's antialiased resize. It treats the axes in turn, so the whole batch can go through as one large image."""
    count, channels, height, width = images.shape
    if (height, width) == size:
        return images
    values = images if images.dtype == np.uint8 else images.astype(np.float32)
    tall = Image.fromarray(values.reshape(-1, width))
    values = np.asarray(tall.resize((size[1], tall.height), resample))
    wide = Image.fromarray(values.reshape(-1, height, size[1]).swapaxes(0, 1).reshape(height, -1))
    values = np.asarray(wide.resize((wide.width, size[0]), resample))
    return as_type(values.reshape(size[0], count, channels, size[1]).transpose(1, 2, 0, 3), images.dtype)


def rotations(degrees: Array) -> Array:
    """(N, 2, 2) matrices that turn (x, y) anticlockwise on the screen, where y points down."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, sin], [-sin, cos]]).transpose(2, 0, 1)


def warp(images: Array, matrices: Array, moves: Array | None = None, *, smooth: bool, fill: Fill = 0) -> Array:
    """Take the point (x, y) of each image, measured from its centre, to matrix @ (x, y) + move.

    `smooth` interpolates between four pixels instead of taking the nearest.
    """
    count, channels, height, width = images.shape
    centre = np.array([[width - 1], [height - 1]]) / 2
    inverse = np.linalg.inv(matrices)
    offset = centre + 1 - inverse @ (centre if moves is None else centre + moves[:, :, None])
    grid = np.ones((3, height * width), np.float32)
    grid[:2] = np.indices((height, width))[::-1].reshape(2, -1)
    # Where in the padded image each pixel of the result comes from, as (N, 1, H * W).
    sources = np.concatenate([inverse, offset], axis=2, dtype=np.float32)
    x, y = ((sources[:, axis] @ grid).clip(0, side + 1)[:, None] for axis, side in enumerate((width, height)))

    # All that lies outside is read from a border of `fill`, which is wider on the far sides for the second neighbour.
    padded = pad(images, 1, 1, 2, 2, fill)
    stride, flat = padded.shape[3], padded.reshape(-1)
    planes = np.arange(count * channels).reshape(count, channels, 1) * (padded.shape[2] * stride)
    column, row = (np.floor(x), np.floor(y)) if smooth else (np.rint(x), np.rint(y))
    places = planes + (row.astype(np.int32) * stride + column.astype(np.int32))
    if not smooth:
        return flat.take(places).reshape(images.shape)
    flat = flat.astype(np.promote_types(images.dtype, np.float32), copy=False)
    x -= column
    y -= row
    above, below = (_mix(flat[first:].take(places), flat[first + 1 :].take(places), x) for first in (0, stride))
    return as_type(_mix(above, below, y), images.dtype).reshape(images.shape)


def _mix(start: Array, end: Array, share: Array) -> Array:
    """start + share * (end - start), in the memory of `end`."""
    end -= start
    end *= share
    end += start
    return end
