"""Random changes to whole batches of images, for `rv.fit`."""

from dataclasses import dataclass

import numpy as np

from ranvier.core.errors import ShapeError
from ranvier.core.graph import Array
from ranvier.vision import pixels


@dataclass(frozen=True)
class Augment:
    """Changes each image of an (N, C, H, W) batch in its own random way: `Augment(shift=2)(images, rng)`."""

    shift: int = 0  # Up to this many whole pixels, along each axis.
    flip: bool = False  # Mirror half of the images from left to right.
    rotate: float = 0  # Up to this many degrees, either way.
    resize: float = 0  # Enlarge or shrink by up to this fraction, inside the same frame.
    crop: int | pixels.Size | None = None  # Keep a window of this size. Nothing else changes the shape.
    fill: pixels.Fill = 0  # The value of what comes into view.

    def __post_init__(self) -> None:
        if not isinstance(self.shift, int | np.integer) or self.shift < 0:
            raise ValueError(f"shift is a whole number of pixels, such as 2, but got {self.shift!r}.")
        if not 0 <= self.rotate <= 180:
            raise ValueError(f"rotate is an angle from 0 to 180 degrees, but got {self.rotate!r}.")
        if not 0 <= self.resize < 1:
            raise ValueError(f"resize is a fraction below 1, such as 0.1 for 90% to 110%, but got {self.resize!r}.")
        if self.flip not in (False, True):
            raise ValueError(f"flip is True or False, but got {self.flip!r}.")
        if self.crop is not None:
            pixels.as_size(self.crop)

    def __call__(self, images: Array, rng: np.random.Generator) -> Array:
        images = _as_batch(images)
        size = images.shape[2:] if self.crop is None else pixels.as_size(self.crop)
        if self.rotate or self.resize:
            degrees = rng.uniform(-self.rotate, self.rotate, len(images))
            scales = rng.uniform(1 - self.resize, 1 + self.resize, (len(images), 1, 1))
            images = pixels.warp(images, scales * pixels.rotations(degrees), smooth=True, fill=self.fill)
        if self.shift or self.flip or images.shape[2:] != size:
            images = pixels.random_crop(images, size, rng, self.shift, self.fill, self.flip)
        return images

    def centre(self, images: Array) -> Array:
        """Images for evaluation, of the size that training sees: the central window if `crop` is set."""
        return images if self.crop is None else pixels.centre_crop(_as_batch(images), pixels.as_size(self.crop))


def _as_batch(images: Array) -> Array:
    images = np.asarray(images)
    if images.ndim != 4:
        raise ShapeError(
            f"Augment expects images of shape (N, C, H, W), but got {images.shape}.\n"
            "Grey images need a channel axis: images[:, None]."
        )
    return images
