"""`ranvier train FILE`: say how the table was understood, train, test, and fill the run folder."""

import json
import warnings
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from ranvier.core.graph import Array
from ranvier.data.tables.names import shortened
from ranvier.estimators import TableEncoder
from ranvier.io import save
from ranvier.io.atomic import replacing
from ranvier.report import RunFolderError, Table
from ranvier.report.console import show
from ranvier.report.page import Section
from ranvier.report.scores import verdict
from ranvier.training import DivergenceError, History, Run
from ranvier.workflows.tables.judging import Judgement
from ranvier.workflows.tables.leaks import leaks
from ranvier.workflows.tables.model import TableModel, inputs_of
from ranvier.workflows.tables.planning import Plan, plan
from ranvier.workflows.tables.recipe import Recipe
from ranvier.workflows.tables.settings import Settings

_MOST_COLUMNS_LISTED = 100


def understanding(plan: Plan) -> tuple[list[str | Table], list[str]]:
    """How each column, the task and the split were understood; and the warnings about columns that leak."""
    table = plan.table
    x, y = inputs_of(plan.rows.iloc[plan.final], table.schema), plan.rows[table.target.name].iloc[plan.final]
    read = {name: ("ignored", reason) for name, reason in table.ignored.items()} | {table.target.name: ("target", "")}
    for column, seen in zip(table.schema.columns, TableEncoder().fit(x).columns_):
        spelling = {"comma": "decimal comma", "point": None}.get(column.spelling or "point", column.spelling)
        examples = ", ".join(shortened(label, 20) for label in column.labels[:3]) + ", …" * (len(column.labels) > 3)
        read[column.name] = seen.kind, seen.description + (f" ({extra})" if (extra := spelling or examples) else "")
    rows = [(name, *read[name]) for name in table.schema.names]
    rows = sorted(rows, key=lambda row: row[1] == "number") if len(rows) > _MOST_COLUMNS_LISTED else rows
    more = f"{len(rows) - _MOST_COLUMNS_LISTED:,} more are not listed. " if len(rows) > _MOST_COLUMNS_LISTED else ""
    note = f"{more}To change these: --drop COLUMN, or --type COLUMN=number, category or date."
    columns = Table("Columns", ("Column", "Read as", ""), rows[:_MOST_COLUMNS_LISTED], note=note, text_columns=3)
    opening = f"Read {len(table.frame):,} rows and {len(rows):,} columns, as {table.file.description}."
    return [" ".join([opening, *table.notes]), columns, *plan.story], leaks(x, y, plan.task == "classification")


def _fingerprint(rows: pd.DataFrame) -> str:
    return f"{pd.util.hash_pandas_object(rows, index=False).to_numpy().sum():016x}"


class _Training:
    """Trains one model a fold and the one that is saved, each with its checkpoint and its share of the time."""

    def __init__(self, this: Run[Settings], plan: Plan) -> None:
        self.this, self.plan, self.recipe = this, plan, Recipe.of(this.settings, plan)
        self.remarks: list[str] = []
        names = [*(column.name for column in plan.schema.columns), plan.table.target.name]
        tested = pd.concat(plan.rows[[plan.table.target.name]].iloc[split.test] for split in plan.splits)
        self.marks = {"table": _fingerprint(plan.rows[names]), "test_rows": _fingerprint(tested.reset_index())}

    def begin(self) -> None:
        folder = self.this.folder
        if folder.settings.resume and json.loads(folder.result.read_bytes()).get("table") != self.marks["table"]:
            raise RunFolderError(f"The table has changed since the run in {folder.path} began. Start a new run.")
        if not folder.settings.resume and (folder.path / "train.py").exists():
            raise RunFolderError(f"{folder.path} already holds a train.py. Choose another --out.")
        if self.recipe.is_neural:
            folder.require_checkpoint()
        folder.claim()
        self.record("training")
        if not (folder.path / "train.py").exists():
            with replacing(folder.path / "train.py") as temporary:
                temporary.write_text(self.recipe.script(folder.settings), encoding="utf-8")

    def record(self, status: str, metrics: dict[str, float] | None = None) -> None:
        history = self.this.history
        seconds = round(history.seconds, 2)
        self.this.folder.record(status, **self.marks, seconds=seconds, history=history, metrics=metrics or {})

    def fit(self, places: Array, checkpoint: Path) -> TableModel:
        settings, folder = self.this.settings, self.this.folder
        limit = settings.time_limit and settings.time_limit / ((settings.folds or 0) + 1)
        model = self.recipe.model(self.plan, checkpoint=checkpoint, time_limit=limit, verbose=True)
        try:
            with warnings.catch_warnings(record=True, action="always", category=ConvergenceWarning) as caught:
                model.fit(*self.plan.training(places))
        except DivergenceError:
            self.record("diverged")
            raise
        except KeyboardInterrupt as interrupt:
            if hasattr(model.estimator, "history_"):
                self.keep(model)
            self.record("interrupted")
            interrupt.add_note(f"Go on with: ranvier train {folder.resume_flags}")
            raise
        self.remarks = [str(warning.message) for warning in caught[:1]]
        return model

    def keep(self, model: TableModel) -> None:
        if self.recipe.is_neural:  # Fitting it again in Python must start afresh, and leave this folder alone.
            model.estimator.set_params(checkpoint=None, time_limit=None, verbose=False)
        self.this.history = _history_of(model.estimator)
        save(model, self.this.folder.model)


def _history_of(estimator: Any) -> History:
    if hasattr(estimator, "history_"):
        return estimator.history_
    for name, attribute in (("loss", "loss_curve_"), ("mistakes", "mistakes_")):
        if (curve := getattr(estimator, attribute, None)) is not None:
            return History({"epoch": list(range(1, len(curve) + 1)), name: curve.tolist()})
    return History()


def run(settings: Settings) -> dict[str, float]:
    """Train, test, fill the run folder, and return the final figures."""
    this = None if settings.preview else Run("table", settings)
    settings = this.settings if this else settings
    planned = plan(settings)
    understood, leaked = understanding(planned)
    show(*understood, *leaked)
    if this is None:
        return {}

    training, judgement, folder = _Training(this, planned), Judgement(planned), this.folder
    training.begin()
    stops = []
    for fold, split in enumerate(planned.splits if settings.folds else [], 1):
        show(f"Fold {fold} of {settings.folds}")
        model = training.fit(split.train, folder.checkpoint.with_stem(f"checkpoint-{fold}"))
        stops.append(_history_of(model.estimator).stopped)
        judgement.add(model, split)
    model = training.fit(planned.final, folder.checkpoint)
    training.keep(model)
    if not settings.folds:
        judgement.add(model, planned.splits[0])
    if "time limit" in stops:
        this.history.stopped = "time limit"

    scores, history = judgement.scores(), this.history
    metrics = {f"{part}_{name}": value for part, each in scores.items() for name, value in each.items()}
    training.record("time limit" if this.is_cut_short else "finished", metrics)
    result = judgement.result(scores)
    sentence = verdict(history if training.recipe.is_neural else {}, history.best_epoch, **scores)
    if settings.time and sentence.startswith("The model overfits"):
        sentence += " It may also be that the later rows differ from the earlier."
    show(result, sentence, *training.remarks, *leaked)

    how = f"The model is {training.recipe}. {getattr(model.estimator, 'validation_', '')}"
    parts: list[Section] = [*leaked, sentence, result, how, *training.remarks, *([this.curves()] if history else [])]
    title = f"Predicting {planned.table.target.name} from {Path(str(settings.data)).name}"
    opening, columns, *story = understood
    this.report(title, [*parts, *judgement.sections(), columns, opening, *story])
    return metrics
