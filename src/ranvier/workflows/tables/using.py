"""`ranvier predict` and `ranvier evaluate` for a table."""

import csv
import dataclasses
import json
import sys
from pathlib import Path
from typing import IO, Annotated, Any

import numpy as np
import pandas as pd
from cyclopts import Parameter

from ranvier.core.graph import Array
from ranvier.data.tables import Column, Format, Schema, TableReader
from ranvier.data.tables.files import Source
from ranvier.data.tables.names import listed, matched, tidy
from ranvier.report.console import show
from ranvier.report.scores import class_table, scores_table
from ranvier.report.spreadsheet import all_inert, inert
from ranvier.report.table import printable
from ranvier.workflows.output import csv_output
from ranvier.workflows.tables.judging import COVERAGE, covered
from ranvier.workflows.tables.model import TableModel

_FormatFlags = Annotated[Format | None, Parameter(name="*")]


class _Decision:
    """From probabilities to class numbers: the likeliest, or `positive` wherever that reaches `threshold`."""

    def __init__(self, model: TableModel, threshold: float | None, positive: str | None) -> None:
        self.threshold, self.positive = threshold, 1
        if threshold is None:
            if positive is not None:
                raise ValueError("--positive names the class that --threshold is for. Add --threshold.")
            return
        if not model.is_classifier or not _has_one_target(model):
            raise ValueError("--threshold is for a model that predicts one class a row.")
        if not 0 <= threshold <= 1:
            raise ValueError(f"--threshold is a probability from 0 to 1, but got {threshold}.")
        classes = list(map(tidy, model.classes_))
        if positive is not None or len(classes) > 2:
            label = Column("", "category", classes).label_for(tidy(positive or ""))
            if label not in classes:
                raise ValueError(f"--positive must name the class that the threshold is for: {listed(classes)}.")
            self.positive = classes.index(label)
        _tell(f"Predicting {classes[self.positive]!r} where its probability is at least {threshold}.")

    def __call__(self, probabilities: Array) -> Array:
        if self.threshold is None:
            return probabilities.argmax(1)
        others = np.where(np.arange(probabilities.shape[1]) == self.positive, -1, probabilities).argmax(1)
        return np.where(probabilities[:, self.positive] >= self.threshold, self.positive, others)


def _tell(*notes: str) -> None:
    for note in notes:
        print(printable(note), file=sys.stderr)


def _has_one_target(model: TableModel) -> bool:
    if not model.is_bare:
        return True
    rows = pd.DataFrame({c.name: [pd.Timestamp(0) if c.kind == "date" else 0.0] for c in model.columns})
    return bool(model.estimator.predict(model.inputs(rows)).shape == (1,))


def _reader(model: TableModel, data: Source, form: Format | None, with_target: bool = False) -> TableReader:
    schema = model.schema if model.has_names else dataclasses.replace(model.schema, is_by_place=True)
    return TableReader(data, schema, form, with_target)


def _as_text(cells: pd.Series) -> list[str]:
    values = cells.to_numpy()
    if values.dtype.kind == "f":
        return np.where(np.isnan(values), "", values.astype(str)).tolist()
    texts = values.tolist()
    return all_inert(texts if pd.api.types.infer_dtype(values, skipna=False) == "string" else list(map(str, texts)))


class _Predictions:
    """The columns that are added to each row."""

    def __init__(self, model: TableModel, decide: _Decision, coverage: float | None) -> None:
        self.model, self.decide, self.coverage = model, decide, coverage
        self.notes: list[str] = []
        self.has_one_target = _has_one_target(model)
        if coverage is not None and (model.is_classifier or not self.has_one_target or not 0 < coverage < 1):
            raise ValueError("--coverage is a share between 0 and 1, for a model that predicts one amount a row.")

    def __call__(self, rows: pd.DataFrame) -> dict[str, list[str]]:
        model = self.model
        # The scores of a classic estimator from Python were never calibrated, so they are not passed off as chances.
        has_chances = hasattr(model.estimator, "predict_proba") or not model.is_bare
        if model.is_classifier and self.has_one_target and has_chances:
            chances, labels = model.probabilities(rows), [str(label) for label in model.classes_]
            columns = {"prediction": np.array(list(map(inert, labels)), object)[self.decide(chances)].tolist()}
            return columns | {f"probability_{label}": _figures(each) for label, each in zip(labels, chances.T)}
        if self.decide.threshold is not None:
            raise ValueError("--threshold needs probabilities, and this model has none.")
        values = model.estimator.predict(model.inputs(rows))
        if not self.has_one_target:
            return {f"prediction_{place}": _as_text(pd.Series(each)) for place, each in enumerate(values.T, 1)}
        if model.is_classifier:
            return {"prediction": [inert(str(label)) for label in values]}
        try:
            low, high = model.interval(rows, self.coverage or COVERAGE)
        except ValueError:
            if self.coverage:
                raise
            self.notes = ["There are no intervals, as too few rows were held out in training to calibrate them."]
            return {"prediction": _figures(values, 9)}
        return {"prediction": _figures(values, 9), "lower": _figures(low, 9), "upper": _figures(high, 9)}


def _figures(values: Array, digits: int = 7) -> list[str]:
    return list(map(f"%.{digits}g".__mod__, values.tolist()))


def write_predictions(
    model: Any,
    data: Source,
    file: IO[str],
    *,
    threshold: float | None = None,
    positive: str | None = None,
    coverage: float | None = None,
    form: Format | None = None,
    delimiter: str = ",",
) -> list[str]:
    """Write each row of `data` with its prediction as CSV, a chunk at a time. Returns notes on how it was read."""
    model = TableModel.of(model)
    predictions = _Predictions(model, _Decision(model, threshold, positive), coverage)
    reader, writer = _reader(model, data, form), csv.writer(file, delimiter=delimiter, lineterminator="\n")
    if not reader.survey.rows:
        raise ValueError(f"{reader.file.title} has a header, but no rows.")
    names = [name for name in reader.file.names if name not in reader.file.spare]
    for number, (cells, rows) in enumerate(reader.chunks()):
        added = predictions(rows)
        if number == 0:
            writer.writerow(map(inert, [*(f"{name} (input)" if name in added else name for name in names), *added]))
        writer.writerows(zip(*(_as_text(cells[name]) for name in names), *added.values()))
    return reader.notes + predictions.notes


def use(
    model: Any,
    data: Path,
    *,
    out: Path | None = None,
    overwrite: bool = False,
    threshold: float | None = None,
    positive: str | None = None,
    coverage: float | None = None,
    form: _FormatFlags = None,
) -> None:
    """Write each row of a table as CSV, with its prediction and the probabilities or an interval.

    Args:
        data: A CSV, TSV, Excel or Parquet file with the columns that the model was trained on, in any order.
        out: A .csv or .tsv file to write, perhaps ending in .gz, .bz2 or .xz, in place of standard output.
        overwrite: Replace that file if it exists.
        threshold: Predict the positive class wherever its probability is at least this.
        positive: The class that the threshold is for. Of two, by default the later in order, such as yes or 1.
        coverage: The share of true values that should lie between lower and upper. By default 0.9.
    """
    options: dict[str, Any] = {"threshold": threshold, "positive": positive, "coverage": coverage, "form": form}
    with csv_output(out, overwrite) as (file, delimiter):
        notes = write_predictions(model, data, file, delimiter=delimiter, **options)
    _tell(*notes, *([f"The predictions are in {out}"] if out else []))


def _with_target(model: TableModel, name: str | None) -> TableModel:
    """A bare estimator does not know what its target is called, and a new file may call it something else."""
    schema: Schema = model.schema
    if name is None and schema.target is None:
        raise ValueError("This model was saved from Python, and does not know its target. Add --target COLUMN.")
    if name is None:
        return model
    if model.has_names and matched([name], [column.name for column in model.columns]):
        raise ValueError(f"{name!r} is one of the model's inputs, so it cannot be the target.")
    if schema.target is not None:
        target = dataclasses.replace(schema.target, name=name)
        schema = dataclasses.replace(
            schema, names=[name if each == schema.target.name else each for each in schema.names]
        )
    elif model.is_classifier:
        target = Column(name, "category", list(map(tidy, model.classes_)))
    else:
        target = Column(name, "number")
    renamed = TableModel(model.estimator, dataclasses.replace(schema, target=target), model.encoder)
    renamed.temperature = model.temperature
    return renamed


def evaluate(
    model: Any,
    data: Path,
    *,
    target: str | None = None,
    threshold: float | None = None,
    positive: str | None = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    form: _FormatFlags = None,
) -> dict[str, float]:
    """Score a model on a table that has the true answers.

    Args:
        data: A CSV, TSV, Excel or Parquet file.
        target: The column of answers, if it is not named as in training.
        threshold: Predict the positive class wherever its probability is at least this.
        positive: The class that the threshold is for. Of two, by default the later in order, such as yes or 1.
        as_json: Print the figures as JSON.
    """
    model = _with_target(TableModel.of(model), target)
    if not _has_one_target(model):
        raise ValueError("This model predicts several columns. Score it in Python, with its score method.")
    decide, table = _Decision(model, threshold, positive), _reader(model, data, form, with_target=True).whole()
    answers, note = model.answers(table.frame), f"On {len(table.frame):,} rows."
    guesses = decide(answers.predicted) if model.is_classifier else None
    scores, details = answers.scores(guesses), []
    if guesses is not None:
        details = [class_table(answers.truth, guesses, answers.classes)]
        if new := answers.classes[len(model.classes_) :]:
            note += f" The model was not trained on {listed(new)}, so it gets those rows wrong."
        if model.is_bare and not hasattr(model.estimator, "predict_proba"):
            del scores["log_loss"]
    elif len(hits := covered(model, table.frame, COVERAGE)):
        scores["coverage"] = float(hits.mean())
        note += f" Its {COVERAGE:.0%} intervals held {hits.mean():.1%} of the true values."
    _tell(*table.notes)
    if as_json:
        print(json.dumps(scores))
    else:
        show(scores_table("Result", {"This model": scores}, note), *details)
    return scores
