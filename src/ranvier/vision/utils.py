"""Showing a batch of images as one."""

import os
from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from ranvier.core.errors import ShapeError
from ranvier.core.graph import Array
from ranvier.core.ops import creation
from ranvier.core.tensor import Tensor
from ranvier.io.atomic import replacing
from ranvier.vision.pictures import to_picture


def make_grid(
    tensor: Tensor | Sequence[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """(N, C, H, W) images as one (C, H, W) image, `nrow` to a row. Grey becomes three channels.

    `normalize` stretches `value_range`, or else the range of the values, to between 0 and 1.
    """
    images = np.asarray(tensor)
    if not 2 <= images.ndim <= 4 or images.size == 0:
        raise ShapeError(f"make_grid takes images of shape (N, C, H, W), but got {images.shape}.")
    images = images.reshape((1,) * (4 - images.ndim) + images.shape)
    if images.shape[1] == 1:
        images = images.repeat(3, axis=1)
    if normalize:
        images = _stretched(images, value_range, scale_each)
    count, channels, height, width = images.shape
    if count == 1:
        return creation.tensor(images[0])
    columns, down, across = min(nrow, count), height + padding, width + padding
    grid = np.full(
        (channels, -(-count // columns) * down + padding, columns * across + padding), pad_value, images.dtype
    )
    for place, image in enumerate(images):
        top, left = place // columns * down + padding, place % columns * across + padding
        grid[:, top : top + height, left : left + width] = image
    return creation.tensor(grid)


def save_image(
    tensor: Tensor | Sequence[Tensor], fp: str | os.PathLike[str] | IO[bytes], format: str | None = None, **kwargs: Any
) -> None:
    """Write `make_grid(tensor, **kwargs)` as an image file, in which 0 is black and 1 is white."""
    grid = make_grid(tensor, **kwargs).numpy()
    picture = to_picture(grid if grid.dtype == np.uint8 else (grid * 255 + 0.5).clip(0, 255).astype(np.uint8))
    if isinstance(fp, str | os.PathLike):
        with replacing(fp) as temporary:
            picture.save(temporary, format)
    else:
        picture.save(fp, format)


def _stretched(images: Array, value_range: tuple[float, float] | None, scale_each: bool) -> Array:
    images = images if images.dtype.kind == "f" else images.astype(np.float32)
    axes = (1, 2, 3) if scale_each else None
    low, high = value_range or (images.min(axes, keepdims=True), images.max(axes, keepdims=True))
    return ((images.clip(low, high) - low) / np.maximum(high - low, 1e-5)).astype(images.dtype)
