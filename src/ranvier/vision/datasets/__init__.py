"""Image data sets, as in `torchvision.datasets`."""

from ranvier.vision.datasets.cifar import CIFAR10
from ranvier.vision.datasets.folder import ImageFolder
from ranvier.vision.datasets.mnist import MNIST, FashionMNIST

__all__ = ["CIFAR10", "MNIST", "FashionMNIST", "ImageFolder"]
