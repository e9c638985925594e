"""The zip-code network, the first convolutional network that backpropagation trained.

LeCun and others, "Backpropagation applied to handwritten zip code recognition", 1989. Its 1,256 units, 64,660
connections and 9,760 parameters are often given for LeNet-5 by mistake. The postal digits are stood in for by as many
of MNIST's, reduced to the same 16 x 16 pixels.
"""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, Literal

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import Tensor, data, nn, optim
from ranvier.core.graph import Array
from ranvier.training import Run
from ranvier.vision.augment import Augment
from ranvier.zoo import classifiers
from ranvier.zoo.classifiers import DIGITS, Classifier, ClassifierSettings, Published
from ranvier.zoo.lenet5 import PartialConv2d


@dataclass(frozen=True, kw_only=True)
class Settings(ClassifierSettings):
    """Train the 1989 network to read handwritten digits."""

    data: Literal["mnist", "mnist-sample"] = "mnist"
    """The sample of 5,000 digits comes with Ranvier. The full set is downloaded once."""
    digits: int = 7291
    """Train on this many digits, if there are so many. Those for validation come on top."""
    epochs: int = 23
    batch_size: int = 16
    lr: float = 0.005
    weight_decay: float = 0.05
    shift: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("digits", self.digits >= 10, "10 or more")


# The network

# The paper says that each map of H2 reads 8 of the 12 maps of H1, but not which.
H2_SOURCES = [[(first + step) % 12 for step in range(8)] for first in range(12)]


class FeatureMaps(PartialConv2d):
    """Maps of `side` x `side` units, two pixels apart. A map's units share 5 x 5 weights, but each has its own bias."""

    def __init__(self, in_channels: int, sources: list[list[int]], side: int) -> None:
        super().__init__(in_channels, sources, 5)
        self.bias = nn.Parameter(rv.zeros(len(sources), side, side))

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(F.pad(x, [2] * 4, value=-1), self.bank(), stride=2) + self.bias  # Background is -1.

    def count_connections(self, input: Tensor, output: Tensor) -> int:
        return self.weight.numel() * output[0, 0].numel() + self.bias.numel()


class ZipCodeNet(Classifier):
    """Ten outputs from -1 to 1 for each light-on-dark image of 16 x 16. The highest wins."""

    def __init__(self) -> None:
        super().__init__(DIGITS, (1, 16, 16))
        self.H1 = FeatureMaps(1, [[0]] * 12, side=8)
        self.H2 = FeatureMaps(12, H2_SOURCES, side=4)
        self.H3 = nn.Linear(12 * 4 * 4, 30)
        self.output = nn.Linear(30, 10)
        self.output.bias = nn.Parameter(-rv.ones(10))  # Nine of the ten targets are -1.

    def forward(self, images: Tensor) -> Tensor:
        x = 2 * self.brightness(images) - 1
        x = self.H2(self.H1(x).tanh()).tanh()
        return self.output(self.H3(x.flatten(1)).tanh()).tanh()

    def probabilities(self, scores: Array) -> Array:
        """Under squared error an output tends to the mean of its target, which is 2p - 1."""
        return (scores + 1) / 2


# Training


def squared_error(outputs: Tensor, labels: Tensor) -> Tensor:
    """Against a target of 1 for the right digit and -1 for the others."""
    return F.mse_loss(outputs, 2 * F.one_hot(labels, 10).to(outputs.dtype) - 1)


def recipe(settings: Settings) -> dict[str, Any]:
    """The arguments of `rv.fit`."""
    return {
        "loss": squared_error,
        "optimizer": lambda parameters: optim.AdamW(parameters, settings.lr, weight_decay=settings.weight_decay),
        "augment": Augment(shift=settings.shift) if settings.shift else None,
    }


def reduced(images: data.LabelledImages, count: int) -> data.LabelledImages:
    """The first `count` training digits and all the test digits, at 16 x 16."""
    return dataclasses.replace(
        images,
        train_images=classifiers.resized(images.train_images[:count], 16),
        train_labels=images.train_labels[:count],
        test_images=classifiers.resized(images.test_images, 16),
    )


# Evaluation

PUBLISHED = Published(
    {"1989 paper: postal digits": 0.95, "A replica: MNIST at 16 x 16": 0.959},
    "The paper took a step for each of 7,291 digits, undistorted, for 23 epochs, and tested on 2,007.",
    data=None,
)


def run(settings: Settings) -> dict[str, float]:
    """Train, test, fill the run folder, and return the final figures."""
    this = Run("zipcode", settings)
    settings = this.settings
    images = reduced(data.load(settings.data), math.ceil(settings.digits / (1 - settings.validation)))
    model = ZipCodeNet()
    layers = rv.summary(model, model.input_shape)
    units = sum(map(math.prod, [layers.input_shape, *(layer.output_shape or () for layer in layers.layers)]))
    title = f"The zip-code network (1989), of {units:,} units"
    filters = model.H1.weight.unsqueeze(1)
    return classifiers.train_and_test(
        this, title, model, images, recipe(settings), PUBLISHED, filters=filters, counts={"units": units}
    )


use = classifiers.use
