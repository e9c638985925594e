"""LeNet-5, the convolutional network that read the digits on cheques.

LeCun, Bottou, Bengio and Haffner, "Gradient-based learning applied to document recognition", 1998. Beside it stands
the network that tutorials now give the same name, with ReLU, max pooling and a linear output.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import Tensor, data, nn, optim
from ranvier.report import RunSettings, Table
from ranvier.report.page import Picture
from ranvier.training import Run
from ranvier.vision.augment import Augment

Variant = Literal["1998", "modern"]


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings):
    """Train LeNet-5 to read handwritten digits."""

    data: Literal["mnist-sample", "mnist", "fashion-mnist"] = "mnist-sample"
    """The sample of 5,000 digits comes with Ranvier. The others are downloaded once."""
    variant: Variant = "1998"
    """The paper's network, or the modern one with ReLU and max pooling."""
    epochs: int = 30
    """Passes over the training images."""
    batch_size: int = 64
    """Images in each step."""
    lr: float = 0.01
    """The peak of the one-cycle learning rate."""
    weight_decay: float = 0.05
    """The decay of AdamW."""
    shift: int = 1
    """Move each training image by up to this many pixels."""
    validation: float = 0.05
    """The share of the training images to set aside for the learning curves, or 0."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("epochs", self.epochs >= 1, "1 or more")
        self.require("batch_size", self.batch_size >= 1, "1 or more")
        self.require("lr", 0 < self.lr < math.inf, "above 0")
        self.require("weight_decay", 0 <= self.weight_decay < math.inf, "0 or more")
        self.require("shift", 0 <= self.shift < 28, "from 0 to 27")
        self.require("validation", 0 <= self.validation <= 0.5, "from 0 to 0.5")


# The network

# The maps of S2 that each map of C3 reads: every run of three, every run of four, three broken sets of four, and all.
C3_SOURCES = [
    *([(first + step) % 6 for step in range(run)] for run in (3, 4) for first in range(6)),
    *([(first + step) % 6 for step in (0, 1, 3, 4)] for first in range(3)),
    list(range(6)),
]

# What F6 should show for each class, on 7 x 12 units.
DIGITS = """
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

    def forward(self, x: Tensor) -> Tensor:
        bank = self.wiring @ self.weight.flatten(1)
        return F.conv2d(x, bank.reshape(len(self.bias), -1, *self.weight.shape[1:]), self.bias)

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


class LeNet5(nn.Module):
    """Ten scores for each light-on-dark image of 28 x 28 or 32 x 32: bytes to 255, or floats to 1. The highest wins."""

    def __init__(self, variant: Variant = "1998") -> None:
        super().__init__()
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
        self.output = RBF(DIGITS) if is_original else nn.Linear(84, 10)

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
        x = rv.as_tensor(images)
        x = x.unsqueeze(1) if x.ndim == 3 else x
        if x.shape[1:] not in ((1, 28, 28), (1, 32, 32)):
            raise rv.ShapeError(f"Expected grey images of shape (N, 1, 28, 28) or (N, 1, 32, 32), but got {x.shape}.")
        brightest = 1 if x.is_floating_point() else 255
        x = x.to(self.C1.weight.dtype) * (1.275 / brightest)
        return F.pad(x, [(32 - x.shape[-1]) // 2] * 4) - 0.1


# Training


def rbf_loss(scores: Tensor, labels: Tensor, j: float = 1.0) -> Tensor:
    """y_label + log(exp(-j) + Σ exp(-y)), for distances y: pull the right one down, and push up any rival below j."""
    return F.cross_entropy(F.pad(scores, (0, 1), value=-j), labels)


def recipe(settings: Settings) -> dict[str, Any]:
    """The arguments of `rv.fit`."""
    return {
        "loss": rbf_loss if settings.variant == "1998" else "cross_entropy",
        "metrics": "accuracy",
        "optimizer": lambda parameters: optim.AdamW(parameters, settings.lr, weight_decay=settings.weight_decay),
        "schedule": "one_cycle",
        "epochs": settings.epochs,
        "batch_size": settings.batch_size,
        "augment": Augment(shift=settings.shift) if settings.shift else None,
        "validation": settings.validation or None,
    }


# Evaluation


def compared(accuracy: float, settings: Settings, images: data.LabelledImages) -> Table:
    """Our test figure beside the paper's, and how the two were got."""
    ours = f"This run: {settings.variant} network, {settings.data}"
    rows = [(ours, accuracy), ("1998 paper: MNIST", 0.9905), ("1998 paper: MNIST with distortions", 0.992)]
    moved = f"moved at random by up to {settings.shift} px" if settings.shift else "not distorted"
    note = (
        "The paper's figures are as commonly reported, from 60,000 training digits and a second-order method. "
        f"This run used AdamW on {(1 - settings.validation) * len(images.train_labels):,.0f} images, {moved}, "
        f"and was tested on {len(images.test_labels):,} others."
    )
    if settings.data != "mnist":
        note += " That is other data than the paper's, so the figures are not of the same task."
    cells = [(name, f"{share:.2%}", f"{1 - share:.2%}") for name, share in rows]
    return Table("Result", ("", "Test accuracy", "Test error"), cells, note=note)


def pictures(model: LeNet5, images: data.LabelledImages, scores: Any) -> list[Picture]:
    from ranvier.report import plots

    labels, guesses = images.test_labels, scores.argmax(1)
    confusion = plots.confusion_matrix(labels, guesses, images.classes)
    mistakes = plots.worst_mistakes(images.test_images, labels, scores, images.classes)
    filters = plots.image_grid(model.C1.weight.detach().numpy(), [f"map {n}" for n in range(6)], columns=6, signed=True)
    return [
        Picture("Confusion matrix", confusion, "Test images by their true and their predicted class."),
        Picture("Worst mistakes", mistakes, f"Of {(guesses != labels).sum():,} mistakes, those made most confidently."),
        Picture("First filters", filters, "The weights of C1: red above zero, blue below."),
    ]


def run(settings: Settings) -> dict[str, float]:
    """Train, test, fill the run folder, and return the final figures."""
    this = Run("lenet5", settings)
    settings = this.settings
    images, model = data.load(settings.data), LeNet5(settings.variant)
    title, layers = f"LeNet-5 ({settings.variant})", rv.summary(model, (1, 32, 32))
    source = f"Data: {images.credit}."
    if settings.data == "mnist-sample":
        source += " This is the sample that comes with Ranvier; --data mnist trains on the full set."
    this.show(f"{title}. {source}", layers)

    history = this.fit(model, images.train_images, images.train_labels, **recipe(settings))

    scores = rv.predict(model, images.test_images)
    accuracy = float((scores.argmax(1) == images.test_labels).mean())
    metrics = {"test_accuracy": accuracy, "parameters": layers.parameters, "connections": layers.connections}
    if settings.validation:
        metrics["validation_accuracy"] = history["val_accuracy"][-1]
    results = compared(accuracy, settings, images)
    this.record(metrics, results)
    this.report(title, [source, results, this.curves(), *pictures(model, images, scores), layers.table])
    return metrics
