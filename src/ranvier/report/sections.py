"""The parts of a report that judge predictions on examples with known answers."""

from collections.abc import Mapping, Sequence

import numpy as np

from ranvier.core.graph import Array
from ranvier.report import diagnostics, plots
from ranvier.report.page import Picture, Section
from ranvier.report.scores import class_table, figure
from ranvier.report.table import Table

_MOST_MISTAKES = 10


def curves(history: Mapping[str, Sequence[float]], best_epoch: float | None) -> Picture:
    caption = "Training figures are means over each epoch, as the weights changed. Validation is at its end."
    return Picture("Learning curves", plots.learning_curves(history, best_epoch), caption)


def class_sections(
    labels: Array, probabilities: Array, classes: Sequence[object], guesses: Array | None = None
) -> list[Section]:
    """The confusion matrix, each class's recall and precision, and calibration."""
    guesses = probabilities.argmax(1) if guesses is None else guesses
    if len(classes) == 2:
        subject, chances, came_true = f"the class {classes[1]}", probabilities[:, 1], labels == 1
    else:
        subject, chances, came_true = "the likeliest class", probabilities.max(1), labels == probabilities.argmax(1)
    confusion = plots.confusion_matrix(labels, guesses, classes)
    confusion.set_size_inches(confusion.get_size_inches() * min(1, 0.5 + len(classes) / 20))
    meaning = f"The probability of {subject}. Points below the dotted line are probabilities that were too high."
    return [
        Picture("Confusion matrix", confusion, "Examples by their true and their predicted class."),
        class_table(labels, guesses, classes),
        Picture("Calibration", diagnostics.calibration(chances, came_true), meaning),
    ]


def value_sections(values: Array, guesses: Array) -> list[Section]:
    caption = "Perfect predictions would lie on the dotted lines."
    return [Picture("Residuals", diagnostics.residuals(values.ravel(), guesses.ravel()), caption)]


def class_mistakes(labels: Array, probabilities: Array, classes: Sequence[object]) -> tuple[Array, Table]:
    """The wrong rows whose true class was given the least probability, and a table of them."""
    wrong = np.flatnonzero(probabilities.argmax(1) != labels)
    worst = wrong[np.argsort(probabilities[wrong, labels[wrong]], kind="stable")[:_MOST_MISTAKES]]
    cells = [
        (str(classes[label]), str(classes[chances.argmax()]), f"{chances.max():.1%}")
        for label, chances in zip(labels[worst], probabilities[worst])
    ]
    note = f"Of {len(wrong):,} mistakes, those made most confidently. Some may be errors in the data."
    return worst, Table("Worst mistakes", ("True", "Predicted", "Probability"), cells, note=note)


def value_mistakes(values: Array, guesses: Array) -> tuple[Array, Table]:
    """The rows with the largest errors, and a table of them."""
    values, guesses = values.reshape(len(values), -1), guesses.reshape(len(values), -1)
    worst = np.argsort(-np.abs(values - guesses).max(1), kind="stable")[:_MOST_MISTAKES]
    cells = [[", ".join(map(figure, part[row, :5])) for part in (values, guesses)] for row in worst]
    return worst, Table("Worst mistakes", ("True", "Predicted"), cells, note="The largest errors.")


def with_columns(
    table: Table, before: Mapping[str, Sequence[str]], after: Sequence[tuple[str, Sequence[str]]]
) -> Table:
    """`table` with more columns on either side."""
    columns = [*before.values(), *zip(*table.rows), *(cells for _, cells in after)]
    header = [*before, *table.header, *(name for name, _ in after)]
    return Table(table.title, header, list(zip(*columns)), note=table.note, text_columns=len(header))


def importance_picture(rises: Mapping[str, float], loss: str, most: int = 25) -> Picture:
    """`rises` holds, for each column, how much the loss grows when its values are shuffled."""
    largest = dict(sorted(rises.items(), key=lambda item: -item[1])[:most])
    caption = "How much worse the predictions get when one column is shuffled. Columns that say the same share credit."
    return Picture("Column importance", diagnostics.bars(largest, f"rise in {loss}"), caption)
