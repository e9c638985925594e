"""The report of a history from `fit`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.preprocessing import StandardScaler

from ranvier.core.graph import Array
from ranvier.nn import Module
from ranvier.report import baselines, plots, sections
from ranvier.report.page import Picture, Section, write_report
from ranvier.report.scores import class_scores, class_shares, figure, scores_table, value_scores, verdict
from ranvier.report.table import Table
from ranvier.training.history import History
from ranvier.training.prediction import predict

_MOST_COLUMNS_SHUFFLED = 200


def write_history(
    path: str | Path, history: History, model: Module | None, train: Any, test: Any, classes: Sequence[object] | None
) -> None:
    given = [part is not None for part in (model, train, test)]
    if any(given) and not all(given):
        raise ValueError("Test figures need all three of the model, train=(x, y) and test=(x, y).")
    curves = sections.curves(history, history.best_epoch)
    if model is None:
        figures = Table("Result", ("Figure", "Value"), [(name, figure(value)) for name, value in history.kept.items()])
        parts: list[Section] = [verdict(history, history.best_epoch), figures, curves]
    else:
        sentence, result, *details = _Trial(model, train, test, classes).parts(history)
        parts = [sentence, result, curves, *details]
    write_report(path, "Training report", parts)


class _Trial:
    """A model that predicts one class or some values for each row, with the rows that it did and did not train on."""

    def __init__(self, model: Module, train: Any, test: Any, classes: Sequence[object] | None) -> None:
        self.model = model
        (x, y), (self.x, self.y) = (map(np.asarray, pair) for pair in (train, test))
        some = baselines.some_rows(len(x), baselines.MOST_CELLS // x[0].size)
        self.train_x, self.train_y = x[some], y[some]
        outputs, targets = predict(model, self.x[:1])[0], self.y[0].size
        is_binary = outputs.size == targets == 1 and np.isin(y, (0, 1)).all()
        self.classes: Sequence[object] = ()
        if is_binary or (outputs.ndim == 1 and outputs.size > targets == 1):
            count = max(outputs.size, 2)
            self.classes = range(count) if classes is None else classes
            if len(self.classes) != count:
                raise ValueError(f"classes has {len(self.classes)} names, but the model has {count} classes.")
            self.y, self.train_y = self.y.ravel().astype(int), self.train_y.ravel().astype(int)
        elif outputs.size == targets:
            self.y, self.train_y = (each.reshape(len(each), -1).astype(float) for each in (self.y, self.train_y))
        else:
            raise ValueError(
                f"Test figures need one label, or one value an output, for each row. This model gives {outputs.shape} "
                f"for a target of {self.y[0].shape}. Leave out the model to report the curves alone."
            )
        # Raw scores all but never look like probabilities on every row.
        outputs = predict(model, self.train_x).reshape(len(some), -1)
        is_within = ((outputs >= 0) & (outputs <= 1)).all()
        self.gives_probabilities = is_within and (is_binary or np.allclose(outputs.sum(1), 1, atol=1e-3))

    def predicted(self, x: Array) -> Array:
        outputs = predict(self.model, x).reshape(len(x), -1)
        if not self.classes:
            return outputs
        if outputs.shape[1] == 1:
            outputs = np.hstack([1 - outputs if self.gives_probabilities else np.zeros_like(outputs), outputs])
        return outputs if self.gives_probabilities else softmax(outputs, axis=1)

    def scores(self, y: Array, predicted: Array) -> dict[str, float]:
        return class_scores(y, predicted) if self.classes else value_scores(y, predicted.reshape(y.shape))

    def baselines(self) -> tuple[Array, Array]:
        scaler = StandardScaler().fit(self.train_x.reshape(len(self.train_x), -1))
        x, x_test = (scaler.transform(each.reshape(len(each), -1)) for each in (self.train_x, self.x))
        y, count = self.train_y, len(self.classes)
        if self.classes:
            return class_shares(y, count, len(x_test)), baselines.linear_probabilities(x, y, x_test, count)
        return np.broadcast_to(y.mean(0), self.y.shape), baselines.linear_values(x, y, x_test)

    def parts(self, history: History) -> list[Section]:
        y, predicted = self.y, self.predicted(self.x)
        ours, trivial, linear = (self.scores(y, each) for each in (predicted, *self.baselines()))
        train = self.scores(self.train_y, self.predicted(self.train_x))
        plain = "Always the commonest class" if self.classes else "Always the mean"
        rows = {"This model": ours, "Linear model": linear, plain: trivial}
        parts: list[Section] = [
            verdict(history, history.best_epoch, train=train, test=ours, trivial=trivial, linear=linear),
            scores_table("Result", rows, f"On {len(y):,} test examples."),
        ]
        if self.classes:
            parts += sections.class_sections(y, predicted, self.classes)
            worst, mistakes = sections.class_mistakes(y, predicted, self.classes)
        else:
            parts += sections.value_sections(y, predicted)
            worst, mistakes = sections.value_mistakes(y, predicted)
        if self.x.ndim == 2 and self.x.shape[1] <= _MOST_COLUMNS_SHUFFLED:
            parts.append(self.importance())
        if len(worst) and self.classes and self.x.ndim == 4 and self.x.shape[1] in (1, 3):
            grid = plots.worst_mistakes(self.x, y, predicted, self.classes)
            parts.append(Picture(mistakes.title, grid, mistakes.note))
        elif len(worst):
            parts.append(sections.with_columns(mistakes, {"Test row": [str(row) for row in worst]}, ()))
        return parts

    def importance(self) -> Picture:
        some = baselines.some_rows(len(self.y), 2000)

        def loss(column: int, order: Array) -> float:
            x = self.x[some]
            x[:, column] = x[order, column]
            return self.scores(self.y[some], self.predicted(x))["log_loss" if self.classes else "rmse"]

        rises = baselines.importance(loss, range(self.x.shape[1]), len(some))
        return sections.importance_picture(rises, "log loss" if self.classes else "RMSE")
