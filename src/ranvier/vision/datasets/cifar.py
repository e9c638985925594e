"""CIFAR-10."""

from ranvier.core.graph import Array
from ranvier.vision.datasets.published import PublishedImages


class CIFAR10(PublishedImages):
    """Small photographs. `data` is a (N, 32, 32, 3) uint8 array, and `targets` a list."""

    name, subfolder = "cifar10", ""

    def _keep(self, images: Array, labels: Array) -> None:
        self.data, self.targets = images.transpose(0, 2, 3, 1), labels.tolist()
