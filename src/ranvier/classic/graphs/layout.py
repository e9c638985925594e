"""Working out from its first lines how an edge list is laid out: the delimiter, the header and the columns."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

SPACES = " "  # As a delimiter, any run of spaces and tabs.

_SUFFIX = r"[ _.]?(node|vertex|page|user|url)?[ _.]?(id|name)?"
_SOURCE = re.compile(rf"(link|edge)?[ _.]?(source|src|from|origin){_SUFFIX}|(node|vertex|id)[ _]?1", re.IGNORECASE)
_TARGET = re.compile(
    rf"(link|edge)?[ _.]?(target|tgt|dst|dest|destination|to){_SUFFIX}|(node|vertex|id)[ _]?2", re.IGNORECASE
)
_WEIGHT_NAMES = ("weight", "weights", "count", "value", "strength")
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?")
_UNIX_TIME = re.compile(r"(\d{9}|1\d{9}|1\d{12})(\.0)?")
_MOST_TITLES = 10


@dataclass(frozen=True)
class Layout:
    delimiter: str
    width: int  # Fields in a row.
    columns: tuple[int, ...]  # Of the source, the target and, if there is one, the weight.
    skip: int  # Rows before the first edge.
    may_have_header: bool  # Whether the first row, taken for an edge, could as well be a header.

    @classmethod
    def of(cls, lines: Sequence[str], delimiter: str | None, header: bool | None, weight: str | int | None) -> Self:
        """`lines` are the first that are neither blank nor comments."""
        delimiter = delimiter or _delimiter(lines)
        rows = [row for line in lines if (row := _fields(line, delimiter))]
        skip = 0 if header is False else _rows_to_header(rows) or int(bool(header))
        names, edges = rows[skip - 1] if skip and rows else [], rows[skip:]
        width = max(len(names), _usual_width(edges))
        ends = end_columns(names)
        numeric = [place for place in range(width) if place not in ends and _is_numeric(edges, place)]
        if not names and weight == "weight" and numeric:
            if all(_UNIX_TIME.fullmatch(row[2]) for row in edges if len(row) > 2):
                raise ValueError("Column 3 looks like times. Give weight=3 if it holds weights, or else weight=None.")
            weight = 3 if width == 3 else weight
        chosen = weight_column([*names, *[""] * (width - len(names))], numeric, weight)
        columns = ends if chosen is None else (*ends, chosen)
        is_doubtful = header is None and not skip and not any(_NUMBER.fullmatch(x) for row in rows[:1] for x in row)
        return cls(delimiter, width, columns, skip, is_doubtful)


def end_columns(names: Sequence[str]) -> tuple[int, int]:
    """The columns of the source and the target: those named so, or else the first two that have names."""
    named = [place for place, name in enumerate(names) if name]
    return _named_ends(names) or ((named[0], named[1]) if len(named) > 1 else (0, 1))


def weight_column(names: Sequence[str], numeric: Sequence[int], weight: str | int | None) -> int | None:
    """The column that `weight` names, or numbers from 1. `numeric` lists those that could hold weights."""
    if weight is None:
        return None
    if isinstance(weight, int):
        if not 1 <= weight <= len(names):
            raise ValueError(f"There is no column {weight} to take weights from: they run from 1 to {len(names)}.")
        if weight - 1 in end_columns(names):
            raise ValueError(f"Column {int(weight)} holds nodes, not weights. Columns are numbered from 1.")
        return weight - 1
    lowered = [name.strip().lower() for name in names]
    for name in _WEIGHT_NAMES if weight == "weight" else [weight.lower()]:
        if name in lowered and lowered.index(name) not in end_columns(names):
            return lowered.index(name)
    if weight != "weight":
        raise ValueError(f"There is no column called {weight!r} to take weights from. The header is {list(names)}.")
    if choices := [repr(names[x] or x + 1) for x in numeric if lowered[x] != "id" and (names[x] or x > 1)]:
        raise ValueError(f"Which column holds weights? Give weight={' or '.join(choices)}, or else weight=None.")
    return None


def _named_ends(names: Sequence[str]) -> tuple[int, int] | None:
    sources, targets = ([x for x, name in enumerate(names) if end.fullmatch(name)] for end in (_SOURCE, _TARGET))
    return (sources[0], targets[0]) if sources and targets else None


def _fields(line: str, delimiter: str) -> list[str]:
    if delimiter == SPACES:
        line = re.sub(r"\s#\s.*", "", line.replace("\t", " ")).strip()
    fields = [field.strip() for field in next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _delimiter(lines: Sequence[str]) -> str:
    def fit(delimiter: str) -> int:
        rows = [_fields(line, delimiter) for line in lines]
        return sum(len(row) == width for width in [_usual_width(rows)] for row in rows)

    # In "a b 0,5" the comma is part of a number.
    if all(re.fullmatch(r'\s*([^\s,;|"]+\s+){2}\d+(,\d+)?\s*', line) and "\t" not in line for line in lines[-20:]):
        return SPACES
    if fit("\t") >= max(fit(SPACES), len(lines) / 2):
        is_plain = all(re.fullmatch(r"\d+\s+\d+(\s#\s.*|\s*)", line) for line in lines[-20:])
        return SPACES if is_plain else "\t"
    return next((delimiter for delimiter in ";,|" if fit(delimiter) >= len(lines) / 2), SPACES)


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths, key=widths.__getitem__, default=2)


def _is_numeric(rows: Sequence[Sequence[str]], column: int) -> bool:
    """Whether most values are numbers. The others are reported by line, if they matter."""
    values = [row[column] for row in rows if len(row) > column]
    return 2 * sum(bool(_NUMBER.fullmatch(value)) for value in values) > len(values)


def _rows_to_header(rows: Sequence[Sequence[str]]) -> int:
    """How many rows there are up to and with a header, under any titles. It has known names, or stands over numbers."""
    width = _usual_width(rows)
    for place, row in enumerate(rows[:_MOST_TITLES]):
        if _named_ends(row):
            return place + 1
        if len(row) == width:
            numeric = [column for column in range(width) if _is_numeric(rows[place + 1 :], column)]
            ends_are_numbers = all(_NUMBER.fullmatch(end) for edge in rows[place + 1 :] for end in edge[:2])
            # Weights are always numbers. Ends count only if none is a name, since 1984 is a page like any other.
            is_typed = any(column > 1 for column in numeric) or (bool(numeric) and ends_are_numbers)
            return place + 1 if is_typed and not any(map(_NUMBER.fullmatch, row)) else 0
    return 0
