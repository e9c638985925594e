"""The data and the network that most studies use."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import ranvier as rv
from ranvier import data, nn
from ranvier.core.graph import Array


class Digits(NamedTuple):
    """Handwritten digits from 0 to 1 in brightness, and their labels: some to train on, and 1,000 to test on."""

    x: Array
    y: Array
    test_x: Array
    test_y: Array


def digits(examples: int = 4000, flat: bool = True) -> Digits:
    """The MNIST digits that come with Ranvier, as rows of 784 pixels or as images of (1, 28, 28)."""
    sample, shape = data.load("mnist-sample"), (-1, 784) if flat else (-1, 1, 28, 28)
    x, test_x = (images.reshape(shape) / np.float32(255) for images in (sample.train_images, sample.test_images))
    return Digits(x[:examples], sample.train_labels[:examples], test_x, sample.test_labels)


def mlp(sizes: Sequence[int], activation: Callable[[], nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers from each size to the next, with `activation` between them."""
    layers = [layer for pair in itertools.pairwise(sizes) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def accuracy(model: nn.Module, x: Array, y: Array) -> float:
    return float((rv.predict(model, x).argmax(1) == y).mean())


train: Callable[..., Any] = functools.partial(rv.fit, progress=False)
