"""The plots of a report. Each is a figure of its own, so pyplot's global state is left alone."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ranvier.core.graph import Array
from ranvier.report.table import printable

WIDTH = 9  # Inches.
_LONGEST_LABEL = 24
_MOST_CLASSES_NAMED = 30

styled = matplotlib.rc_context(
    {
        "text.parse_math": False,  # A label such as "$5 to $10" is not a formula.
        "text.usetex": False,
        "font.size": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
    }
)


def short_label(text: object) -> str:
    shown = printable(text)
    return shown if len(shown) <= _LONGEST_LABEL else f"{shown[: _LONGEST_LABEL - 1]}…"


@styled
def learning_curves(
    history: Mapping[str, Sequence[float]], best_epoch: float | None = None, figure: Figure | None = None
) -> Figure:
    """The loss and each metric by epoch, with training and validation side by side. Draws on `figure` if given."""
    names = [name for name in history if name not in ("epoch", "lr") and not name.startswith("val_")]
    if not names:
        raise ValueError("There is nothing to plot: this history has no epochs.")
    epochs, columns = history["epoch"], min(len(names), 2)
    rows = math.ceil(len(names) / columns)
    figure = figure or Figure()
    figure.set(size_inches=(WIDTH if columns > 1 else 6, 3.3 * rows), layout_engine="constrained")
    for place, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, columns, place, xlabel="epoch", title=short_label(name))
        curves = {"training": history[name], "validation": history.get(f"val_{name}")}
        shown = {part: values for part, values in curves.items() if values is not None}
        for part, values in shown.items():
            axes.plot(epochs, values, label=part, marker="." if len(epochs) <= 50 else "")
        if best_epoch is not None:
            axes.axvline(best_epoch, color="grey", linestyle=":", label="weights kept")
        everything = np.concatenate(list(shown.values()))
        if name == "accuracy":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        elif "score" not in name and everything.max() > 20 * everything.min() > 0:
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("")
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
        axes.grid(alpha=0.25)
        axes.legend()
    return figure


@styled
def confusion_matrix(labels: Array, guesses: Array, classes: Sequence[object]) -> Figure:
    """How often each class was taken for each other. `labels` and `guesses` are places in `classes`."""
    size = len(classes)
    counts = np.zeros((size, size), np.int64)
    np.add.at(counts, (labels, guesses), 1)
    figure = Figure((7, 6.4), layout="constrained")
    axes = figure.add_subplot(xlabel="predicted class", ylabel="true class")
    # Mistakes are rare and are the point of the picture, so small counts get more than their share of colour.
    shade = PowerNorm(0.35, 0, max(1, counts.max()))
    axes.imshow(counts, cmap="Blues", norm=shade)
    axes.spines[:].set_visible(False)
    if size <= _MOST_CLASSES_NAMED:
        names = [short_label(name) for name in classes]
        slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(range(size), names, **(slanted if max(map(len, names)) > 3 else {}))
        axes.set_yticks(range(size), names)
        for row, column in np.argwhere(counts):
            colour = "white" if shade(counts[row, column]) > 0.6 else "black"
            axes.text(
                column, row, counts[row, column], color=colour, ha="center", va="center", size=min(10, 130 / size)
            )
    return figure


@styled
def image_grid(images: Array, captions: Sequence[str] = (), columns: int = 8, signed: bool = False) -> Figure:
    """Grey or colour (N, C, H, W) images on one scale. With `signed`, as for filters, red is above 0 and blue below."""
    rows = max(1, math.ceil(len(images) / columns))
    letters = 112 // columns
    wrapped = ["\n".join(textwrap.fill(short_label(line), letters) for line in text.split("\n")) for text in captions]
    caption_height = 0.17 * max((text.count("\n") + 1 for text in wrapped), default=0)
    cell = WIDTH / columns
    row_height = cell + caption_height
    figure = Figure((WIDTH, rows * row_height))
    low, high = float(images.min(initial=0)), float(images.max(initial=0))
    if signed:
        low, high = min(low, -high), max(high, -low)
    for place, image in enumerate((images - low) / (high - low or 1)):
        row, column = divmod(place, columns)  # Placed by hand, since a layout engine takes longer than the drawing.
        inches = np.array([column * cell + 0.05, (rows - 1 - row) * row_height + 0.03, cell - 0.1, cell - 0.1])
        axes = figure.add_axes(tuple(inches / np.tile(figure.get_size_inches(), 2)))
        axes.set_axis_off()
        axes.imshow(image.transpose(1, 2, 0), "RdBu_r" if signed else "gray", vmin=0, vmax=1, interpolation="nearest")
        if wrapped:
            axes.set_title(wrapped[place], size=9, pad=3, y=1)
    return figure


def worst_mistakes(images: Array, labels: Array, scores: Array, classes: Sequence[object], most: int = 24) -> Figure:
    """The misread images whose true class was outscored by the widest margin, worst first."""
    guesses = scores.argmax(1)
    margins = scores.max(1) - scores[np.arange(len(labels)), labels]
    wrong = np.flatnonzero(guesses != labels)
    worst = wrong[np.argsort(-margins[wrong], kind="stable")[:most]]
    return image_grid(images[worst], [f"{classes[labels[row]]}\nas {classes[guesses[row]]}" for row in worst])


@styled
def image_rows(rows: Array, names: Sequence[str] = ()) -> Figure:
    """Grey images from 0 to 1, of shape (rows, columns, 1, H, W), side by side and with a name for each row."""
    count, columns, _, height, width = rows.shape
    spaced = np.pad(rows[:, :, 0], [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=1)
    room = WIDTH - (1.3 if names else 0)
    figure = Figure((WIDTH, room * count * (height + 2) / (columns * (width + 2)) + 0.1), layout="compressed")
    axes = figure.add_subplot(frame_on=False, xticks=[])
    axes.imshow(np.block([list(row) for row in spaced]), "gray", vmin=0, vmax=1, interpolation="nearest")
    axes.set_yticks((np.arange(len(names)) + 0.5) * (height + 2), [short_label(name) for name in names])
    axes.tick_params(length=0)
    return figure


@styled
def class_shares(epochs: Sequence[float], shares: Mapping[str, Sequence[float]]) -> Figure:
    """Each class's share of the whole by epoch, as bands on top of one another."""
    figure = Figure((WIDTH, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel="epoch", ylabel="share of samples", ylim=(0, 1), xmargin=0)
    axes.stackplot(epochs, *shares.values(), labels=[short_label(name) for name in shares], edgecolor="white")
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right center", reverse=True)
    return figure
