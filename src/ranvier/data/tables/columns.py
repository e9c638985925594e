"""What was understood of a table's columns, which is kept so that later files are read in the same way."""

import dataclasses
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ranvier.data.tables.names import is_id_name, label_key, tidy
from ranvier.data.tables.notation import is_blank

MOST_CATEGORIES = 10_000
_TRUTH = {"true": 1, "yes": 1, "y": 1, "t": 1, "1": 1, "false": 0, "no": 0, "n": 0, "f": 0, "0": 0}
_MEASURE_NAME = re.compile(r"(?i)[a-mo-z]\d*|(time|step|second|minute|hour|day|week|month|year|age|dose)s?")


@dataclass(frozen=True)
class Column:
    name: str
    kind: str  # "number", "date" or "category".
    labels: list[str] = field(default_factory=list)
    is_forced: bool = False  # The user chose the kind, so a cell that does not fit it is blank.
    spelling: str | None = None  # That of its numbers or dates in the training file, if it could have been another.

    @cached_property
    def _by_key(self) -> dict[str | int, str]:
        keys: dict[str | int, str] = {label_key(tidy(label)): label for label in reversed(self.labels)}
        truths = {_TRUTH.get(label_key(label)): label for label in self.labels[:3]}
        if truths.keys() == {0, 1}:  # TRUE in a workbook can be "yes" or 1 in an export.
            keys = {word: truths[truth] for word, truth in _TRUTH.items()} | keys
        return keys

    @cached_property
    def known(self) -> frozenset[str]:
        return frozenset(self.labels)

    def label_for(self, text: str) -> str | None:
        """The known label that a tidy cell stands for, or else the cell. "NA" is a blank unless it is known."""
        return text if text in self.known else self._by_key.get(label_key(text), None if is_blank(text) else text)


@dataclass(frozen=True)
class Schema:
    """The columns that a model reads. `names` are all those of the training file, in order."""

    columns: list[Column]
    target: Column | None
    names: list[str]
    has_header: bool = True
    separator: str | None = None
    is_by_place: bool = False  # The model learnt from an array, so `names` are not those of any file.

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        columns, target = [Column(**each) for each in fields["columns"]], fields["target"]
        return cls(**{**fields, "columns": columns, "target": target and Column(**target)})


def with_labels(column: Column, counts: pd.Series) -> Column:
    """`column` with the commonest spelling of each of its labels. `counts` has every spelling, as they first came."""
    spellings = list(counts.sort_values(ascending=False, kind="stable").index)
    # In short codes, such as the genotypes Aa and AA, the letter case is the meaning.
    is_code = all(len(each) <= 2 and each.isalpha() for each in spellings)
    if not is_code or {each.casefold() for each in spellings} <= {*_TRUTH, "m"}:
        spellings = list({label_key(each): each for each in reversed(spellings)}.values())
    return dataclasses.replace(column, labels=sorted(spellings))


def is_code(column: Column, values: pd.Series) -> bool:
    """Whether a column is named as an ID, whose order and size mean nothing."""
    if column.kind == "date" or not is_id_name(column.name):
        return False
    return column.kind == "category" or bool((values.dropna() % 1 == 0).all())


def why_useless(column: Column, values: pd.Series, is_alone: bool) -> str | None:
    """Why a model could learn nothing from a column, or nothing but its rows by heart."""
    filled, is_id = int(values.count()), is_code(column, values)
    # Counting amounts that all differ is slow, and all that matters is whether there are two.
    distinct = values.nunique() if is_id or column.kind == "category" else 1 + (values.min() != values.max())
    if not filled:
        return "it is empty"
    if distinct == 1 and filled == len(values):
        return "it never varies"
    if column.is_forced:
        return None
    if column.kind == "category" and distinct > MOST_CATEGORIES:
        return f"it has more than {MOST_CATEGORIES:,} different values"
    is_unique = distinct > (0.75 * filled if filled > 20 else max(filled - 1, 3))
    if column.kind == "category" and is_unique:
        return "an ID or free text: few values come twice"
    if is_id and (distinct > min(max(filled / 4, 10), MOST_CATEGORIES) or is_unique):
        return "an ID" if is_unique else "an ID; --group would keep its rows together"
    is_count = column.kind == "number" and values.iloc[0] in (0, 1) and (np.diff(values) == 1).all()
    is_needed = is_alone or _MEASURE_NAME.fullmatch(column.name)
    return "it numbers the rows" if is_count and filled > 4 and not is_needed else None
