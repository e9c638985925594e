"""From pictures to tensors that a network can take, and back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranvier.core.dtypes import DType, as_dtype, uint8
from ranvier.core.errors import ShapeError
from ranvier.core.graph import Array
from ranvier.core.ops.creation import tensor
from ranvier.core.tensor import Tensor
from ranvier.vision.pictures import Picture, to_array, to_picture
from ranvier.vision.transforms.base import Transform


@dataclass
class PILToTensor(Transform):
    """A picture or an (H, W, C) array as a (C, H, W) tensor of the same values."""

    makes_tensor = True

    def apply(self, images: Array) -> Array:
        return images

    def __call__(self, image: Any) -> Tensor:
        if not isinstance(image, Picture | np.ndarray):
            raise TypeError(f"{type(self).__name__} takes a Pillow image or an array, but got {type(image).__name__}.")
        planes = to_array(image) if isinstance(image, Picture) else _channels_first(image)
        return tensor(np.ascontiguousarray(self.apply(planes[None])[0]))


@dataclass
class ToTensor(PILToTensor):
    """A picture or an (H, W, C) array as a (C, H, W) tensor. Bytes become float32 from 0 to 1."""

    def apply(self, images: Array) -> Array:
        return np.divide(images, 255, dtype=np.float32, order="C") if images.dtype == np.uint8 else images


@dataclass
class ConvertImageDtype(Transform):
    """A tensor of bytes as floats from 0 to 1, or the reverse, or floats of another width."""

    dtype: DType
    needs_tensor = True

    def apply(self, images: Array) -> Array:
        given, wanted = images.dtype, as_dtype(self.dtype)
        if any(dtype != uint8 and dtype.kind != "f" for dtype in (given, wanted)):
            raise TypeError(f"Images are scaled between uint8 and floats, but got {given} and {wanted}.")
        if given.kind == wanted.kind:
            return images.astype(wanted)
        # Each byte takes an equal share of 0 to 1, and 1 itself is still 255.
        return np.divide(images, 255, dtype=wanted) if given == uint8 else (images.clip(0, 1) * 255.999).astype(uint8)


@dataclass
class ToPILImage:
    """A (C, H, W) tensor or an (H, W, C) array as a picture. Floats from 0 to 1 become bytes."""

    def __call__(self, image: Tensor | Array) -> Picture:
        if isinstance(image, Tensor):
            planes = np.asarray(image)[None] if image.ndim == 2 else np.asarray(image)
        else:
            planes = _channels_first(np.asarray(image))
        return to_picture((planes.clip(0, 1) * 255).astype(np.uint8) if planes.dtype.kind == "f" else planes)


@dataclass
class Normalize(Transform):
    """(x - mean) / std, by channel. Gradients pass through it, and it can be compiled."""

    mean: float | Sequence[float]
    std: float | Sequence[float]
    inplace: bool = False

    def apply(self, images: Array) -> Array:
        mean, std = self._statistics(images)
        result = images - mean
        result /= std
        return result

    def __call__(self, image: Any) -> Tensor:
        mean, std = self._statistics(image)
        result = (image - mean) / std
        return image.copy_(result) if self.inplace else result

    def _statistics(self, image: Any) -> tuple[Array, Array]:
        if not isinstance(image, Tensor | np.ndarray) or image.dtype.kind != "f":
            raise TypeError("Normalize takes a float tensor. Put ToTensor() before it.")
        mean, std = (np.array(values, image.dtype).reshape(-1, 1, 1) for values in (self.mean, self.std))
        if image.ndim < 3 or not {len(mean), len(std)} <= {1, image.shape[-3]}:
            raise ShapeError(
                f"Normalize has {len(mean)} means and {len(std)} deviations, but got shape {tuple(image.shape)}.\n"
                "Give one of each for each channel of (..., C, H, W)."
            )
        if not std.all():
            raise ValueError(f"Normalize divides by std, so it cannot hold a zero, but got {self.std}.")
        return mean, std


def _channels_first(image: Array) -> Array:
    if image.ndim not in (2, 3):
        raise ShapeError(f"An image array has shape (H, W) or (H, W, C), but got {image.shape}.")
    return np.atleast_3d(image).transpose(2, 0, 1)
