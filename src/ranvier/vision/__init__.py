"""Image data sets and transforms, under torchvision's names."""

from ranvier.vision import datasets, transforms, utils
from ranvier.vision.augment import Augment

__all__ = ["Augment", "datasets", "transforms", "utils"]
