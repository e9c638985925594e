"""Plots that judge predictions and compare runs."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ranvier.core.graph import Array
from ranvier.report.plots import WIDTH, short_label, styled

_MOST_POINTS = 5000


@styled
def calibration(chances: Array, came_true: Array) -> Figure:
    """How often something came true against the probability that it was given, in groups of equal size."""
    groups = np.array_split(np.argsort(chances, kind="stable"), np.clip(len(chances) // 20, 1, 10))
    figure = Figure((WIDTH, 3.6), layout="constrained")
    curve, spread = figure.subplots(1, 2)
    curve.plot([0, 1], [0, 1], color="grey", linestyle=":", label="perfect")
    curve.plot(*([values[rows].mean() for rows in groups] for values in (chances, came_true)), "o-", label="this model")
    curve.set(xlabel="probability given", ylabel="share that came true")
    curve.yaxis.set_major_formatter(PercentFormatter(1))
    curve.legend()
    spread.hist(chances, bins=20, range=(0, 1))
    spread.set(xlabel="probability given", ylabel="examples")
    spread.yaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    for axes in (curve, spread):
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


@styled
def residuals(values: Array, guesses: Array) -> Figure:
    """True against predicted values, and the spread of the errors."""
    some = np.random.default_rng(0).permutation(len(values))[:_MOST_POINTS]
    figure = Figure((WIDTH, 3.8), layout="constrained")
    cloud, spread = figure.subplots(1, 2)
    cloud.scatter(guesses[some], values[some], s=9, alpha=float(np.clip(300 / len(some), 0.2, 0.8)), linewidths=0)
    cloud.axline((float(values[0]),) * 2, slope=1, color="grey", linestyle=":")
    cloud.set(xlabel="predicted", ylabel="true")
    spread.hist(values - guesses, bins=int(np.clip(len(values) ** 0.5, 5, 60)))
    spread.axvline(0, color="grey", linestyle=":")
    spread.set(xlabel="true minus predicted", ylabel="examples")
    for axes in (cloud, spread):
        axes.locator_params(nbins=5)
    return figure


@styled
def bars(values: Mapping[str, float], measure: str) -> Figure:
    """A bar for each name, from the top down."""
    figure = Figure((WIDTH, 0.8 + 0.27 * len(values)), layout="constrained")
    axes = figure.add_subplot(xlabel=measure)
    axes.barh(range(len(values)), list(values.values()), tick_label=[short_label(name) for name in values])
    axes.set_ylim(len(values) - 0.4, -0.6)
    axes.grid(axis="x", alpha=0.25)
    return figure


@styled
def overlaid_curves(histories: Mapping[str, Mapping[str, Sequence[float]]]) -> Figure:
    """A panel for each figure that the runs recorded, training beside validation, with a colour for each run."""
    recorded = dict.fromkeys(name.removeprefix("val_") for history in histories.values() for name in history)
    names = [name for name in recorded if name not in ("epoch", "lr")]
    figure = Figure((WIDTH, 0.5 + 3 * len(names)), layout="constrained")
    lines = {}
    for name, panels in zip(names, figure.subplots(len(names), 2, squeeze=False, sharey="row")):
        for axes, (part, key) in zip(panels, {"training": name, "validation": f"val_{name}"}.items()):
            axes.set(title=f"{part} {short_label(name)}", xlabel="epoch")
            axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
            axes.grid(alpha=0.25)
            for place, (run, history) in enumerate(histories.items()):
                if values := history.get(key):
                    epochs = history.get("epoch", range(1, len(values) + 1))
                    (lines[run],) = axes.plot(epochs, values, f"C{place % 10}", marker="." if len(values) <= 50 else "")
            axes.set_visible(bool(axes.lines))
    figure.legend(lines.values(), [short_label(run[-24:]) for run in lines], loc="outside upper center", ncols=4)
    return figure
