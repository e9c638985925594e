"""MNIST, and the set that was made to stand in for it."""

from ranvier.core.graph import Array
from ranvier.core.ops.creation import from_numpy
from ranvier.vision.datasets.published import PublishedImages


class MNIST(PublishedImages):
    """Handwritten digits. `data` is a (N, 28, 28) uint8 tensor, and `targets` a tensor."""

    name, subfolder = "mnist", "MNIST/raw"
    # The names that older scripts read.
    train_data = test_data = property(lambda self: self.data)
    train_labels = test_labels = property(lambda self: self.targets)

    def _keep(self, images: Array, labels: Array) -> None:
        self.data, self.targets = from_numpy(images[:, 0]), from_numpy(labels)
        if self.name == "mnist":
            words = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
            self.classes = [f"{digit} - {word}" for digit, word in enumerate(words)]


class FashionMNIST(MNIST):
    """Ten kinds of clothing, in the form of MNIST."""

    name, subfolder = "fashion-mnist", "FashionMNIST/raw"
