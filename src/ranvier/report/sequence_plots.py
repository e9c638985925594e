"""Plots of text, speech and driving."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.cluster import hierarchy

from ranvier.core.graph import Array
from ranvier.report.plots import WIDTH, styled


@styled
def dendrogram(patterns: Array, names: Sequence[str], kinds: Sequence[str]) -> Figure:
    """The rows of `patterns` joined by complete linkage, with a colour for each kind."""
    figure = Figure((WIDTH, 4.2), layout="constrained")
    axes = figure.add_subplot(ylabel="distance")
    links = hierarchy.linkage(patterns, "complete")
    tree = hierarchy.dendrogram(links, labels=names, ax=axes, link_color_func=lambda _: "grey", leaf_rotation=90)
    colours = {kind: f"C{place}" for place, kind in enumerate(sorted(set(kinds)))}
    for label, leaf in zip(axes.get_xticklabels(), tree["leaves"]):
        label.set(color=colours[kinds[leaf]], size=8)
    axes.legend([Line2D([], [], color=colour, marker="s", linestyle="") for colour in colours.values()], colours)
    return figure


@styled
def letter_weights(weights: Array, letters: str) -> Figure:
    """A panel for each unit of (units, window, letters) weights."""
    rows, reach, largest = (len(weights) + 1) // 2, weights.shape[1] // 2, np.abs(weights).max()
    figure = Figure((WIDTH, rows * (0.35 + 0.16 * weights.shape[1])), layout="constrained")
    for place, unit in enumerate(weights, 1):
        axes = figure.add_subplot(rows, 2, place)
        axes.imshow(unit, "RdBu_r", vmin=-largest, vmax=largest)
        axes.set_xticks(range(len(letters)), letters, size=8)
        axes.set_yticks([0, reach, 2 * reach], [f"-{reach}", "0", f"+{reach}"], size=8)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    return figure


@styled
def shaded_text(text: str, values: Array, measure: str, rows: int = 20, columns: int = 72) -> Figure:
    """As much of `text` as fits, with each character on a shade for its value."""
    shades, row, column = np.full((rows, columns), np.nan), 0, 0
    figure = Figure((WIDTH, 0.21 * rows), layout="constrained")
    axes = figure.add_subplot()
    for character, value in zip(text, values):
        if row == rows:
            break
        shades[row, column] = value
        if character.isprintable() and not character.isspace():
            axes.text(column, row, character, family="monospace", ha="center", va="center", in_layout=False)
        row, column = (row + 1, 0) if character == "\n" or column + 1 == columns else (row, column + 1)
    figure.colorbar(axes.imshow(shades, "Oranges", vmin=0, vmax=10, aspect="auto"), label=measure, aspect=30)
    axes.set_axis_off()
    return figure


@styled
def routes(tracks: Mapping[str, tuple[Array, Array]], road_width: float) -> Figure:
    """For each name, a road's centre line and the way that was driven, as rows of x and y."""
    columns = min(len(tracks), 5)
    rows = -(-len(tracks) // columns)
    figure = Figure((WIDTH, rows * (WIDTH / max(columns, 3) + 0.3)), layout="constrained")
    for place, (name, (centre, driven)) in enumerate(tracks.items(), 1):
        axes = figure.add_subplot(rows, columns, place, aspect="equal")
        width = road_width * 72 * WIDTH / max(columns, 3) / np.ptp(centre, axis=0).max()
        axes.fill(*centre.T, fill=False, color="0.8", linewidth=width, joinstyle="round")
        axes.plot(*driven.T, linewidth=0.8, marker="o", markevery=[-1], markersize=4)
        axes.set_title(name, size=9)
        axes.set_axis_off()
    return figure


@styled
def traces(signals: Mapping[str, Array], measure: str) -> Figure:
    """Signals frame by frame."""
    figure = Figure((WIDTH, 3), layout="constrained")
    axes = figure.add_subplot(xlabel="frame", ylabel=measure)
    for name, signal in signals.items():
        axes.plot(signal, label=name, linewidth=1)
    figure.legend(loc="outside upper right", ncols=len(signals))
    return figure
