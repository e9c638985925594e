"""What a run on photos prints, and its report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from ranvier.core.graph import Array
from ranvier.report import Table, baselines, scores
from ranvier.report.page import Picture, Section
from ranvier.training import Run
from ranvier.vision import pixels
from ranvier.vision.listing import as_text
from ranvier.workflows.images.classifier import ImageClassifier
from ranvier.workflows.images.splitting import Part, Parts

_THUMBNAIL = (12, 12)  # What the linear baseline sees.
_MOST_FOR_A_BASELINE = 5000
_MOST_LISTED = 20


def skipped_table(skipped: dict[str, str]) -> list[Table]:
    rows = [(as_text(reason),) for reason in list(skipped.values())[:_MOST_LISTED]]
    more = f"And {len(skipped) - len(rows):,} more." if len(skipped) > len(rows) else ""
    return [Table("Skipped", ("Why",), rows, note=more)] if skipped else []


def understood(model: ImageClassifier, parts: Parts) -> list[str | Table]:
    """The task, the split, and whatever the user should know about their files."""
    network = {
        "small": "a convolutional network, trained from scratch",
        "resnet18": "a new last layer on a pretrained ResNet-18, which sees each image once before training begins",
    }
    task = (
        f"Telling {len(parts.classes):,} classes apart, in images squeezed to {model.size} x {model.size} pixels, "
        f"with {network[model.network]}."
    )
    named = {"Training": parts.train, "Validation": parts.validation, "Test": parts.test}
    counts = np.stack([np.bincount(part.labels, minlength=len(parts.classes)) for part in named.values()], 1)
    rows = [(name, *(f"{n:,}" for n in row)) for name, row in zip(parts.classes[:_MOST_LISTED], counts)]
    if len(parts.classes) > _MOST_LISTED:
        rows.append((f"{len(parts.classes) - _MOST_LISTED:,} more", *(f"{n:,}" for n in counts[_MOST_LISTED:].sum(0))))
    sources = " ".join(f"{name}: {as_text(part.source)}." for name, part in named.items() if part.paths)
    split = Table("Images", ("Class", *named), rows, ("All", *(f"{n:,}" for n in counts.sum(0))), sources)
    leak = []
    if copies := parts.copies():
        leak = [f"{copies:,} of the test images are also training images, so the test figures are too good."]
    return [task, split, *leak, *skipped_table(parts.skipped)]


def _linear_baseline(train: Part, test: Part, classes: int) -> Array:
    def inputs(images: Array) -> Array:
        chunks = np.array_split(images, len(images) // 256 + 1)
        small = np.concatenate([pixels.resize(chunk, _THUMBNAIL, Image.Resampling.BOX) for chunk in chunks])
        return small.reshape(len(images), -1) / np.float32(255) - 0.5

    rows = baselines.some_rows(len(train.labels), _MOST_FOR_A_BASELINE)
    return baselines.linear_probabilities(inputs(train.images[rows]), train.labels[rows], inputs(test.images), classes)


def _mistakes(test: Part, probabilities: Array, classes: Sequence[str]) -> list[Section]:
    from ranvier.report import plots, sections

    worst, table = sections.class_mistakes(test.labels, probabilities, classes)
    if not len(worst):
        return []
    grid = plots.worst_mistakes(test.images, test.labels, np.log(probabilities.clip(1e-30)), classes)
    files = {"File": [as_text(test.paths[row]) for row in worst]}
    return [Picture("Misread images", grid, "As the network saw them."), sections.with_columns(table, files, [])]


def conclude(
    this: Run[Any], model: ImageClassifier, parts: Parts, x: Array, x_test: Array, opening: Sequence[Section]
) -> dict[str, float]:
    """Test the model beside the baselines, and write result.json and the report. `x` is what it was trained on."""
    train, test, classes = parts.train, parts.test, parts.classes
    probabilities, some = model.probabilities(x_test), baselines.some_rows(len(x), 1000)
    found = {
        "test": scores.class_scores(test.labels, probabilities),
        "linear": scores.class_scores(test.labels, _linear_baseline(train, test, len(classes))),
        "trivial": scores.class_scores(test.labels, scores.class_shares(train.labels, len(classes), len(x_test))),
        "train": scores.class_scores(train.labels[some], model.probabilities(x[some])),
    }
    titles = ("This model", "Linear model on 12 x 12 pixels", "Always the commonest class")
    results = scores.scores_table("Result", dict(zip(titles, found.values())), f"On {len(x_test):,} test images.")
    metrics = {f"{part}_{name}": value for part, figures in found.items() for name, value in figures.items()}
    this.record(metrics, results)
    verdict = scores.verdict(this.history, None, **found)
    if model.network == "small" and found["test"]["accuracy"] < 0.9:
        verdict += " For photos, --pretrained is usually far more accurate."
    this.show(verdict)

    from ranvier.report.sections import class_sections

    judged = [*class_sections(test.labels, probabilities, classes), *_mistakes(test, probabilities, classes)]
    this.report("Image classifier", [opening[0], results, verdict, *opening[1:], this.curves(), *judged])
    return metrics
