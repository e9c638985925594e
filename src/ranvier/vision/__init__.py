"""Image data sets, transforms and models, under torchvision's names."""

from ranvier.vision import datasets, io, models, photos, transforms, utils
from ranvier.vision.augment import Augment

__all__ = ["Augment", "datasets", "io", "models", "photos", "transforms", "utils"]
