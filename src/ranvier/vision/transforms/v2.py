"""The names of `torchvision.transforms.v2`, for one image a call: the same transforms, and two more conversions."""

from dataclasses import dataclass
from typing import Any

from ranvier.core.graph import Array
from ranvier.core.tensor import Tensor
from ranvier.vision.transforms import *  # noqa: F403
from ranvier.vision.transforms.conversion import ConvertImageDtype, PILToTensor


@dataclass
class ToImage(PILToTensor):
    """A picture or an (H, W, C) array as a (C, H, W) tensor of the same values. A tensor stays as it is."""

    def __call__(self, image: Any) -> Tensor:
        return image if isinstance(image, Tensor) else super().__call__(image)


@dataclass
class ToDtype(ConvertImageDtype):
    """A tensor in another type. With `scale`, white stays white: 255 as a byte and 1 as a float."""

    scale: bool = False

    def apply(self, images: Array) -> Array:
        return super().apply(images) if self.scale else images.astype(self.dtype)
