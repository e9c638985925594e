"""What a transform is, and how a chain of them runs on a whole batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ranvier.core import cell
from ranvier.core.errors import GradientError, ShapeError
from ranvier.core.graph import Array
from ranvier.core.random import default_generator
from ranvier.core.tensor import Tensor
from ranvier.utils.data.collate import default_collate
from ranvier.vision.pictures import Picture, to_array, to_picture

Step = Callable[[Any], Any]


class Transform:
    """A change to a Pillow image or a (..., C, H, W) tensor, written once: one image is a batch of one."""

    makes_tensor: ClassVar[bool] = False  # Whether it takes only pictures, and gives tensors.
    needs_tensor: ClassVar[bool] = False

    def apply(self, images: Array) -> Array:
        """The change, made to an (N, C, H, W) array, which is left as it is."""
        raise NotImplementedError

    def apply_alike(self, images: Array) -> Array:
        """The very same change for each image, as the frames of one sample need."""
        return self.apply(images)

    def __call__(self, image: Any) -> Any:
        if isinstance(image, Picture) and not self.needs_tensor:
            return to_picture(self.apply(to_array(image)[None])[0])
        name = type(self).__name__
        if not isinstance(image, Tensor):
            kinds = "a tensor" if self.needs_tensor else "a Pillow image or a tensor"
            raise TypeError(f"{name} takes {kinds}, but got {type(image).__name__}. Use ToTensor().")
        if image.ndim < 3:
            raise ShapeError(f"{name} takes a tensor of shape (..., C, H, W), but got {tuple(image.shape)}.")
        if image.requires_grad:
            raise GradientError(f"Gradients do not pass through {name}. Call .detach(), or use tensor operations.")
        result = self.apply_alike(np.asarray(image).reshape(-1, *image.shape[-3:]))
        return _as_tensor(result.reshape(*image.shape[:-3], *result.shape[1:]))


class RandomTransform(Transform):
    """A change that is drawn afresh for each image, from the stream of `manual_seed`."""

    def vary(self, images: Array, rng: np.random.Generator) -> Array:
        raise NotImplementedError

    def apply(self, images: Array) -> Array:
        return self.vary(images, default_generator.numpy())

    def apply_alike(self, images: Array) -> Array:
        seed = default_generator.numpy().integers(2**63)
        return np.concatenate([self.vary(image[None], np.random.default_rng(seed)) for image in images])


@dataclass
class Compose:
    """Several transforms, one after another."""

    transforms: Sequence[Step]

    def __post_init__(self) -> None:
        for step in self.transforms:
            if isinstance(step, type) and issubclass(step, Transform):
                raise TypeError(f"Compose got the class {step.__name__}. Write {step.__name__}(), with brackets.")

    def __call__(self, image: Any) -> Any:
        for step in self.transforms:
            image = step(image)
        return image


@dataclass
class Lambda:
    """The user's own function, which is given one sample at a time."""

    lambd: Step

    def __call__(self, image: Any) -> Any:
        return self.lambd(image)


@dataclass
class RandomApply:
    """Several transforms, or with chance 1 - p none of them."""

    transforms: Sequence[Step]
    p: float = 0.5

    def __call__(self, image: Any) -> Any:
        return Compose(self.transforms)(image) if default_generator.numpy().random() < self.p else image


@dataclass
class RandomChoice:
    """One of several transforms: any of them, or by the weights `p`."""

    transforms: Sequence[Step]
    p: Sequence[float] | None = None

    def __call__(self, image: Any) -> Any:
        chances = None if self.p is None else np.divide(self.p, sum(self.p))
        return self.transforms[default_generator.numpy().choice(len(self.transforms), p=chances)](image)


def transform_batch(transform: Step | None, images: Array) -> Any:
    """The batch made by giving `transform` each image of an (N, C, H, W) array as a picture.

    Steps take the whole array, until one comes that knows only single samples.
    """
    steps, are_tensors = _steps_of(transform), False
    while steps and _takes_batch(step := steps[0], are_tensors):
        images, are_tensors = step.apply(images), are_tensors or step.makes_tensor
        del steps[0]
    if are_tensors and not steps:
        return _as_tensor(images)
    rest = Compose(steps)
    return default_collate([rest(_as_tensor(image) if are_tensors else to_picture(image)) for image in images])


def _steps_of(transform: Any) -> list[Any]:
    if type(transform) is Compose:
        return [step for part in transform.transforms for step in _steps_of(part)]
    return [] if transform is None else [transform]


def _takes_batch(step: Any, are_tensors: bool) -> bool:
    # A user's subclass may have changed what a call does, and a misplaced step is left to raise its error.
    ours = isinstance(step, Transform) and type(step).__module__.startswith(__package__)
    return ours and not (step.makes_tensor if are_tensors else step.needs_tensor)


def _as_tensor(array: Array) -> Tensor:
    return cell.wrap(np.require(array, requirements=["C", "W"]))
