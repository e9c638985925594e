"""A network for a user's own photos, which carries its classes and its preprocessing with it."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from rich.console import Console
from rich.progress import track

import ranvier as rv
from ranvier import Tensor, nn
from ranvier.core.graph import Array
from ranvier.vision import models

Network = Literal["small", "resnet18"]

_BATCH = 8  # Always this many, so that what was compiled for training also serves to predict one photo.
_BETWEEN_SHOWINGS = 8 * _BATCH


def _unit(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


class SmallFeatures(nn.Module):
    """Six convolutions, to be trained from scratch."""

    count = 256

    def __init__(self) -> None:
        super().__init__()
        self.standardize = models.Standardize()
        self.layer1 = _unit(3, 32)
        self.layer2 = nn.Sequential(nn.MaxPool2d(2), _unit(32, 64), _unit(64, 64))
        self.layer3 = nn.Sequential(nn.MaxPool2d(2), _unit(64, 128), _unit(128, 128))
        self.layer4 = nn.Sequential(nn.MaxPool2d(2), _unit(128, self.count))

    def forward(self, images: Tensor) -> Tensor:
        return self.layer4(self.layer3(self.layer2(self.layer1(self.standardize(images))))).mean((2, 3))


class ResNetFeatures(nn.Module):
    """The mean of each map of each block of a frozen ResNet-18. The last block alone is too particular to ImageNet."""

    count = 2 * (64 + 128 + 256 + 512)

    def __init__(self, weights: models.Source) -> None:
        super().__init__()
        self.standardize, self.resnet = models.Standardize(), models.resnet18(weights=weights).requires_grad_(False)
        self.resnet.fc = nn.Identity()

    def forward(self, images: Tensor) -> Tensor:
        net, means = self.resnet, []
        x = net.maxpool(net.relu(net.bn1(net.conv1(self.standardize(images)))))
        for block in (*net.layer1, *net.layer2, *net.layer3, *net.layer4):
            x = block(x)
            means.append(x.mean((2, 3)))
        return rv.cat(means, 1)


class ImageClassifier(nn.Module):
    """A score for each of `classes`, for RGB images of shape (N, 3, size, size): bytes to 255, or floats to 1.

    It also takes their `features`, so that its last layer can be trained without running the rest again.
    """

    centre: Tensor
    scale: Tensor

    def __init__(
        self, classes: Sequence[str], size: int, network: Network = "small", weights: models.Source = None
    ) -> None:
        super().__init__()
        if network not in ("small", "resnet18") or (weights and network == "small"):
            raise ValueError(f'network is "resnet18", or else "small" with no weights, but got {network!r}.')
        self.classes, self.size, self.network = list(classes), size, network
        self.body = SmallFeatures() if network == "small" else ResNetFeatures(weights)
        self.register_buffer("centre", rv.zeros(self.body.count))
        self.register_buffer("scale", rv.ones(self.body.count))
        self.head = nn.Linear(self.body.count, len(self.classes))

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[1:] not in ((3, self.size, self.size), (self.body.count,)):
            raise rv.ShapeError(f"Expected images of shape (N, 3, {self.size}, {self.size}), but got {x.shape}.")
        return self.head(((x if x.ndim == 2 else self.body(x)) - self.centre) * self.scale)

    def example_input(self) -> Array:
        return np.zeros((1, 3, self.size, self.size), np.uint8)

    def features(self, images: Array, progress: bool = False) -> Array:
        """What the last layer sees of each image."""
        found = np.empty((len(images), self.body.count), np.float32)
        starts, console = range(0, len(images), _BETWEEN_SHOWINGS), Console(stderr=True)
        is_hidden = not (progress and console.is_interactive)
        for start in track(
            starts, f"Looking at {len(images):,} images", console=console, transient=True, disable=is_hidden
        ):
            some = images[start : start + _BETWEEN_SHOWINGS]
            whole = some[np.arange(-(-len(some) // _BATCH) * _BATCH) % len(some)]
            found[start : start + len(some)] = rv.predict(self.body, whole, batch_size=_BATCH)[: len(some)]
        return found

    def standardize_by(self, features: Array) -> None:
        """Have the last layer see these features centred and on one scale. Those that hardly vary are kept small."""
        spread = features.std(0, dtype=float)
        self.centre.copy_(features.mean(0, dtype=float))
        self.scale.copy_(1 / (spread + 0.1 * np.median(spread) + 1e-6))

    def probabilities(self, x: Array) -> Array:
        """Of each class, for images or their features."""
        with rv.no_grad():
            return self(rv.tensor(x if x.ndim == 2 else self.features(x))).softmax(1).numpy()
