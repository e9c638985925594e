"""A table of cells under named columns, whatever kind of file holds it."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ranvier.core.extras import require
from ranvier.core.graph import Array
from ranvier.data.errors import DataError
from ranvier.data.table_format import Format
from ranvier.data.tables.margins import filled, find_top, footer, is_filled
from ranvier.data.tables.names import tidy
from ranvier.data.tables.sheets import Row, TextSheet, Worksheet, sheets_of

Source: TypeAlias = str | Path | pd.DataFrame

MOST_COLUMNS = 10_000
_FOOT = 20  # The rows in which to look for totals and notes.
_CHUNK_CELLS, _LEAST_CHUNK_ROWS = 100_000, 500  # Small chunks stay in the cache, but each column of one has a cost.


class TableFile:
    """A table that can be read many times, in chunks: frames of cells, indexed by their line or row in the file."""

    title: str
    names: list[str]
    unit, description = "row", "Parquet"
    separator: str | None = None
    has_header = True
    # These two are complete once the chunks have been read.
    notes: Sequence[str] = ()
    spare: Collection[
        str
    ] = ()  # Columns with neither a name nor a value, as a separator at the end of each line makes.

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
        self.names, self._chunk_rows = list(names), max(_CHUNK_CELLS // max(len(names), 10), _LEAST_CHUNK_ROWS)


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


class _SheetTable(TableFile):
    """The rows below the one that has the most `wanted` names."""

    def __init__(self, sheet: TextSheet | Worksheet, wanted: Sequence[str], has_header: bool | None) -> None:
        self.sheet, self.title, self.description = sheet, sheet.title, str(sheet)
        self.unit, self.separator = sheet.unit, sheet.separator
        top = self.top = find_top(sheet.rows(), wanted, has_header)
        self.has_header = top.has_header
        self._name_columns(top.cells if top.has_header else [""] * len(top.cells))
        self.spare = {name for name, cell in zip(self.names, top.cells) if top.has_header and not is_filled(cell)}

    def chunks(self) -> Iterator[pd.DataFrame]:
        rows, width = self._data_rows(), len(self.names)
        while True:
            # One flat list: thousands of small ones would keep the garbage collector busy.
            lines, flat = [], []
            for line, cells in itertools.islice(rows, self._chunk_rows):
                lines.append(line)
                flat += cells if len(cells) == width else self._fitted(line, cells)
            if not lines:
                return
            grid = np.fromiter(flat, object, len(flat)).reshape(-1, width)
            chunk = pd.DataFrame(grid, lines, self.names, object, copy=False)
            self.spare = {name for name in self.spare if not filled(chunk[name].tolist())}
            yield chunk

    def _data_rows(self) -> Iterator[Row]:
        top, first = self.top, self.top.line + self.has_header
        self.notes = notes = list(self.sheet.notes)
        if top.has_title:
            notes.append(f"The table starts on {self.unit} {top.line}. What is above it was skipped.")
        latest: list[Row] = []
        repeats = []
        for row in itertools.dropwhile(lambda row: row[0] < first, self.sheet.rows()):
            line, cells = row
            if not (cells and (is_filled(cells[0]) or filled(cells))):
                continue
            if top.has_header and cells == top.cells:
                repeats.append(line)
                continue
            latest.append(row)
            if len(latest) > _FOOT:
                yield latest.pop(0)
        if repeats:
            notes.append(f"The header comes again on {self.unit} {repeats[0]}. Its repeats were skipped.")
        while len(latest) > 1 and (label := footer(latest, top.width)):
            notes.append(f"{self.unit.capitalize()} {latest.pop()[0]}, {label[:40]!r}, is not data and was skipped.")
        yield from latest

    def _fitted(self, line: int, cells: list[Any]) -> list[Any]:
        width = len(self.names)
        if len(cells) < self.top.width or filled(cells[width:]):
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
    for sheet in sheets_of(path, form, wanted):
        tables.append(_SheetTable(sheet, wanted, has_header))
        if wanted and tables[-1].top.found == len(wanted):
            break
    best = max(tables, key=lambda table: (table.top.found, table.top.width > 1))
    if not best.names:
        raise DataError(f"{best.title} is empty.")
    return best
