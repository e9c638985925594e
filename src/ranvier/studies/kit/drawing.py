"""One look for every figure. Series differ in dashes or markers as well as in colour."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ranvier.core.graph import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#000000", "#56B4E9")
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)), (0, (1, 3)))
_MARKERS = "os^DvPX"
_WIDTH = 9  # Inches.
_MOST_MARKED = 12


def panels(count: int, columns: int | None = None, height: float = 3.3) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, in one row unless `columns` is given. `height` is that of a row, in inches."""
    from matplotlib.figure import Figure

    columns = columns or count
    rows = math.ceil(count / columns)
    figure = Figure((_WIDTH if columns > 1 else 6.5, height * rows), layout="constrained")
    for place in range(count):
        axes = figure.add_subplot(rows, columns, place + 1)
        axes.set_prop_cycle(color=COLOURS, linestyle=_DASHES)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
        axes.set_axisbelow(True)
        axes.title.set_fontsize(11)
    return figure, figure.axes


def curves(axes: Axes, x: Any, series: Mapping[Any, Any], legend: bool = True) -> None:
    """A line through the mean of each series of (seeds, points), in a band from its lowest seed to its highest."""
    from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

    for (name, values), marker in zip(series.items(), itertools.cycle(_MARKERS)):
        rows = np.atleast_2d(values)
        [line] = axes.plot(x, rows.mean(0), label=str(name), marker=marker if len(x) <= _MOST_MARKED else "", ms=4)
        axes.fill_between(x, rows.min(0), rows.max(0), color=line.get_color(), alpha=0.15, linewidth=0)
    if axes.get_xscale() == "log" and len(x) <= _MOST_MARKED:
        axes.set_xticks(x, [f"{value:g}" for value in x])
        axes.set_xticks([], minor=True)
    elif axes.get_xscale() == "linear" and np.asarray(x).dtype.kind == "i":
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    if axes.get_yscale() == "log" and np.ptp(np.log10(axes.get_ylim())) < 3:
        axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
        axes.yaxis.set_major_formatter("{x:g}")
    if legend and len(series) > 1:
        axes.legend(fontsize=9, edgecolor="none")


def dots(axes: Axes, series: Mapping[Any, Any]) -> None:
    """A row for each series, with a dot for each seed and a bar at their mean."""
    for row, values in enumerate(series.values()):
        axes.scatter(values, np.full(len(values), row), s=28, color=COLOURS[0], alpha=0.45, linewidth=0)
        axes.vlines(np.mean(values), row - 0.25, row + 0.25, color="black")
    axes.set_yticks(range(len(series)), map(str, series))
    axes.set_ylim(len(series) - 0.5, -0.5)


def scatter(axes: Axes, points: Array, labels: Array, size: float = 14) -> None:
    """Points in the plane, with a colour and a marker for each class."""
    for label, colour, marker in zip(np.unique(labels), COLOURS, "o^sD"):
        x, y = points[labels == label].T
        axes.scatter(x, y, s=size, color=colour, marker=marker, linewidth=0)
    axes.set(xlabel="$x_1$", ylabel="$x_2$")


def show_images(axes: Axes, images: Array, title: str, columns: int = 8, signed: bool = False) -> None:
    """Images of (N, H, W) as one mosaic, each on its own scale. With `signed`, red is above zero and blue below."""
    scaled = images / np.abs(images).max((1, 2), keepdims=True).clip(1e-12)
    framed = np.pad(scaled, ((0, -len(images) % columns), (0, 1), (0, 1)), constant_values=np.nan)
    mosaic = np.vstack([np.hstack(list(row)) for row in framed.reshape(-1, columns, *framed.shape[1:])])
    axes.imshow(mosaic, "RdBu_r" if signed else "gray", vmin=-1 if signed else 0, vmax=1, interpolation="nearest")
    axes.set(title=title)
    axes.set_axis_off()


def percent(axis: Axis) -> None:
    """Label shares as percentages."""
    axis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
