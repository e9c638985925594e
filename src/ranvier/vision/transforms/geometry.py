"""Transforms that move pixels."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Enum
from typing import Any

import numpy as np
from PIL import Image

from ranvier.core.graph import Array, Shape
from ranvier.core.random import default_generator
from ranvier.vision import pixels
from ranvier.vision.pictures import Picture
from ranvier.vision.pixels import Fill, Size, as_size
from ranvier.vision.transforms.base import RandomTransform, Transform

Sizes = int | Sequence[int]
Range = float | Sequence[float]  # (low, high), or x for (-x, x).


class InterpolationMode(Enum):
    NEAREST = "nearest"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


@dataclass
class Resize(Transform):
    """To (height, width) or, given one number, so that the shorter side has that length."""

    size: Sizes
    interpolation: InterpolationMode | int = InterpolationMode.BILINEAR
    max_size: int | None = None
    antialias: bool = True

    def __post_init__(self) -> None:
        _require_antialias(self.antialias)
        if isinstance(self.interpolation, int) and self.interpolation > max(Image.Resampling):
            raise ValueError(f"The size is one argument. Write Resize(({self.size}, {self.interpolation})).")
        if self.max_size is not None and np.size(self.size) != 1:
            raise ValueError(f"max_size goes with a size that is one number, but size is {self.size}.")

    def apply(self, images: Array) -> Array:
        return pixels.resize(images, self._size_for(*images.shape[2:]), _filter(self.interpolation))

    def __call__(self, image: Any) -> Any:
        if isinstance(image, Picture):  # Copying a large photograph into an array would take longer than resizing it.
            return image.resize(self._size_for(image.height, image.width)[::-1], _filter(self.interpolation))
        return super().__call__(image)

    def _size_for(self, height: int, width: int) -> Size:
        if np.size(self.size) == 2:
            return as_size(self.size)
        short = as_size(self.size)[0]
        long = short * max(height, width) // min(height, width)
        if self.max_size is not None and long > self.max_size:
            short, long = self.max_size * short // long, self.max_size
        return (long, short) if width <= height else (short, long)


@dataclass
class Pad(Transform):
    """A border: one width, (sides, top and bottom), or (left, top, right, bottom)."""

    padding: Sizes
    fill: Fill = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        if np.size(self.padding) not in (1, 2, 4) or np.min(self.padding) < 0:
            raise ValueError(f"padding is 1, 2 or 4 widths, none of them negative, but got {self.padding!r}.")
        if self.padding_mode not in ("constant", "edge", "reflect", "symmetric"):
            raise ValueError(f"padding_mode is constant, edge, reflect or symmetric, but got {self.padding_mode!r}.")

    def apply(self, images: Array) -> Array:
        left, top, right, bottom = np.resize(self.padding, 4).tolist()
        return pixels.pad(images, left, top, right, bottom, self.fill, self.padding_mode)


@dataclass
class Crop(Transform):
    """A window at a given place, with zeros where it leaves the image."""

    top: int
    left: int
    height: int
    width: int

    def apply(self, images: Array) -> Array:
        above, before = max(-self.top, 0), max(-self.left, 0)
        height, width = as_size((self.height, self.width))
        below, after = max(self.top + height - images.shape[2], 0), max(self.left + width - images.shape[3], 0)
        padded = pixels.pad(images, before, above, after, below)
        return padded[:, :, self.top + above :, self.left + before :][:, :, :height, :width]


@dataclass
class Flip(Transform):
    """Mirrored along an axis."""

    axis: int

    def apply(self, images: Array) -> Array:
        return np.flip(images, self.axis).copy()


@dataclass
class CenterCrop(Transform):
    """The middle of the image, with a border of zeros if the image is too small."""

    size: Sizes

    def apply(self, images: Array) -> Array:
        rows, columns = _shortfall(images, self.size)
        if rows or columns:
            images = pixels.pad(images, columns // 2, rows // 2, (columns + 1) // 2, (rows + 1) // 2)
        return pixels.centre_crop(images, as_size(self.size))


@dataclass
class RandomCrop(RandomTransform):
    """A window from anywhere in the image, after `padding` as in `Pad`."""

    size: Sizes
    padding: Sizes | None = None
    pad_if_needed: bool = False
    fill: Fill = 0
    padding_mode: str = "constant"

    @staticmethod
    def get_params(img: Any, output_size: Sizes) -> tuple[int, int, int, int]:
        """A random window as (top, left, height, width), for `functional.crop`."""
        frame = img.size[::-1] if isinstance(img, Picture) else img.shape[-2:]
        size = as_size(output_size)
        top, left = default_generator.numpy().integers(np.add(pixels.spare(frame, size), 1)).tolist()
        return top, left, *size

    def vary(self, images: Array, rng: np.random.Generator) -> Array:
        if self.padding is not None:
            images = Pad(self.padding, self.fill, self.padding_mode).apply(images)
        if self.pad_if_needed:
            images = Pad(_shortfall(images, self.size)[::-1], self.fill, self.padding_mode).apply(images)
        return pixels.random_crop(images, as_size(self.size), rng)


@dataclass
class RandomResizedCrop(RandomTransform):
    """A window with a share `scale` of the area and a width over height of `ratio`, resized. Szegedy et al., 2015."""

    size: Sizes
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: InterpolationMode | int = InterpolationMode.BILINEAR
    antialias: bool = True

    def __post_init__(self) -> None:
        _require_antialias(self.antialias)

    def vary(self, images: Array, rng: np.random.Generator) -> Array:
        count, _, height, width = images.shape
        # Failing all else, the largest central window with an allowed shape.
        ratio = min(max(width / height, self.ratio[0]), self.ratio[1])
        largest = min(height, round(width / ratio)), min(width, round(height * ratio))
        size, resample = as_size(self.size), _filter(self.interpolation)
        resized = []
        for image, window in zip(images[:, None], _windows(count, (height, width), self.scale, self.ratio, rng)):
            part = image[..., window[0], window[1]] if window else pixels.centre_crop(image, largest)
            resized.append(pixels.resize(part, size, resample))
        return np.concatenate(resized)


@dataclass
class RandomErasing(RandomTransform):
    """With chance p, a rectangle is set to `value`, or to noise if that is "random". Zhong et al., 2017."""

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)  # Height over width.
    value: Fill | str = 0
    inplace: bool = False

    def vary(self, images: Array, rng: np.random.Generator) -> Array:
        result, chosen = images.copy(), np.flatnonzero(rng.random(len(images)) < self.p)
        ratio = [1 / bound for bound in reversed(self.ratio)]
        for place, window in zip(chosen, _windows(len(chosen), images.shape[2:], self.scale, ratio, rng)):
            if window:
                part = result[place, :, window[0], window[1]]
                part[:] = rng.normal(size=part.shape) if self.value == "random" else np.reshape(self.value, (-1, 1, 1))
        return result


@dataclass
class RandomHorizontalFlip(RandomTransform):
    """With chance p, mirrored from left to right."""

    p: float = 0.5

    def vary(self, images: Array, rng: np.random.Generator) -> Array:
        return pixels.random_flip(images, -1, self.p, rng)


@dataclass
class RandomVerticalFlip(RandomTransform):
    """With chance p, mirrored from top to bottom."""

    p: float = 0.5

    def vary(self, images: Array, rng: np.random.Generator) -> Array:
        return pixels.random_flip(images, -2, self.p, rng)


@dataclass
class RandomRotation(RandomTransform):
    """Turned anticlockwise about the centre."""

    degrees: Range
    interpolation: InterpolationMode | int = InterpolationMode.NEAREST
    _: KW_ONLY
    fill: Fill = 0

    def vary(self, images: Array, rng: np.random.Generator) -> Array:
        matrices = pixels.rotations(_uniform(self.degrees, len(images), rng))
        return pixels.warp(images, matrices, smooth=_is_smooth(self.interpolation), fill=self.fill)


@dataclass
class RandomAffine(RandomTransform):
    """Sheared, scaled and turned clockwise about the centre, then moved by up to `translate` of (width, height)."""

    degrees: Range
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: Range | None = None  # Degrees along x or, as four numbers, along x and then y.
    interpolation: InterpolationMode | int = InterpolationMode.NEAREST
    fill: Fill = 0

    def __post_init__(self) -> None:
        if self.translate is not None and (
            np.size(self.translate) != 2 or not all(0 <= t <= 1 for t in self.translate)
        ):
            raise ValueError(f"translate is two fractions, of the width and the height, but got {self.translate!r}.")
        if self.scale is not None and (np.size(self.scale) != 2 or min(self.scale) <= 0):
            raise ValueError(f"scale is two positive factors, such as (0.9, 1.1), but got {self.scale!r}.")

    def vary(self, images: Array, rng: np.random.Generator) -> Array:
        count, _, height, width = images.shape
        matrices = pixels.rotations(-_uniform(self.degrees, count, rng))
        if self.scale is not None:
            matrices *= _uniform(self.scale, count, rng)[:, None, None]
        if self.shear is not None:
            bounds: Any = self.shear
            along_x, along_y = (bounds[:2], bounds[2:]) if np.size(bounds) == 4 else (bounds, 0)
            for degrees, unit in ((along_y, [[0, 0], [1, 0]]), (along_x, [[0, 1], [0, 0]])):
                slopes = np.tan(np.radians(_uniform(degrees, count, rng)))
                matrices = matrices @ (np.eye(2) - slopes[:, None, None] * unit)
        moves = None
        if self.translate is not None:
            moves = np.rint(rng.uniform(-1, 1, (count, 2)) * self.translate * (width, height))
        return pixels.warp(images, matrices, moves, smooth=_is_smooth(self.interpolation), fill=self.fill)


def _windows(
    count: int, frame: Sequence[int], scale: Sequence[float], ratio: Sequence[float], rng: np.random.Generator
) -> list[tuple[slice, slice] | None]:
    """Random rectangles within `frame`: for each, the first of ten tries that fits, or None."""
    areas = frame[0] * frame[1] * _uniform(scale, (count, 10, 1), rng)
    ratios = np.exp(_uniform(np.log(ratio), (count, 10, 1), rng))
    tries = np.rint(np.sqrt(areas * ratios ** [-1, 1])).astype(int)
    fits = ((tries > 0) & (tries <= frame)).all(axis=2)
    sizes = np.minimum(tries[np.arange(count), fits.argmax(axis=1)], frame)
    starts = rng.integers(frame - sizes + 1)
    return [
        (slice(start[0], end[0]), slice(start[1], end[1])) if found else None
        for start, end, found in zip(starts, starts + sizes, fits.any(axis=1))
    ]


def _shortfall(images: Array, size: Sizes) -> Size:
    height, width = as_size(size)
    return max(height - images.shape[2], 0), max(width - images.shape[3], 0)


def _uniform(bounds: Any, shape: int | Shape, rng: np.random.Generator) -> Array:
    low, high = (-bounds, bounds) if np.ndim(bounds) == 0 else bounds
    if low > high:
        raise ValueError(f"A range is a positive number or (low, high), but got {bounds!r}.")
    return rng.uniform(low, high, shape)


def _filter(interpolation: InterpolationMode | int) -> Image.Resampling:
    """Older scripts pass Pillow's own constants."""
    if isinstance(interpolation, int):
        return Image.Resampling(interpolation)
    return Image.Resampling[InterpolationMode(interpolation).name]


def _is_smooth(interpolation: InterpolationMode | int) -> bool:
    resample = _filter(interpolation)
    if resample not in (Image.Resampling.NEAREST, Image.Resampling.BILINEAR):
        raise ValueError(f"Images are turned with NEAREST or BILINEAR interpolation, but got {resample.name}.")
    return resample == Image.Resampling.BILINEAR


def _require_antialias(antialias: bool) -> None:
    if not antialias:
        raise ValueError("Resizing always antialiases. For tensors without that, use nn.functional.interpolate.")
