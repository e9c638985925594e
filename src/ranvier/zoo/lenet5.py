"""LeNet-5, the convolutional network that read the digits on cheques.

LeCun, Bottou, Bengio and Haffner, "Gradient-based learning applied to document recognition", 1998. Beside it stands
the network that tutorials now give the same name, with ReLU, max pooling and a linear output.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import Tensor, data, nn, optim
from ranvier.training import Run
from ranvier.vision.augment import Augment
from ranvier.zoo import classifiers
from ranvier.zoo.classifiers import DIGITS, Classifier, ClassifierSettings, Published

Variant = Literal["1998", "modern"]


@dataclass(frozen=True, kw_only=True)
class Settings(ClassifierSettings):
    """Train LeNet-5 to read handwritten digits."""

    data: Literal["mnist-sample", "mnist", "fashion-mnist"] = "mnist-sample"
    """The sample of 5,000 digits comes with Ranvier. The others are downloaded once."""
    variant: Variant = "1998"
    """The paper's network, or the modern one with ReLU and max pooling."""
    epochs: int = 30
    lr: float = 0.01
    weight_decay: float = 0.05
    shift: int = 1


# The network

# The maps of S2 that each map of C3 reads: every run of three, every run of four, three broken sets of four, and all.
C3_SOURCES = [
    *([(first + step) % 6 for step in range(run)] for run in (3, 4) for first in range(6)),
    *([(first + step) % 6 for step in (0, 1, 3, 4)] for first in range(3)),
    list(range(6)),
]

# What F6 should show for each class, on 7 x 12 units.
TARGETS = """
..###.. ...##.. .#####. .#####. ....##. ####### ..####. ####### .#####. .#####.
.##.##. ..###.. ##...## ##...## ...###. ##..... .##.... ####### ##...## ##...##
##...## .####.. ##...## .....## ..####. ##..... ##..... .....## ##...## ##...##
##...## ...##.. .....## .....## .##.##. ##..... ##..... ....##. ##...## ##...##
##...## ...##.. ....##. ....##. ##..##. ######. ##..... ....##. .##.##. ##...##
##...## ...##.. ...##.. ..###.. ##..##. .....## ######. ...##.. ..###.. .######
##...## ...##.. ..##... ....##. ####### .....## ###..## ...##.. .##.##. .....##
##...## ...##.. .##.... .....## ####### .....## ##...## ..##... ##...## .....##
##...## ...##.. ##..... .....## ....##. .....## ##...## ..##... ##...## .....##
##...## ...##.. ##..... .....## ....##. .....## ##...## .##.... ##...## ....##.
.##.##. ...##.. ####### ##...## ....##. ##...## .##.##. .##.... ##...## ...##..
..###.. .###### ####### .#####. ....##. .#####. ..###.. .##.... .#####. .###...
"""


def squash(x: Tensor) -> Tensor:
    """A tanh scaled to give ±1 at ±1, so that the output's targets lie well short of saturation."""
    return 1.7159 * rv.tanh(2 / 3 * x)


class Subsampling(nn.Module):
    """Add up each 2 x 2 block, then apply a weight and a bias that the whole map shares."""

    def __init__(self, maps: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(rv.full((maps,), 0.25))
        self.bias = nn.Parameter(rv.zeros(maps))

    def forward(self, x: Tensor) -> Tensor:
        return F.avg_pool2d(x, 2) * (4 * self.weight).reshape(-1, 1, 1) + self.bias.reshape(-1, 1, 1)

    def count_connections(self, input: Tensor, output: Tensor) -> int:
        return input.numel() + output.numel()


class PartialConv2d(nn.Module):
    """A convolution in which each map reads only its own `sources`, and has a filter for those alone."""

    wiring: Tensor

    def __init__(self, in_channels: int, sources: list[list[int]], size: int) -> None:
        super().__init__()
        places = [out * in_channels + source for out, read in enumerate(sources) for source in sorted(read)]
        bounds = rv.tensor([(len(read) * size * size) ** -0.5 for read in sources for _ in read])
        self.weight = nn.Parameter((2 * rv.rand(len(places), size, size) - 1) * bounds.reshape(-1, 1, 1))
        self.bias = nn.Parameter(rv.zeros(len(sources)))
        # Multiplying by this puts each filter in its place in a full bank, with zeros for the missing links.
        wiring = np.eye(len(sources) * in_channels, dtype=np.float32)[:, places]
        self.register_buffer("wiring", rv.tensor(wiring), persistent=False)

    def bank(self) -> Tensor:
        return (self.wiring @ self.weight.flatten(1)).reshape(len(self.bias), -1, *self.weight.shape[1:])

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.bank(), self.bias)

    def count_connections(self, input: Tensor, output: Tensor) -> int:
        return (self.weight.numel() + self.bias.numel()) * output[0, 0].numel()


class RBF(nn.Module):
    """Minus the squared distance to each class's fixed picture, so that the nearest class scores highest."""

    centres: Tensor

    def __init__(self, pictures: str) -> None:
        super().__init__()
        ink = np.array([[list(row) for row in line.split()] for line in pictures.strip().splitlines()]) == "#"
        self.register_buffer("centres", rv.tensor(ink.swapaxes(0, 1)).flatten(1).float() * 2 - 1)

    def forward(self, x: Tensor) -> Tensor:
        return -((x.unsqueeze(1) - self.centres) ** 2).sum(2)

    def count_connections(self, input: Tensor, output: Tensor) -> int:
        return self.centres.numel()


class LeNet5(Classifier):
    """Ten scores for each light-on-dark image of 28 x 28 or 32 x 32: bytes to 255, or floats to 1. The highest wins."""

    def __init__(self, variant: Variant = "1998", classes: Sequence[str] = DIGITS) -> None:
        super().__init__(classes, (1, 28, 28))
        if variant not in ("1998", "modern"):
            raise ValueError(f'variant is "1998" or "modern", but got {variant!r}.')
        self.variant = variant
        is_original = variant == "1998"
        self.C1 = nn.Conv2d(1, 6, 5)
        self.S2 = Subsampling(6) if is_original else nn.MaxPool2d(2)
        self.C3 = PartialConv2d(6, C3_SOURCES, 5) if is_original else nn.Conv2d(6, 16, 5)
        self.S4 = Subsampling(16) if is_original else nn.MaxPool2d(2)
        self.C5 = nn.Linear(16 * 5 * 5, 120)  # Its filters are as large as its input, so it is fully connected.
        self.F6 = nn.Linear(120, 84)
        self.output = RBF(TARGETS) if is_original else nn.Linear(84, 10)

    def forward(self, images: Tensor) -> Tensor:
        x = self.framed(images)
        if self.variant == "1998":
            x = squash(self.S2(squash(self.C1(x))))
            x = squash(self.S4(squash(self.C3(x))))
            return self.output(squash(self.F6(squash(self.C5(x.flatten(1))))))
        x = self.S2(self.C1(x).relu())
        x = self.S4(self.C3(x).relu())
        return self.output(self.F6(self.C5(x.flatten(1)).relu()).relu())

    def framed(self, images: Tensor) -> Tensor:
        """32 x 32 images from -0.1 to 1.175, which gives digits a mean near 0."""
        x = 1.275 * self.brightness(images, (1, 32, 32))
        return F.pad(x, [(32 - x.shape[-1]) // 2] * 4) - 0.1


# Training


def rbf_loss(scores: Tensor, labels: Tensor, j: float = 1.0) -> Tensor:
    """y_label + log(exp(-j) + Σ exp(-y)), for distances y: pull the right one down, and push up any rival below j."""
    return F.cross_entropy(F.pad(scores, (0, 1), value=-j), labels)


def recipe(settings: Settings) -> dict[str, Any]:
    """The arguments of `rv.fit`."""
    return {
        "loss": rbf_loss if settings.variant == "1998" else "cross_entropy",
        "optimizer": lambda parameters: optim.AdamW(parameters, settings.lr, weight_decay=settings.weight_decay),
        "augment": Augment(shift=settings.shift) if settings.shift else None,
    }


# Evaluation

PUBLISHED = Published(
    {"1998 paper: MNIST": 0.9905, "1998 paper: MNIST with distortions": 0.992},
    "The paper used a second-order method on 60,000 digits.",
    data="mnist",
)


def run(settings: Settings) -> dict[str, float]:
    """Train, test, fill the run folder, and return the final figures."""
    this = Run("lenet5", settings)
    settings = this.settings
    images = data.load(settings.data)
    model, title = LeNet5(settings.variant, images.classes), f"LeNet-5 ({settings.variant})"
    return classifiers.train_and_test(this, title, model, images, recipe(settings), PUBLISHED, filters=model.C1.weight)


use = classifiers.use
