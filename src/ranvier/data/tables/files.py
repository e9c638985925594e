"""Finding the table in a file: its header, and its rows without the titles and totals around them."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ranvier.core.extras import require
from ranvier.core.graph import Array
from ranvier.data.errors import DataError
from ranvier.data.table_format import Format
from ranvier.data.tables.names import name_key, tidy
from ranvier.data.tables.sheets import Row, TextSheet, Worksheet, sheets_of

Source = str | Path | pd.DataFrame

MOST_COLUMNS = 10_000
_HEAD, _FOOT = 100, 20  # The rows in which to look for the header, and for totals and notes.
_CHUNK_CELLS = 1_000_000
_FIGURE = re.compile(r"[-+.,\s]*\d[-+\d.,\seE]*")
_TOTAL = re.compile(r"(grand |sub)?(totals?|totale|sum|summe|gesamt\w*|totaal|average|mean):?")


class TableFile:
    """A table that can be read many times, in chunks: frames of cells, indexed by their line or row in the file."""

    title: str
    names: list[str]
    unit, description = "row", "Parquet"
    separator: str | None = None
    has_header = True
    notes: Sequence[str] = ()  # What was left out. It is complete once the chunks have been read.

    def chunks(self) -> Iterator[pd.DataFrame]:
        raise NotImplementedError

    def place(self, line: int) -> str:
        return f"{self.title}, {self.unit} {line}"

    def _chunk(self, columns: list[Array], first: int) -> pd.DataFrame:
        rows = pd.RangeIndex(first, first + len(columns[0]))
        return pd.DataFrame({name: pd.Series(cells, rows, cells.dtype) for name, cells in zip(self.names, columns)})

    def _name_columns(self, header: Sequence[object]) -> None:
        if len(header) > MOST_COLUMNS:
            raise DataError(f"{self.title} has {len(header):,} columns, and the limit is {MOST_COLUMNS:,}.")
        names: dict[str, None] = {}
        for place, cell in enumerate(header, 1):
            name = tidy(cell) or f"column{place}"
            numbered = (f"{name} ({copy})" for copy in itertools.count(2))
            names[next(each for each in itertools.chain([name], numbered) if each not in names)] = None
        self.names, self._chunk_rows = list(names), _CHUNK_CELLS // max(len(names), 10)


class _FrameTable(TableFile):
    title, description = "The frame", "a frame"

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self._name_columns(list(frame.columns))

    def chunks(self) -> Iterator[pd.DataFrame]:
        for start in range(0, len(self.frame), self._chunk_rows):
            part = self.frame.iloc[start : start + self._chunk_rows]
            yield self._chunk([self._cells(column) for _, column in part.items()], start)

    @staticmethod
    def _cells(column: pd.Series) -> Array:
        if column.dtype.kind in "iuf":
            return column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy()
        return np.where(column.isna(), "", column.astype(str).to_numpy(object))


class _ParquetFile(TableFile):
    def __init__(self, path: Path) -> None:
        self.title, self.arrow = str(path), require("pyarrow", "parquet")
        try:
            self.file = require("pyarrow.parquet", "parquet").ParquetFile(path)
        except self.arrow.ArrowException as error:
            raise DataError(f"{path} cannot be read as Parquet: {error}") from None
        self.fields = [name for name in self.file.schema_arrow.names if not name.startswith("__index_level_")]
        self._name_columns(self.fields)

    def chunks(self) -> Iterator[pd.DataFrame]:
        first = 1
        for batch in self.file.iter_batches(self._chunk_rows, columns=self.fields):
            yield self._chunk(list(map(self._cells, batch.columns)), first)
            first += len(batch)

    def _cells(self, column: Any) -> Any:
        types = self.arrow.types
        if types.is_floating(column.type) or types.is_decimal(column.type) or types.is_integer(column.type):
            numbers = column.cast("float64") if types.is_decimal(column.type) else column
            if not numbers.null_count:
                return numbers.to_numpy()
            return np.array(["" if number is None else number for number in numbers.to_pylist()], object)
        try:
            return column.cast("string").fill_null("").to_numpy(zero_copy_only=False)
        except self.arrow.ArrowException:  # Lists, records and bytes.
            return np.array(["" if value is None else str(value) for value in column.to_pylist()], object)


def _is_filled(cell: Any) -> bool:
    return not isinstance(cell, str) or cell.strip(" \t\xa0\0\x1a-") != ""


def _filled(cells: Sequence[Any]) -> int:
    return sum(map(_is_filled, cells))


def _is_words_over_numbers(rows: list[Row]) -> bool:
    first, *others = ([bool(_FIGURE.fullmatch(str(cell))) for cell in cells] for _, cells in rows[:2])
    return not any(first) and any(map(any, others))


class _SheetTable(TableFile):
    """The rows below the one that has the most `wanted` names."""

    def __init__(self, sheet: TextSheet | Worksheet, wanted: Sequence[str], has_header: bool | None) -> None:
        self.sheet, self.title, self.description = sheet, sheet.title, str(sheet)
        self.unit, self.separator = sheet.unit, sheet.separator
        keys = set(map(name_key, wanted))
        head = [row for row in itertools.islice(sheet.rows(), _HEAD) if _filled(row[1])] or [(1, [])]
        # Titles are narrower than the table. One that holds a wanted name, as in "Target, price", is no header.
        usual = Counter(_filled(cells) for _, cells in head).most_common(1)[0][0]
        wide = [row for row in head if _filled(row[1]) > usual / 2] or head
        found = [
            len(keys & {name_key(cell) for cell in cells if isinstance(cell, str) or has_header}) for _, cells in wide
        ]
        self.found = max(found)
        line, cells = wide[0 if has_header is False else found.index(self.found)]
        self.has_header = bool(self.found) or _is_words_over_numbers(wide) if has_header is None else has_header
        if not self.has_header:  # A row of data can have blanks, so only a lone cell is taken for a title.
            line, cells = next(row for row in head if _filled(row[1]) >= min(usual, 2))
        self.header = cells if self.has_header else [""] * len(cells)
        self.first_line = line + self.has_header
        self.least_width = max((place for place, cell in enumerate(cells, 1) if _is_filled(cell)), default=0)
        above = sum(number < line for number, _ in head)
        self.title_notes = [f"The table starts on {self.unit} {line}. What is above it was skipped."] if above else []
        self._name_columns(self.header)

    def chunks(self) -> Iterator[pd.DataFrame]:
        self.notes = notes = list(self.title_notes)
        rows, repeats = [], []
        for row in self.sheet.rows():
            line, cells = row
            if line < self.first_line or not any(map(_is_filled, cells)):
                continue
            if cells == self.header:
                repeats.append(line)
                continue
            rows.append(row)
            if len(rows) == self._chunk_rows + _FOOT:
                yield self._frame(rows[:-_FOOT])
                rows = rows[-_FOOT:]
        if repeats:
            notes.append(f"The header comes again on {self.unit} {repeats[0]}. Its repeats were skipped.")
        while len(rows) > 1 and (label := self._footer(rows)):
            notes.append(f"{self.unit.capitalize()} {rows.pop()[0]}, {label[:40]!r}, is not data and was skipped.")
        if rows:
            yield self._frame(rows)

    def _footer(self, rows: list[Row]) -> str | None:
        """The first words of the last row, if that is a total or a note below the table."""
        _, cells = rows[-1]
        place, label = next((place, cell) for place, cell in enumerate(cells) if _is_filled(cell))
        if not isinstance(label, str) or any(other[place : place + 1] == [label] for _, other in rows[:-1]):
            return None
        words = [cell for cell in cells if isinstance(cell, str) and any(map(str.isalpha, cell))]
        if _TOTAL.fullmatch(name_key(label)) and len(words) == 1 and self._is_a_sum(rows, place):
            return label
        lone = list(itertools.takewhile(lambda row: _filled(row[1]) == 1, reversed(rows)))
        if not lone or len(lone) == len(rows) or _FIGURE.fullmatch(label):
            return None
        is_apart = lone[-1][0] > rows[-len(lone) - 1][0] + 1
        return label if len(cells) < self.least_width or (is_apart and self.least_width > 2) else None

    @staticmethod
    def _is_a_sum(rows: list[Row], place: int) -> bool:
        """A firm called Total fills the same cells as the others. A totals row has gaps, or a word among numbers."""
        (_, before), (_, last) = rows[-2:]
        return _filled(last) < _filled(before) or not any(map(str.isalpha, str(before[place : place + 1])))

    def _frame(self, rows: list[Row]) -> pd.DataFrame:
        width = len(self.names)
        cells = [cells if len(cells) == width else self._fitted(line, cells) for line, cells in rows]
        return pd.DataFrame(np.array(cells, object), [line for line, _ in rows], self.names, object)

    def _fitted(self, line: int, cells: list[Any]) -> list[Any]:
        width = len(self.names)
        if len(cells) < self.least_width or _filled(cells[width:]):
            cause = (
                "A field that holds the separator must be in quotes" if cells[width:] else "A blank needs its separator"
            )
            raise DataError(f"{self.place(line)} has {len(cells)} fields, but the table has {width} columns. {cause}.")
        return (cells + [""] * width)[:width]


def open_table(source: Source, form: Format, wanted: Sequence[str], has_header: bool | None) -> TableFile:
    """The table that has the most `wanted` names. If `has_header` is None, it is found whether there is a header."""
    if isinstance(source, pd.DataFrame):
        return _FrameTable(source)
    path = Path(source).expanduser()
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "is not a regular file" if path.exists() else "does not exist"
        raise DataError(f"{path} {problem}. Name a CSV, TSV, Excel or Parquet file.")
    if path.suffix.lower() in (".parquet", ".pq"):
        return _ParquetFile(path)
    tables = []
    for sheet in sheets_of(path, form):
        tables.append(_SheetTable(sheet, wanted, has_header))
        if wanted and tables[-1].found == len(wanted):
            break
    best = max(tables, key=lambda table: (table.found, table.least_width > 1))
    if not best.names:
        raise DataError(f"{best.title} is empty.")
    return best
