"""Image data sets, as in `torchvision.datasets`."""

from ranvier.vision.datasets.folder import ImageFolder
from ranvier.vision.datasets.published import CIFAR10, MNIST, FashionMNIST

__all__ = ["CIFAR10", "MNIST", "FashionMNIST", "ImageFolder"]
