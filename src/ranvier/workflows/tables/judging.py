"""How a model did on the rows that it was not trained on, beside what it should beat."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import stats

from ranvier.core.graph import Array
from ranvier.data.tables.names import tidy
from ranvier.estimators import TableEncoder
from ranvier.report import baselines, sections
from ranvier.report.page import Section
from ranvier.report.scores import class_shares, figure, scores_table, shown
from ranvier.report.table import Table
from ranvier.workflows.tables.model import Answers, TableModel, inputs_of, one_hot
from ranvier.workflows.tables.planning import Plan, Split

COVERAGE = 0.9
_MOST_LINEAR_ROWS, _MOST_SCORED_ROWS = 100_000, 5000
_MOST_COLUMNS_SHUFFLED, _MOST_SHUFFLED_ROWS, _COLUMNS_SHOWN = 200, 60_000, 4


def covered(model: TableModel, rows: pd.DataFrame, coverage: float) -> Array:
    """For each row, whether its interval holds its target. Empty if the model had too few rows to calibrate one."""
    try:
        low, high = model.interval(rows, coverage)
    except ValueError:
        return np.empty(0, bool)
    return (low <= model.targets(rows)) & (model.targets(rows) <= high)


@dataclass
class Judgement:
    """Collects the answers of each fold. With one split, there is one fold."""

    plan: Plan
    answers: dict[str, list[Answers]] = field(default_factory=lambda: {"test": [], "linear": [], "trivial": []})
    trained: list[Answers] = field(default_factory=list)
    hits: list[Array] = field(default_factory=list)

    def __post_init__(self) -> None:
        y = self.plan.rows[self.plan.table.target.name]
        self.is_classes = self.plan.task == "classification"
        self.truth, found = pd.factorize(y, sort=True) if self.is_classes else (y.to_numpy(), [])
        self.classes = list(map(tidy, found))

    def add(self, model: TableModel, split: Split) -> None:
        rows, truth, count = self.plan.rows, self.truth, len(self.classes)
        self.model, self.split, test = model, split, rows.iloc[split.test]
        self.answers["test"].append(model.answers(test, self.classes))
        scored = split.train[baselines.some_rows(len(split.train), _MOST_SCORED_ROWS)]
        self.trained.append(model.answers(rows.iloc[scored], self.classes))

        most = min(_MOST_LINEAR_ROWS, baselines.MOST_CELLS // len(model.columns))
        some = split.train[baselines.some_rows(len(split.train), most)]
        inputs = inputs_of(rows.iloc[some], model.schema)
        encoder = TableEncoder().fit(inputs)
        x, x_test = one_hot(encoder, inputs), one_hot(encoder, inputs_of(test, model.schema))
        if self.is_classes:
            linear = baselines.linear_probabilities(x, truth[some], x_test, count)
            trivial = class_shares(truth[split.train], count, len(test))
        else:
            linear = baselines.linear_values(x.astype(float), truth[some], x_test)
            trivial = np.full(len(test), truth[split.train].mean())
            self.hits.append(covered(model, test, COVERAGE))
        for name, predicted in (("linear", linear), ("trivial", trivial)):
            self.answers[name].append(Answers(truth[split.test], predicted, self.classes))

    def _pooled(self, folds: list[Answers]) -> Answers:
        truths, predictions, _ = zip(*folds)
        return Answers(np.concatenate(truths), np.concatenate(predictions), self.classes)

    def scores(self) -> dict[str, dict[str, float]]:
        """Under "test", "linear", "trivial" and "train"."""
        scores = {name: self._pooled(folds).scores() for name, folds in {**self.answers, "train": self.trained}.items()}
        if self.hits and len(hits := np.concatenate(self.hits)):
            scores["test"]["coverage"] = float(hits.mean())
        return scores

    def result(self, scores: dict[str, dict[str, float]]) -> Table:
        folds, test = self.answers["test"], scores["test"]
        rows = sum(len(fold.truth) for fold in folds)
        note = f"On {rows:,} rows that the model did not train on."
        if len(folds) > 1:
            name, words = ("accuracy", "accuracy") if self.is_classes else ("rmse", "RMSE")
            each = [fold.scores()[name] for fold in folds]
            note += (
                f" Over the {len(folds)} folds, {words} ran from {shown(name, min(each))} to {shown(name, max(each))}."
            )
        elif self.is_classes:
            low, high = stats.binomtest(round(test["accuracy"] * rows), rows).proportion_ci(method="wilson")
            note += f" With 95% confidence, its accuracy on such rows is from {low:.1%} to {high:.1%}."
        if "coverage" in test:
            note += f" Its {COVERAGE:.0%} intervals held {test['coverage']:.1%} of the true values."
        plain = "Always the commonest class" if self.is_classes else "Always the mean"
        return scores_table(
            "Result", {"This model": test, "Linear model": scores["linear"], plain: scores["trivial"]}, note
        )

    def sections(self) -> list[Section]:
        """The confusion matrix and calibration, or the residuals; each column's importance; the worst mistakes."""
        truth, predicted, classes = self._pooled(self.answers["test"])
        if self.is_classes:
            parts = sections.class_sections(truth, predicted, classes)
            worst, mistakes = sections.class_mistakes(truth, predicted, classes)
        else:
            parts = sections.value_sections(truth, predicted)
            worst, mistakes = sections.value_mistakes(truth, predicted)
        names = [column.name for column in self.model.columns]
        if len(names) <= _MOST_COLUMNS_SHUFFLED:
            rises = self._importance(names)
            names.sort(key=lambda name: -rises[name])
            parts.append(sections.importance_picture(rises, "log loss" if self.is_classes else "RMSE"))
        else:
            parts.append(f"Column importance is worked out for up to {_MOST_COLUMNS_SHUFFLED} columns.")
        if len(worst):
            rows = self.plan.rows.iloc[np.concatenate([split.test for split in self.plan.splits])[worst]]
            lines = {self.plan.table.file.unit.capitalize(): list(map(str, rows.index))}
            cells = [(name, list(map(_cell, rows[name]))) for name in names[:_COLUMNS_SHOWN]]
            parts.append(sections.with_columns(mistakes, lines, cells))
        return parts

    def _importance(self, names: list[str]) -> dict[str, float]:
        test = self.split.test
        rows = self.plan.rows.iloc[test[baselines.some_rows(len(test), min(2000, _MOST_SHUFFLED_ROWS // len(names)))]]

        def loss(name: str, order: Array) -> float:
            shuffled = rows.copy(deep=False)
            shuffled[name] = rows[name].to_numpy()[order]
            return self.model.answers(shuffled, self.classes).scores()["log_loss" if self.is_classes else "rmse"]

        return baselines.importance(loss, names, len(rows))


def _cell(value: object) -> str:
    if pd.isna(value):
        return ""
    return figure(value) if isinstance(value, float) else str(value).removesuffix(" 00:00:00")[:40]
