"""What is settled before training: the task, and which rows are kept for testing."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ranvier.core.graph import Array
from ranvier.data.tables import Schema, TableReader, TypedTable, read_table
from ranvier.data.tables.files import open_table
from ranvier.data.tables.names import find, label_key, listed, shortened, tidy
from ranvier.training.splits import hold_out
from ranvier.workflows.tables.settings import Settings, Task

FEWEST_ROWS, MOST_CLASSES = 10, 1000
_MOST_NUMBERED_CLASSES, _TEST_SHARE = 10, 0.2


class Split(NamedTuple):
    """Places in `Plan.rows`."""

    train: Array
    test: Array


@dataclass(frozen=True)
class Plan:
    """`rows` are those of `table`, in order of time if that was asked for, and then those of any test file."""

    table: TypedTable
    rows: pd.DataFrame
    task: Task
    splits: list[Split]
    groups: Array | None
    story: list[str]  # How the task and the split were chosen.

    @property
    def schema(self) -> Schema:
        return self.table.schema

    @property
    def final(self) -> Array:
        """The rows that the saved model trains on."""
        return self.splits[0].train if len(self.splits) == 1 else np.arange(len(self.rows))

    def training(self, places: Array) -> tuple[pd.DataFrame, Array | None]:
        """The arguments of `TableModel.fit`."""
        return self.rows.iloc[places], None if self.groups is None else self.groups[places]


def plan(settings: Settings) -> Plan:
    if settings.data is None:
        raise ValueError("Name the data: ranvier train FILE --target COLUMN, or ranvier train FOLDER")
    if settings.target is None:
        names = open_table(settings.data, settings.form, [], not settings.no_header).names
        raise ValueError(f"Name the column to predict with --target. There are {listed(names, 30)}.")
    drop = [*settings.drop, settings.group] if settings.group else settings.drop
    table = read_table(
        settings.data, settings.target, drop=drop, types=settings.types, time=settings.time, form=settings.form
    )
    rows, groups, times = table.frame, None, None
    if len(rows) < FEWEST_ROWS:
        raise ValueError(f"{table.file.title} has {len(rows)} rows. Training and testing need at least {FEWEST_ROWS}.")
    if settings.group:
        name = find(settings.group, table.file.names)
        table, groups = table.without(name, "it names the groups"), _groups(rows[name])
    if settings.time:
        name = find(settings.time, table.file.names)
        rows = _in_time_order(table, name)
        times = rows[name]
    if not table.schema.columns:
        reasons = [f"{name} ({reason})" for name, reason in table.ignored.items()]
        raise ValueError(f"No column is left to learn from: {listed(reasons)}. --type COLUMN=KIND keeps one.")
    task, reason = _task(table, settings.task)
    if task == "regression" and (settings.model != "neural" or settings.balanced):
        flag = "--balanced" if settings.balanced else f"--model {settings.model}"
        raise ValueError(f"{flag} is for classification, but {table.target.name!r} holds amounts. Try --task.")
    if settings.test:
        if Path(settings.test).expanduser().resolve() == Path(settings.data).expanduser().resolve():
            raise ValueError("--test names the training file, and a test on rows that were learnt shows nothing.")
        other = TableReader(settings.test, table.schema, settings.form, with_target=True).whole()
        splits = [Split(np.arange(len(rows)), len(rows) + np.arange(len(other.frame)))]
        notes = [f"Split: all {len(rows):,} rows train, and the {len(other.frame):,} of {other.file.title} test."]
        rows, notes = pd.concat([rows, other.frame]), notes + [f"In the test file: {note}" for note in other.notes]
    else:
        labels = pd.factorize(rows[table.target.name])[0] if task == "classification" else np.zeros(len(rows))
        splits = _by_time(times, settings.folds) if times is not None else _at_random(labels, groups, settings)
        notes = [_split_story(splits, settings, task)]
    if task == "classification" and any(rows[table.target.name].iloc[each.train].nunique() < 2 for each in splits):
        raise ValueError("This split leaves only one class to train on. Choose another.")
    return Plan(table, rows, task, splits, groups, [reason, *notes])


def _groups(names: pd.Series) -> Array:
    """A number for each row's group. A row with none is a group by itself."""
    codes = pd.factorize(names.map(lambda name: label_key(tidy(name)), na_action="ignore"))[0]
    codes = np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)
    if len(np.unique(codes)) < 3:
        raise ValueError(f"--group needs at least 3 groups, but {names.name!r} has {len(np.unique(codes))}.")
    return codes


def _in_time_order(table: TypedTable, name: str) -> pd.DataFrame:
    times = table.frame[name]
    if table.columns[name].kind == "category":
        example = listed(times.dropna().unique()[:1])
        raise ValueError(f'--time needs dates or numbers, but {name!r} has {example}. Try --type "{name}=date".')
    if times.hasnans:
        raise ValueError(f"{table.file.place(times.isna().idxmax())} has no {name!r}, so it has no place in time.")
    return table.frame.sort_values(name, kind="stable")


def _task(table: TypedTable, asked: Task | None) -> tuple[Task, str]:
    name, kind, y = table.target.name, table.target.kind, table.frame[table.target.name]
    counts = y.value_counts()
    if len(counts) < 2:
        raise ValueError(f"Every row has the same {name!r}, so there is nothing to learn.")
    if kind == "date":
        raise ValueError(f"{name!r} holds dates. Predict a number, such as the days until then, or a class.")
    is_coded = kind == "number" and (y % 1 == 0).all() and len(counts) <= min(_MOST_NUMBERED_CLASSES, len(y) / 3)
    task = asked or ("classification" if kind == "category" or len(counts) == 2 or is_coded else "regression")
    if kind == "category" and (task == "regression" or len(counts) > max(len(y) / 2, 20)):
        words = [label for label in counts.index if not label[-1].isdigit() or not label[0].isdigit()] or counts.index
        raise ValueError(
            f"{name!r} has {len(counts):,} different values of text, such as {listed(words[:3])}. If it holds amounts, "
            f'--type "{name}=number" leaves out the rows that have none.'
        )
    if task == "regression":
        return task, f"Task: regression. {name!r} runs from {y.min():g} to {y.max():g}." + _other(
            asked, "classification"
        )
    if len(counts) > MOST_CLASSES:
        raise ValueError(f"{name!r} has {len(counts):,} classes, and the limit is {MOST_CLASSES:,}.")
    shares = [f"{shortened(tidy(label), 40)} ({count:,})" for label, count in counts.head(10).items()]
    story = (
        f"Task: classification. {name!r} has {len(counts)} classes: {', '.join(shares)}{', …' * (len(counts) > 10)}."
    )
    return task, story + (_other(asked, "regression") if kind == "number" and len(counts) > 2 else "")


def _other(asked: Task | None, other: Task) -> str:
    return "" if asked else f" If that is wrong, add --task {other}."


def _at_random(labels: Array, groups: Array | None, settings: Settings) -> list[Split]:
    if settings.folds is None:
        return [Split(*hold_out(labels, _TEST_SHARE, groups=groups, seed=settings.seed))]
    units = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
    if settings.folds > units.max() + 1:
        raise ValueError(f"--folds is {settings.folds}, but there are only {units.max() + 1} rows or groups.")
    # Dealt out like cards, class by class, so that each fold has its share of even the rarest.
    order = np.random.default_rng(settings.seed).permutation(units.max() + 1)
    order = order if groups is not None else order[np.argsort(labels[order], kind="stable")]
    fold = (np.argsort(order) % settings.folds)[units]
    return [Split(np.flatnonzero(fold != each), np.flatnonzero(fold == each)) for each in range(settings.folds)]


def _by_time(times: pd.Series, folds: int | None) -> list[Split]:
    """Each test comes after its training. Rows with the same time stay together."""
    shares = [1 - _TEST_SHARE] if folds is None else np.arange(1, min(folds, len(times)) + 1) / (folds + 1)
    cuts = [*times.searchsorted(times.iloc[(np.array(shares) * len(times)).astype(int)]), len(times)]
    if cuts[0] < 2 or len(set(cuts)) < len(cuts):
        raise ValueError(f"{times.name!r} has too few different values for this split by time.")
    return [Split(np.arange(start), np.arange(start, end)) for start, end in itertools.pairwise(cuts)]


def _split_story(splits: list[Split], settings: Settings, task: Task) -> str:
    how = "at random, in proportion from each class" if task == "classification" else "at random"
    how = f"the latest by {settings.time!r}" if settings.time else how
    how = f"in whole groups of {settings.group!r}" if settings.group else how
    if settings.folds:
        how = f"each later in {settings.time!r} than its training rows" if settings.time else how
        return f"Split: {len(splits)} folds, {how}. The saved model then trains on all the rows."
    return f"Split: {len(splits[0].train):,} rows train and validate, and {len(splits[0].test):,} test, {how}."
