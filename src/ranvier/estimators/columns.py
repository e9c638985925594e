"""What a column is taken to be, and how its values then become numbers or category codes."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from ranvier.core.graph import Array
from ranvier.estimators.frames import Values, as_days, as_numbers, as_text, distinct, zone_of

OTHER, BLANK, FIRST_CATEGORY = 0, 1, 2  # Category codes. OTHER is for rare values and for new ones.
CYCLES = {"day of year": 365.2425, "day of week": 7.0, "time of day": 1.0}  # In days.

_IDENTIFIER = re.compile(
    r"""(?i: ^(|\#|index|idx|row|row.?number|unnamed:\ \d+)$ | (^|[\W_])(id|uid|key|no|nr)\.?$ )
    | [a-z](Id|ID)$ | ^(ID|[iI]d)[\W_] | ^[iI]d[A-Z]""",
    re.VERBOSE,
)
_FEWEST_IDENTIFIED = 20  # Among fewer rows, values that never repeat are no sign of anything.


@dataclass
class Column:
    """How `TableEncoder` understood one column."""

    name: str
    kind: Literal["number", "category", "date", "ignored"]
    description: str
    blanks: int = 0
    categories: list[str] = field(default_factory=list)
    cycles: list[str] = field(default_factory=list)  # Those in which a date's place varies.
    zone: str | None = None

    @property
    def number_names(self) -> list[str]:
        """A name for each of `numbers`."""
        if self.kind not in ("number", "date"):
            return []
        return [self.name, *(f"{self.name}: {part}" for part in self.cycles + ["blank"] * (self.blanks > 0))]

    def numbers(self, values: Values) -> list[Array]:
        """The value, its place in each cycle, and whether it is blank, if any was in training."""
        amounts = as_days(values, self.zone) if self.kind == "date" else as_numbers(values)
        parts = [amounts, *(_place_in(cycle, amounts) for cycle in self.cycles)]
        return [*parts, np.isnan(amounts)] if self.blanks else parts

    def codes(self, values: Values) -> Array:
        found, places = distinct(values)
        known = {category: code for code, category in enumerate(self.categories, FIRST_CATEGORY)}
        codes = [known.get(as_text(value), OTHER) for value in found]
        return np.array([*codes, BLANK if self.blanks else OTHER], np.int16)[places]


def _place_in(cycle: str, days: Array) -> Array:
    return days - np.floor(days / CYCLES[cycle]) * CYCLES[cycle]


def understood(name: str, values: Values, max_categories: int, keep_constant: bool) -> Column:
    column = _typed(name, values, max_categories)
    if column.kind == "ignored":
        return column
    if _is_constant(column, values) and not keep_constant:
        return Column(name, "ignored", "always blank" if column.blanks == len(values) else "the same in every row")
    if column.blanks:
        column.description += f", {column.blanks:,} blank"
    return column


def _is_constant(column: Column, values: Values) -> bool:
    if column.blanks:
        return column.blanks == len(values)
    first = column.codes(values) if column.kind == "category" else column.numbers(values)[0]
    return first.min() == first.max()


def _typed(name: str, values: Values, max_categories: int) -> Column:
    if values.dtype.kind in "iufmc":
        return _number(name, as_numbers(values))
    if values.dtype.kind == "M":
        return _date(name, values)
    found, places = distinct(values)
    is_declared = isinstance(values.dtype, pd.CategoricalDtype) or pd.api.types.infer_dtype(found) == "boolean"
    if not is_declared:
        # Trying one value first spares a long column of plain text two passes.
        with suppress(ValueError):
            as_numbers(found[:1])
            if np.isfinite(amounts := as_numbers(values)).any() or not len(found):
                return _number(name, amounts)
        with suppress(ValueError):
            as_days(found[:1], None)
            return _date(name, values)
    return _category(name, found, places, max_categories)


def _number(name: str, amounts: Array) -> Column:
    filled = amounts[~np.isnan(amounts)]
    is_identifier = (
        len(filled) >= _FEWEST_IDENTIFIED and _IDENTIFIER.search(name) and (np.floor(filled) == filled).all()
    )
    if is_identifier and len(np.unique(filled)) == len(filled):
        return Column(name, "ignored", "an identifier")
    span = f"from {filled.min():g} to {filled.max():g}" if len(filled) else "no values"
    return Column(name, "number", span, len(amounts) - len(filled))


def _date(name: str, values: Values) -> Column:
    zone = zone_of(values)
    days = as_days(values, zone)
    filled = days[~np.isnan(days)]
    if not len(filled):
        return Column(name, "date", "no values", len(days), zone=zone)
    # Until a cycle has come round, the place in it says nothing that the date does not.
    cycles = [cycle for cycle, length in CYCLES.items() if np.ptp(filled) > length and np.ptp(_place_in(cycle, filled))]
    first, last = (np.datetime64(int(day // 1), "D") for day in (filled.min(), filled.max()))
    description = ", ".join([f"from {first} to {last}", *cycles])
    return Column(name, "date", description, len(days) - len(filled), cycles=cycles, zone=zone)


def _category(name: str, found: Array, places: Array, max_categories: int) -> Column:
    names = [as_text(value) for value in found]
    counts = pd.Series(np.bincount(places[places >= 0], minlength=len(found)), names).groupby(level=0).sum()
    # A value that comes once could only be memorised.
    kept = sorted(counts[counts > 1].sort_values(ascending=False, kind="stable").index[:max_categories])
    if not kept and len(found):
        return Column(name, "ignored", "an identifier or free text: no value repeats")
    description = f"{len(kept):,} categor{'y' if len(kept) == 1 else 'ies'}"
    if rare := len(counts) - len(kept):
        description += f" and {rare:,} rare value{'s' * (rare > 1)}"
    return Column(name, "category", description, int((places < 0).sum()), kept)
