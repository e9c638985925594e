"""Image data sets and transforms, under torchvision's names."""

from ranvier.vision import datasets, io, transforms, utils
from ranvier.vision.augment import Augment

__all__ = ["Augment", "datasets", "io", "transforms", "utils"]
