"""AlexNet, the network whose win on ImageNet turned computer vision to deep learning.

Krizhevsky, Sutskever and Hinton, "ImageNet classification with deep convolutional neural networks", 2012. Five
convolutions and three dense layers, with ReLU, response normalisation, overlapping pooling, dropout and augmentation.
The full network reads photos of 227 x 227. The reduced one has the same parts, scaled to 32 x 32.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ranvier import Tensor, data, nn, optim
from ranvier.core.graph import Array
from ranvier.training import Run, hold_out
from ranvier.vision import listing, photos
from ranvier.vision.augment import Augment
from ranvier.zoo import classifiers
from ranvier.zoo.classifiers import Classifier, ClassifierSettings, Published

Variant = Literal["full", "reduced"]

PHOTO_SIDE = {"full": 256, "reduced": 32}
WINDOW = 227  # The part of a photo that the full network sees.


@dataclass(frozen=True, kw_only=True)
class Settings(ClassifierSettings):
    """Train AlexNet to name what photos show."""

    data: str = "cifar10"
    """cifar10, which is downloaded once, or a folder with a folder of photos for each class."""
    variant: Variant | None = None
    """By default the reduced network for CIFAR-10, and the full one for a folder."""
    epochs: int = 22
    lr: float = 0.002
    """The peak of the one-cycle learning rate. The full network, whose layers are far wider, takes a tenth of it."""
    weight_decay: float = 0.1
    shift: int = 2
    """Move each training image by up to this many pixels. The full network takes a window at random instead."""
    validation: float = 0.04

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("variant", (self.data, self.variant) != ("cifar10", "full"), "reduced for CIFAR-10's small images")


# The network


def full_features() -> nn.Sequential:
    """The paper split the maps between two GPUs, which is why three convolutions are in two groups."""
    # The paper's 0.0001 multiplies a sum of five squares, and this layer's alpha their mean.
    norm: dict[str, Any] = {"size": 5, "alpha": 5 * 1e-4, "beta": 0.75, "k": 2}
    return nn.Sequential(
        *(nn.Conv2d(3, 96, 11, stride=4), nn.ReLU(), nn.LocalResponseNorm(**norm), nn.MaxPool2d(3, 2)),
        *(nn.Conv2d(96, 256, 5, padding=2, groups=2), nn.ReLU(), nn.LocalResponseNorm(**norm), nn.MaxPool2d(3, 2)),
        *(nn.Conv2d(256, 384, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(384, 384, 3, padding=1, groups=2), nn.ReLU()),
        *(nn.Conv2d(384, 256, 3, padding=1, groups=2), nn.ReLU(), nn.MaxPool2d(3, 2)),
    )


def reduced_features() -> nn.Sequential:
    """Pooling comes before normalisation, which then has a quarter of the work."""
    return nn.Sequential(
        *(nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(3, 2, 1), nn.LocalResponseNorm(5, alpha=1)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(3, 2, 1), nn.LocalResponseNorm(5, alpha=1)),
        *(nn.Conv2d(64, 96, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(96, 96, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(96, 96, 3, padding=1), nn.ReLU(), nn.MaxPool2d(3, 2)),
    )


def dense_layers(inputs: int, width: int, classes: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Linear(inputs, width), nn.ReLU(), nn.Dropout(dropout)),
        *(nn.Linear(width, width), nn.ReLU(), nn.Dropout(dropout)),
        nn.Linear(width, classes),
    )


class AlexNet(Classifier):
    """A score for each class, for colour images of 227 x 227, or 32 x 32 if reduced. `classes` is names or a count."""

    def __init__(self, variant: Variant = "full", classes: Sequence[str] | int = 1000) -> None:
        if variant not in ("full", "reduced"):
            raise ValueError(f'variant is "full" or "reduced", but got {variant!r}.')
        if isinstance(classes, int) and not 1 <= classes <= 1_000_000:
            raise ValueError(f"classes is names, or a count from 1 to 1,000,000, but got {classes}.")
        names = [str(number) for number in range(classes)] if isinstance(classes, int) else classes
        super().__init__(names, (3, WINDOW, WINDOW) if variant == "full" else (3, 32, 32))
        self.variant = variant
        if variant == "full":
            self.features, self.classifier = full_features(), dense_layers(256 * 6 * 6, 4096, len(names), dropout=0.5)
        else:
            self.features, self.classifier = reduced_features(), dense_layers(96 * 3 * 3, 256, len(names), dropout=0.1)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight)

    def forward(self, images: Tensor) -> Tensor:
        x = (self.brightness(images) - 0.5) * 4  # Photos then have a mean near 0 and a deviation near 1.
        return self.classifier(self.features(x).flatten(1))

    def read(self, path: str) -> Array:
        return Augment(crop=self.input_shape[1:]).centre(photos.read_photo(path, PHOTO_SIDE[self.variant])[None])[0]


# Training


def recipe(settings: Settings, variant: Variant) -> dict[str, Any]:
    """The arguments of `rv.fit`."""
    is_full = variant == "full"
    lr = settings.lr / 10 if is_full else settings.lr
    return {
        "loss": nn.CrossEntropyLoss(label_smoothing=0.1),
        "optimizer": lambda parameters: optim.AdamW(parameters, lr, weight_decay=settings.weight_decay),
        "augment": Augment(crop=WINDOW, flip=True) if is_full else Augment(shift=settings.shift, flip=True, fill=128),
    }


def read_folder(root: Path, side: int) -> tuple[data.LabelledImages, str]:
    """A user's photos, and what was left out. The test is on their test or else validation folder, or else a fifth."""
    if not root.is_dir():
        raise NotADirectoryError(f"--data is cifar10 or a folder of photos, but there is no folder called {root}.")
    parts = listing.part_folders(root)
    train = photos.read_folder(parts.get("train", root), side)
    if len(train.classes) < 2:
        raise data.DataError(
            f"{root} has only the class {train.classes[0]!r}. Give each of two or more its own folder."
        )
    if test_folder := parts.get("test") or parts.get("validation"):
        test = photos.read_folder(test_folder, side, classes=train.classes)
        arrays = train.images, train.labels, test.images, test.labels
        credit, skipped = f"the photos in {parts['train']}, tested on {test_folder}", train.skipped | test.skipped
    else:
        kept, tested = hold_out(train.labels, 0.2)
        arrays = train.images[kept], train.labels[kept], train.images[tested], train.labels[tested]
        credit, skipped = f"the photos in {root}, with a fifth set aside for the test", train.skipped
    return data.LabelledImages(*arrays, tuple(train.classes), root.resolve().name, credit), photos.complaint(skipped)


# Evaluation

PUBLISHED = {
    "full": Published(
        {"2012 paper: ImageNet, 1,000 classes": 0.625},
        "The paper used SGD for 90 epochs of 1.2 million photos, with their colours changed at random too, and "
        "averaged ten windows of each test photo, where we take the central one.",
        data=None,
    ),
    "reduced": Published(
        {"2012 paper: CIFAR-10": 0.89, "The same, without normalisation": 0.87},
        "For CIFAR-10 the paper used another network, of four layers, and does not say for how long it was trained.",
        data="cifar10",
    ),
}


def run(settings: Settings) -> dict[str, float]:
    """Train, test, fill the run folder, and return the final figures."""
    this = Run("alexnet", settings)
    settings = this.settings
    variant: Variant = settings.variant or ("reduced" if settings.data == "cifar10" else "full")
    if settings.data == "cifar10":
        images = data.load("cifar10")
    else:
        images, complaint = read_folder(Path(settings.data).expanduser(), PHOTO_SIDE[variant])
        this.show(*complaint.splitlines())
    model = AlexNet(variant, images.classes)
    title, filters = f"AlexNet ({variant})", next(model.parameters())
    return classifiers.train_and_test(
        this, title, model, images, recipe(settings, variant), PUBLISHED[variant], filters=filters
    )


use = classifiers.use
