"""ResNet, whose shortcuts let a network go on improving as it gets deeper.

He, Zhang, Ren and Sun, "Deep residual learning for image recognition", 2015: the networks that it made for CIFAR-10.
Each block adds a correction to its input. The plain network has the same weights and no shortcuts, and does worse the
deeper it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import ranvier.nn.functional as F
from ranvier import Tensor, data, nn, optim
from ranvier.training import Run
from ranvier.vision.augment import Augment
from ranvier.zoo import classifiers
from ranvier.zoo.classifiers import DIGITS, Classifier, ClassifierSettings, Published

DEPTHS = range(8, 1203, 6)
_DEPTH_RULE = "6n + 2, such as 20, 32, 44, 56 or 110, from 8 to 1202"


@dataclass(frozen=True, kw_only=True)
class Settings(ClassifierSettings):
    """Train a residual network to name what small photos show."""

    data: Literal["cifar10", "fashion-mnist", "mnist", "mnist-sample"] = "cifar10"
    """The sample of 5,000 digits comes with Ranvier. The others are downloaded once."""
    depth: int = 20
    """Layers with weights: 6n + 2, such as 20, 32, 44, 56 or 110."""
    plain: bool = False
    """Leave out the shortcuts."""
    epochs: int = 45
    lr: float = 0.1
    weight_decay: float = 5e-4
    shift: int = 4
    validation: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("depth", self.depth in DEPTHS, _DEPTH_RULE)


# The network


class Block(nn.Module):
    """relu(F(x) + x), where F is two convolutions. A block that doubles the maps halves their sides."""

    def __init__(self, inputs: int, maps: int, has_shortcut: bool) -> None:
        super().__init__()
        self.has_shortcut, self.new_maps = has_shortcut, maps - inputs
        self.conv1 = nn.Conv2d(inputs, maps, 3, stride=maps // inputs, padding=1, bias=False)
        self.norm1 = nn.BatchNorm2d(maps)
        self.conv2 = nn.Conv2d(maps, maps, 3, padding=1, bias=False)
        self.norm2 = nn.BatchNorm2d(maps)

    def forward(self, x: Tensor) -> Tensor:
        residual = self.norm2(self.conv2(self.norm1(self.conv1(x)).relu()))
        if not self.has_shortcut:
            return residual.relu()
        if self.new_maps:  # The shortcut still has no weights: it takes every other pixel, and adds maps of zeros.
            x = F.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 0, self.new_maps))
        return (residual + x).relu()


class ResNet(Classifier):
    """A score for each class, for colour images of 32 x 32 or, with one channel, grey ones of 28 x 28."""

    def __init__(
        self, depth: int = 20, plain: bool = False, classes: Sequence[str] = DIGITS, channels: int = 3
    ) -> None:
        super().__init__(classes, (1, 28, 28) if channels == 1 else (channels, 32, 32))
        if depth not in DEPTHS:
            raise ValueError(f"depth is {_DEPTH_RULE}, but got {depth!r}.")
        self.depth, self.plain, self.channels = depth, plain, channels
        widths = [maps for maps in (16, 32, 64) for _ in range((depth - 2) // 6)]
        self.conv = nn.Conv2d(channels, 16, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(16)
        self.blocks = nn.Sequential(*(Block(before, maps, not plain) for before, maps in zip([16, *widths], widths)))
        self.output = nn.Linear(64, len(classes))
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)

    def forward(self, images: Tensor) -> Tensor:
        x = (self.brightness(images) - 0.5) * 4  # Photos then have a mean near 0 and a deviation near 1.
        return self.output(self.blocks(self.norm(self.conv(x)).relu()).mean((2, 3)))


# Training


def recipe(settings: Settings) -> dict[str, Any]:
    """The arguments of `rv.fit`."""
    return {
        "loss": nn.CrossEntropyLoss(label_smoothing=0.1),
        "optimizer": lambda parameters: optim.SGD(
            parameters, settings.lr, momentum=0.9, weight_decay=settings.weight_decay, nesterov=True
        ),
        "augment": Augment(shift=settings.shift, flip=not settings.data.startswith("mnist")),
    }


# Evaluation

PUBLISHED_ERRORS = {20: 0.0875, 32: 0.0751, 44: 0.0717, 56: 0.0697, 110: 0.0643, 1202: 0.0793}


def published(settings: Settings) -> Published:
    depth = min(PUBLISHED_ERRORS, key=lambda depth: abs(depth - settings.depth))
    protocol = (
        "The paper used SGD for 64,000 steps of 128 images (164 epochs), with the rate cut tenfold twice, the same "
        "shifts and mirroring, and no label smoothing, where we smooth by 0.1."
    )
    if settings.plain:
        protocol += " It gives plain networks as curves alone, which end higher in error the deeper they are."
    return Published({f"2015 paper: ResNet-{depth}, CIFAR-10": 1 - PUBLISHED_ERRORS[depth]}, protocol, "cifar10")


def run(settings: Settings) -> dict[str, float]:
    """Train, test, fill the run folder, and return the final figures."""
    this = Run("resnet", settings)
    settings = this.settings
    images = data.load(settings.data)
    model = ResNet(settings.depth, settings.plain, images.classes, channels=images.train_images.shape[1])
    title = f"Plain network of {settings.depth} layers" if settings.plain else f"ResNet-{settings.depth}"
    return classifiers.train_and_test(
        this, title, model, images, recipe(settings), published(settings), filters=model.conv.weight
    )


use = classifiers.use
