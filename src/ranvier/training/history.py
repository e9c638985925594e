"""What `fit` returns."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ranvier.io.atomic import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ranvier.nn import Module


class History(dict[str, list[float]]):
    """One value an epoch under "epoch", "lr", "loss", each metric's name and, from validation, "val_loss" and so on.

    An epoch cut short by the time limit comes last, with a fractional number.
    """

    stopped: str | None = None  # Why training ended before its last epoch: "patience", "time limit" or "callback".
    best_epoch: float | None = None  # With `patience`, the epoch whose weights the model was left with.
    seconds = 0.0

    def add(self, figures: dict[str, float]) -> None:
        for name, value in figures.items():
            self.setdefault(name, []).append(value)

    @property
    def last(self) -> dict[str, float]:
        """The figures of the latest epoch."""
        return {name: values[-1] for name, values in self.items()}

    @property
    def kept(self) -> dict[str, float]:
        """The figures of the epoch whose weights the model was left with."""
        place = -1 if self.best_epoch is None else self["epoch"].index(self.best_epoch)
        return {name: values[place] for name, values in self.items()}

    def plot(self, path: str | Path | None = None) -> Figure:
        """The learning curves: written to `path`, or else a pyplot figure, for a notebook or `pyplot.show()`."""
        from ranvier.report.plots import learning_curves

        if path is None:
            from matplotlib import pyplot

            return learning_curves(self, self.best_epoch, pyplot.figure())
        figure = learning_curves(self, self.best_epoch)
        with replacing(path) as temporary:
            figure.savefig(temporary, format=temporary.suffix[1:] or "png", dpi=144)
        return figure

    def report(
        self,
        path: str | Path,
        model: Module | None = None,
        *,
        train: tuple[Any, Any] | None = None,
        test: tuple[Any, Any] | None = None,
        classes: Sequence[object] | None = None,
    ) -> None:
        """Write the HTML report: the curves, and whether the run over- or underfits.

        With the `model` and pairs (x, y) for `train` and `test`, it also has the test figures beside a trivial and a
        linear baseline, and the model's mistakes. `classes` are the names of the labels.
        """
        from ranvier.training.reporting import write_history

        write_history(path, self, model, train, test, classes)
