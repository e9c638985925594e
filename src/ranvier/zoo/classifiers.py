"""What the zoo's image classifiers share: their flags, their test, their report, and their use on a user's pictures."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import ranvier as rv
from ranvier import Tensor, nn
from ranvier.core.graph import Array
from ranvier.data import DataError, LabelledImages
from ranvier.report import Table
from ranvier.report.page import Picture
from ranvier.report.table import printable
from ranvier.training import Run
from ranvier.vision import photos, pixels
from ranvier.vision.augment import Augment
from ranvier.zoo.shared import EpochSettings, credit

DIGITS = tuple("0123456789")

_WORTH_COMPILING = 500  # Images. Fewer are done before the compiler would be.
_MOST_LAYERS_PRINTED = 25


@dataclass(frozen=True, kw_only=True)
class ClassifierSettings(EpochSettings):
    """The flags of every classifier. Each has its own defaults."""

    weight_decay: float
    """How strongly the weights are pulled towards zero."""
    shift: int
    """Move each training image by up to this many pixels."""
    validation: float = 0.05
    """The share of the training images to set aside for the learning curves, or 0."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("weight_decay", 0 <= self.weight_decay < math.inf, "0 or more")
        self.require("shift", 0 <= self.shift < 28, "from 0 to 27")
        self.require("validation", 0 <= self.validation <= 0.5, "from 0 to 0.5")


# Using a network


class Answer(NamedTuple):
    path: str
    label: str
    probability: float


class Classifier(nn.Module):
    """A network that gives each image a score for each of `classes`. Images are bytes to 255, or floats to 1."""

    def __init__(self, classes: Sequence[str], input_shape: tuple[int, int, int]) -> None:
        super().__init__()
        self.classes, self.input_shape = tuple(classes), input_shape

    def brightness(self, images: Tensor, *other_shapes: tuple[int, int, int]) -> Tensor:
        """The images as floats from 0 to 1, of shape (N, C, H, W)."""
        x, shapes = rv.as_tensor(images), (self.input_shape, *other_shapes)
        x = x.unsqueeze(1) if x.ndim == 3 and self.input_shape[0] == 1 else x
        if x.shape[1:] not in shapes:
            expected = " or ".join(f"(N, {c}, {h}, {w})" for c, h, w in shapes)
            raise rv.ShapeError(f"Expected images of shape {expected}, but got {x.shape}.")
        return x.to(next(self.parameters()).dtype) * (1 if x.is_floating_point() else 1 / 255)

    def example_input(self) -> Array:
        return np.zeros((1, *self.input_shape), np.uint8)

    def probabilities(self, scores: Array) -> Array:
        return rv.tensor(scores).softmax(1).numpy()

    def read(self, path: str) -> Array:
        """A user's picture, made to look like those that the network learnt from."""
        channels, side, _ = self.input_shape
        if channels == 3:
            return photos.read_photo(path, side)
        from ranvier.vision.figures import read_digit, read_garment

        return resized((read_digit if self.classes == DIGITS else read_garment)(path)[None], side)[0]

    def classify(self, places: photos.File | Sequence[photos.File]) -> tuple[list[Answer], dict[str, str]]:
        """An answer for each picture among these files and folders, and the reason for each file that has none."""
        images, skipped = {}, {}
        for path in photos.find_photos(places):
            try:
                images[path] = self.read(path)
            except DataError as error:
                skipped[path] = str(error)
        if not images:
            raise DataError(" ".join(list(skipped.values())[:5]) or "There are no pictures there.")
        scores = rv.predict(self, np.stack(list(images.values())), compile=len(images) > _WORTH_COMPILING)
        rows = zip(images, self.probabilities(scores))
        return [Answer(path, self.classes[row.argmax()], float(row.max())) for path, row in rows], skipped


def resized(images: Array, side: int) -> Array:
    from PIL.Image import Resampling

    return pixels.resize(images, (side, side), Resampling.BILINEAR)


def use(model: Classifier, pictures: list[Path], /) -> None:
    """Say what each picture shows: one line of file, class and probability, with tabs between.

    Args:
        pictures: Image files of any size, or folders of them.
    """
    answers, skipped = model.classify(pictures)
    for path, label, probability in answers:
        print(printable(path), printable(label), f"{probability:.3f}", sep="\t")
    for line in photos.complaint(skipped).splitlines():
        print(printable(line), file=sys.stderr)


# Training and testing one


@dataclass(frozen=True)
class Published:
    """What a paper reached, and how."""

    accuracies: Mapping[str, float]
    protocol: str
    data: str | None  # The name of the paper's data set, if Ranvier has it.


def train_and_test(
    this: Run[Any],
    title: str,
    model: Classifier,
    images: LabelledImages,
    recipe: dict[str, Any],
    published: Published,
    *,
    filters: Tensor,
    counts: Mapping[str, int] = {},
) -> dict[str, float]:
    """Fit by `recipe`, which has arguments of `rv.fit`; test once; fill the run folder; return the final figures."""
    settings, layers = this.settings, rv.summary(model, model.input_shape)
    source = credit(images)
    is_short = len(layers.layers) <= _MOST_LAYERS_PRINTED
    this.show(f"{title}. {source}", layers if is_short else f"{layers.parameters:,} parameters.")

    shared = {"epochs": settings.epochs, "batch_size": settings.batch_size, "validation": settings.validation or None}
    options: dict[str, Any] = {"schedule": "one_cycle", "metrics": "accuracy"} | shared | recipe
    history = this.fit(model, images.train_images, images.train_labels, **options)

    augment = recipe["augment"] or Augment()
    scores = rv.predict(model, augment.centre(images.test_images))
    accuracy = float((scores.argmax(1) == images.test_labels).mean())
    metrics = {"test_accuracy": accuracy, "parameters": layers.parameters, "connections": layers.connections, **counts}
    if settings.validation:
        metrics["validation_accuracy"] = history["val_accuracy"][-1]
    optimizer = type(recipe["optimizer"](model.parameters())).__name__
    method = f"{optimizer} on a one-cycle schedule for {history['epoch'][-1]:.3g} epochs"
    results = _compared(accuracy, published, images, _protocol(method, augment, settings, images))
    this.record(metrics, results)
    this.report(title, [source, results, this.curves(), *_pictures(images, scores, filters), layers.table])
    return metrics


def _protocol(method: str, augment: Augment, settings: ClassifierSettings, images: LabelledImages) -> str:
    changes = {
        "cropped": augment.crop,
        f"turned by up to {augment.rotate:g} degrees": augment.rotate,
        f"moved by up to {augment.shift} px": augment.shift,
        "mirrored": augment.flip,
    }
    changed = " and ".join(name for name, amount in changes.items() if amount)
    trained = math.floor(round((1 - settings.validation) * len(images.train_labels), 6))
    return (
        f"This run used {method} of {trained:,} images, {f'{changed} at random' if changed else 'not distorted'}, "
        f"and was tested on {len(images.test_labels):,} others."
    )


def _compared(accuracy: float, published: Published, images: LabelledImages, protocol: str) -> Table:
    """Our test figure beside the paper's, and how the two were got."""
    rows = {f"This run: {images.name}": accuracy, **published.accuracies}
    note = f"Published figures are as commonly reported. {published.protocol} {protocol}"
    if images.name != published.data:
        note += " That is other data than the paper's, so the figures are not of the same task."
    cells = [(name, f"{share:.2%}", f"{1 - share:.2%}") for name, share in rows.items()]
    return Table("Result", ("", "Test accuracy", "Test error"), cells, note=note)


def _pictures(images: LabelledImages, scores: Array, filters: Tensor) -> list[Picture]:
    from ranvier.report import plots

    labels, guesses = images.test_labels, scores.argmax(1)
    confusion = plots.confusion_matrix(labels, guesses, images.classes)
    pictures = [Picture("Confusion matrix", confusion, "Test images by their true and their predicted class.")]
    if wrong := (guesses != labels).sum():
        mistakes = plots.worst_mistakes(images.test_images, labels, scores, images.classes)
        pictures.append(Picture("Worst mistakes", mistakes, f"Of {wrong:,} mistakes, those made most confidently."))
    shown = filters.detach().numpy()[:32]
    grid = plots.image_grid(shown, columns=6 if len(shown) <= 12 else 8, signed=True)
    key = "red above zero, blue below" if shown.shape[1] == 1 else "grey is zero"
    return [
        *pictures,
        Picture("First filters", grid, f"The weights of {len(shown)} of the first layer's units: {key}."),
    ]
