"""Transforms that change colours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ranvier.core.errors import ShapeError
from ranvier.core.graph import Array
from ranvier.vision.pixels import as_size, as_type
from ranvier.vision.transforms.base import RandomTransform, Transform


@dataclass
class Grayscale(Transform):
    """The brightness, in one channel or three equal ones."""

    num_output_channels: int = 1

    def __post_init__(self) -> None:
        if self.num_output_channels not in (1, 3):
            raise ValueError(f"num_output_channels is 1 or 3, but got {self.num_output_channels!r}.")

    def apply(self, images: Array) -> Array:
        return as_type(_luma(images), images.dtype).repeat(self.num_output_channels, axis=1)


@dataclass
class RandomGrayscale(RandomTransform):
    """With chance p, grey in as many channels as before."""

    p: float = 0.1

    def vary(self, images: Array, rng: np.random.Generator) -> Array:
        result, chosen = images.copy(), rng.random(len(images)) < self.p
        result[chosen] = Grayscale().apply(images[chosen])
        return result


@dataclass
class ColorJitter(RandomTransform):
    """Four adjustments in a random order. Each is (low, high), or x for within x of no change."""

    brightness: float | Sequence[float] = 0
    contrast: float | Sequence[float] = 0
    saturation: float | Sequence[float] = 0
    hue: float | Sequence[float] = 0  # In turns of the colour wheel.

    def __post_init__(self) -> None:
        self._ranges()

    def vary(self, images: Array, rng: np.random.Generator) -> Array:
        white = 1 if images.dtype.kind == "f" else 255
        result = np.divide(images, white, dtype=np.promote_types(images.dtype, np.float32))
        ranges = self._ranges()
        for turn in rng.random((len(ranges), len(images))).argsort(axis=0):
            for number, (adjust, low, high) in enumerate(ranges):
                if len(chosen := np.flatnonzero(turn == number)):
                    amounts = rng.uniform(low, high, (len(chosen), 1, 1, 1)).astype(result.dtype)
                    result[chosen] = adjust(result[chosen], amounts).clip(0, 1)
        return as_type(result * white, images.dtype)

    def _ranges(self) -> Sequence[tuple[Callable[[Array, Array], Array], float, float]]:
        ranges = []
        for name, (adjust, neutral, least, most) in _ADJUSTMENTS.items():
            given: Any = getattr(self, name)
            low, high = (max(neutral - given, least), neutral + given) if np.ndim(given) == 0 else given
            if not least <= low <= high <= most:
                raise ValueError(f"{name} must give a range within {least} to {most}, but got {given!r}.")
            if not low == high == neutral:
                ranges.append((adjust, low, high))
        return ranges


@dataclass
class GaussianBlur(RandomTransform):
    """Blurred with a deviation of `sigma` pixels, or one from (low, high). `kernel_size` is (width, height)."""

    kernel_size: int | Sequence[int]
    sigma: float | Sequence[float] = (0.1, 2.0)

    def __post_init__(self) -> None:
        if not all(side % 2 for side in as_size(self.kernel_size)) or np.min(self.sigma) <= 0:
            raise ValueError(f"kernel_size must be odd and sigma above 0, but got {self.kernel_size} and {self.sigma}.")

    def vary(self, images: Array, rng: np.random.Generator) -> Array:
        sigmas = rng.uniform(np.min(self.sigma), np.max(self.sigma), (len(images), 1))
        result = images
        for side in as_size(self.kernel_size):  # Along the rows, and then along the rows of the transpose.
            weights = np.exp(-(((np.arange(side) - side // 2) / sigmas) ** 2) / 2)
            padded = np.pad(result, [(0, 0)] * 3 + [(side // 2, side // 2)], "reflect")
            windows = sliding_window_view(padded, side, axis=3)
            result = np.einsum("nchwk,nk->ncwh", windows, weights / weights.sum(axis=1, keepdims=True))
        return as_type(result, images.dtype)


def _luma(images: Array) -> Array:
    """Brightness by ITU-R BT.601, as (N, 1, H, W)."""
    if images.shape[1] <= 2:
        return images[:, :1]
    if images.shape[1] > 4:
        raise ShapeError(f"Colour transforms take grey or RGB images, but got {images.shape[1]} channels.")
    weights = np.array([0.299, 0.587, 0.114], np.promote_types(images.dtype, np.float32))
    return np.einsum("nchw,c->nhw", images[:, :3], weights)[:, None]


def _brighten(images: Array, factor: Array) -> Array:
    return factor * images


def _add_contrast(images: Array, factor: Array) -> Array:
    return factor * images + (1 - factor) * _luma(images).mean(axis=(2, 3), keepdims=True)


def _saturate(images: Array, factor: Array) -> Array:
    return factor * images + (1 - factor) * _luma(images)


def _turn_hue(images: Array, turns: Array) -> Array:
    if images.shape[1] == 1:
        return images
    red, green, blue = np.split(images, 3, axis=1)
    value = images.max(axis=1, keepdims=True)
    chroma = value - images.min(axis=1, keepdims=True)
    # Hue in sixths of a turn: red is at 0, green at 2 and blue at 4.
    hue = np.where(
        value == red, green - blue, np.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    )
    hue = hue / np.where(chroma == 0, 1, chroma) + 6 * turns
    place = hue + np.array([5, 3, 1], images.dtype).reshape(3, 1, 1)
    place -= 6 * np.floor(place / 6)
    return value - chroma * np.minimum(place, 4 - place).clip(0, 1)


# The function, the amount that changes nothing, and the least and greatest amounts.
_ADJUSTMENTS = {
    "brightness": (_brighten, 1, 0, np.inf),
    "contrast": (_add_contrast, 1, 0, np.inf),
    "saturation": (_saturate, 1, 0, np.inf),
    "hue": (_turn_hue, 0, -0.5, 0.5),
}
