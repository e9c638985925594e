"""Telling a table from what people put around it: titles above, and totals and notes below."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ranvier.data.tables.names import name_key
from ranvier.data.tables.sheets import Row

_HEAD = 100  # The rows in which to look for the header.
_FIGURE = re.compile(r"[-+.,\s]*\d[-+\d.,\seE]*")
_TOTAL = re.compile(r"(grand|sub)?(totals?|totale|sum|summe|gesamt\w*|totaal|average|mean):?")


def is_filled(cell: Any) -> bool:
    return not isinstance(cell, str) or cell.strip(" \t\xa0\0\x1a-") != ""


def filled(cells: Sequence[Any]) -> int:
    return sum(map(is_filled, cells))


def is_figure(cell: Any) -> bool:
    return bool(_FIGURE.fullmatch(str(cell)))


class Top(NamedTuple):
    """A table's first row, which is its header if it has one."""

    line: int
    cells: list[Any]
    has_header: bool
    has_title: bool
    found: int  # How many of the wanted names it holds.

    @property
    def width(self) -> int:
        return max((place for place, cell in enumerate(self.cells, 1) if is_filled(cell)), default=0)


def find_top(rows: Iterable[Row], wanted: Sequence[str], has_header: bool | None) -> Top:
    """The header is the row with the most `wanted` names. If `has_header` is None, there may be none."""
    head = [row for row in itertools.islice(rows, _HEAD) if filled(row[1])] or [(1, [])]
    usual = Counter(filled(cells) for _, cells in head).most_common(1)[0][0]
    # Titles are narrower than the table. One that holds a wanted name, as in "Target, price", is no header.
    wide = [row for row in head if filled(row[1]) > usual / 2] or head
    keys = set(map(name_key, wanted))
    words = {key for key in keys if not is_figure(key)}
    found: list[int] = []
    is_below_words = False
    for _, cells in wide:
        has_figures = any(map(is_figure, cells))
        sought = keys if has_header and not found else words  # Further down, a number is data.
        found.append(0 if has_figures and is_below_words else len(sought.intersection(map(name_key, cells))))
        is_below_words |= not has_figures and len(set(filter(is_filled, cells))) >= max(usual, 3)
    if has_header is None:
        first, *others = (any(map(is_figure, cells)) for _, cells in wide[:2])
        has_header = any(found) or (not first and any(others))
    line, cells = wide[found.index(max(found))]
    if not has_header:  # A row of data can have blanks, so only a lone cell is taken for a title.
        line, cells = next(row for row in head if filled(row[1]) >= min(usual, 2))
    return Top(line, cells, has_header, line > head[0][0], max(found))


def footer(rows: list[Row], width: int) -> str | None:
    """The first words of the last of `rows`, if that is a total or a note."""
    (_, before), (_, cells) = rows[-2:]
    place, label = next((place, cell) for place, cell in enumerate(cells) if is_filled(cell))
    if is_figure(label) or any(other[place : place + 1] == [label] for _, other in rows[:-1]):
        return None
    if _TOTAL.fullmatch(name_key(label)) and sum(map(_has_letters, cells)) == 1:
        # A firm called Total fills the same cells as the others. A totals row has gaps, or a word among numbers.
        return label if filled(cells) < filled(before) or not _has_letters(before[place : place + 1]) else None
    lone = list(itertools.takewhile(lambda row: filled(row[1]) == 1, reversed(rows)))
    if not 0 < len(lone) < len(rows):
        return None
    is_apart = lone[-1][0] > rows[-len(lone) - 1][0] + 1
    return label if len(cells) < width or (is_apart and width > 2) else None


def _has_letters(cell: Any) -> bool:
    return any(map(str.isalpha, str(cell)))
