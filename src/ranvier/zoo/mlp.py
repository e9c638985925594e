"""The multilayer perceptron: layers of units, each connected to every unit of the layer before.

Rumelhart, Hinton and Williams, "Learning representations by back-propagating errors", 1986. It knows nothing of which
pixels are neighbours, and would learn as well if they were all shuffled.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

from ranvier import Tensor, data, nn, optim
from ranvier.training import Run
from ranvier.vision.augment import Augment
from ranvier.zoo import classifiers
from ranvier.zoo.classifiers import DIGITS, Classifier, ClassifierSettings, Published


@dataclass(frozen=True, kw_only=True)
class Settings(ClassifierSettings):
    """Train a multilayer perceptron to read handwritten digits."""

    data: Literal["mnist", "mnist-sample", "fashion-mnist"] = "mnist"
    """The sample of 5,000 digits comes with Ranvier. The others are downloaded once."""
    layers: int = 2
    """Hidden layers. With 0 the network is a linear classifier."""
    width: int = 256
    """Units in each hidden layer."""
    epochs: int = 15
    batch_size: int = 128
    lr: float = 0.003
    weight_decay: float = 0.05
    shift: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("layers", 0 <= self.layers <= 100, "from 0 to 100")
        self.require("width", 1 <= self.width <= 10_000, "from 1 to 10,000")


# The network


class MLP(Classifier):
    """Ten scores for each light-on-dark image of 28 x 28, through ReLU layers of the sizes in `hidden`."""

    def __init__(self, hidden: Sequence[int] = (256, 256), classes: Sequence[str] = DIGITS) -> None:
        super().__init__(classes, (1, 28, 28))
        self.hidden = tuple(hidden)
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise([28 * 28, *hidden, len(classes)]))

    def forward(self, images: Tensor) -> Tensor:
        x = self.brightness(images).flatten(1)
        *hidden, output = self.layers
        for layer in hidden:
            x = layer(x).relu()
        return output(x)


# Training


def recipe(settings: Settings) -> dict[str, Any]:
    """The arguments of `rv.fit`."""
    return {
        "loss": "cross_entropy",
        "optimizer": lambda parameters: optim.AdamW(parameters, settings.lr, weight_decay=settings.weight_decay),
        "augment": Augment(shift=settings.shift) if settings.shift else None,
    }


# Evaluation

PUBLISHED = Published(
    {"Simard et al. 2003: MNIST": 0.984, "The same, with affine distortions": 0.989},
    "That network had one hidden layer of 800 units, and learnt from 60,000 digits by plain gradient descent.",
    data="mnist",
)


def run(settings: Settings) -> dict[str, float]:
    """Train, test, fill the run folder, and return the final figures."""
    this = Run("mlp", settings)
    settings = this.settings
    images = data.load(settings.data)
    model = MLP([settings.width] * settings.layers, images.classes)
    title = f"Multilayer perceptron, {'-'.join(map(str, [784, *model.hidden, 10]))}"
    filters = next(model.parameters()).reshape(-1, *model.input_shape)
    return classifiers.train_and_test(this, title, model, images, recipe(settings), PUBLISHED, filters=filters)


use = classifiers.use
