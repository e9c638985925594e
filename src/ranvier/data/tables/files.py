"""A table of cells under named columns, whatever kind of file holds it."""

import itertools
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ranvier.core.extras import require
from ranvier.core.graph import Array
from ranvier.data.errors import DataError
from ranvier.data.table_format import PARQUET, Format
from ranvier.data.tables.margins import filled, find_top, footer, is_filled
from ranvier.data.tables.names import tidy
from ranvier.data.tables.plain import Plain, read_plain
from ranvier.data.tables.sheets import MOST_COLUMNS, SEPARATORS, Row, Shortcut, TextSheet, Worksheet, sheets_of

Source: TypeAlias = str | Path | pd.DataFrame

_FOOT = 20  # The rows in which to look for totals and notes.
_CHUNK_CELLS, _LEAST_CHUNK_ROWS = 100_000, 500  # Small chunks stay in the cache, but each column of one has a cost.
_PLAIN_CHARACTERS_A_CELL, _MOST_PLAIN_CHARACTERS = 32, 1 << 24  # Plain lines are read about four chunks at a time.


class TableFile:
    """A table that can be read many times, in chunks: frames of cells, indexed by their line or row in the file."""

    title: str
    names: list[str]
    unit, description = "row", "Parquet"
    separator: str | None = None
    has_header = True
    # These two are complete once the chunks have been read.
    notes: Sequence[str] = ()
    spare: Collection[str] = ()  # Columns with neither a name nor a value, as from a separator at each line's end.

    def chunks(self, plain: Mapping[str, Plain] | None = None) -> Iterator[pd.DataFrame]:
        """A text file may give the columns in `plain` as floats. The caller can change those between chunks."""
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
        copies: Counter[str] = Counter()
        for place, cell in enumerate(header, 1):
            name = plain = tidy(cell) or f"column{place}"
            while name in names:
                copies[plain] += 1
                name = f"{plain} ({copies[plain] + 1})"
            names[name] = None
        self.names, self._chunk_rows = list(names), max(_CHUNK_CELLS // max(len(names), 10), _LEAST_CHUNK_ROWS)


class _FrameTable(TableFile):
    title, description = "The frame", "a frame"

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self._name_columns(list(frame.columns))

    def chunks(self, plain: Mapping[str, Plain] | None = None) -> Iterator[pd.DataFrame]:
        for start in range(0, len(self.frame), self._chunk_rows):
            part = self.frame.iloc[start : start + self._chunk_rows]
            yield self._chunk([self._cells(column) for _, column in part.items()], start)

    @staticmethod
    def _cells(column: pd.Series) -> Array:
        if column.dtype.kind == "m":
            column = column.dt.total_seconds()
        if column.dtype.kind in "iuf":
            return column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy()
        return np.where(column.isna(), "", column.astype(str).to_numpy(object))


class _ParquetFile(TableFile):
    def __init__(self, path: Path) -> None:
        self.title, self.arrow = str(path), require("pyarrow", "parquet")
        with self._reading():
            self.file = require("pyarrow.parquet", "parquet").ParquetFile(path)
            self.fields = [name for name in self.file.schema_arrow.names if not name.startswith("__index_level_")]
        self._name_columns(self.fields)

    def chunks(self, plain: Mapping[str, Plain] | None = None) -> Iterator[pd.DataFrame]:
        first = 1
        with self._reading():
            for batch in self.file.iter_batches(self._chunk_rows, columns=self.fields):
                yield self._chunk(list(map(self._cells, batch.columns)), first)
                first += len(batch)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (self.arrow.ArrowException, OSError, ValueError) as error:
            raise DataError(f"{self.title} cannot be read as Parquet: {tidy(error)}") from None

    def _cells(self, column: Any) -> Any:
        types = self.arrow.types
        if types.is_duration(column.type):  # Its unit depends on the program that saved it.
            return column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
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
        self.unit, self.separator, self.notes = sheet.unit, sheet.separator, sheet.notes
        top = self.top = find_top(sheet.rows(), wanted, has_header)
        self.has_header = top.has_header
        self._name_columns(top.cells if top.has_header else [""] * len(top.cells))
        self.spare = {name for name, cell in zip(self.names, top.cells) if top.has_header and not is_filled(cell)}

    def chunks(self, plain: Mapping[str, Plain] | None = None) -> Iterator[pd.DataFrame]:
        for chunk in self._gathered(self._data_rows(None if plain is None else partial(self._shortcut, plain))):
            self.spare = {name for name in self.spare if not filled(chunk[name].tolist())}
            yield chunk

    def _shortcut(self, plain: Mapping[str, Plain], read: Callable[[int], str]) -> tuple[pd.DataFrame | None, str]:
        columns = list(map(plain.get, self.names))
        # Some column must tell a row from a repeat of the header.
        is_sure = any(each and not (self.has_header and each.fits(cell)) for each, cell in zip(columns, self.top.cells))
        if not is_sure or self.separator == "space":
            return None, ""
        text = read(min(self._chunk_rows * len(columns) * _PLAIN_CHARACTERS_A_CELL, _MOST_PLAIN_CHARACTERS))
        return read_plain(text, SEPARATORS[str(self.separator)], columns, _FOOT)

    def _gathered(self, rows: Iterator[tuple[int, Any]]) -> Iterator[pd.DataFrame]:
        width = len(self.names)
        while True:
            # One flat list: thousands of small ones would keep the garbage collector busy.
            lines, flat, frame = [], [], None
            for line, cells in itertools.islice(rows, self._chunk_rows):
                if type(cells) is not list:
                    frame = cells.set_axis(self.names, axis=1).set_axis(pd.RangeIndex(line, line + len(cells)))
                    break
                lines.append(line)
                flat += cells if len(cells) == width else self._fitted(line, cells)
            if lines:
                grid = np.fromiter(flat, object, len(flat)).reshape(-1, width)
                yield pd.DataFrame(grid, lines, self.names, object, copy=False)
            if frame is not None:
                yield frame
            elif not lines:
                return

    def _data_rows(self, shortcut: Shortcut | None) -> Iterator[tuple[int, Any]]:
        top, first = self.top, self.top.line + self.has_header
        self.notes = notes = list(self.sheet.notes)
        if top.has_title:
            notes.append(f"The table starts on {self.unit} {top.line}. What is above it was skipped.")
        latest: deque[Row] = deque()
        repeats = []
        for row in itertools.dropwhile(lambda row: row[0] < first, self.sheet.rows(shortcut)):
            line, cells = row
            if type(cells) is not list:  # A frame, which more than a footer's rows will follow.
                yield from [*latest, row]
                latest.clear()
                continue
            if not (cells and (is_filled(cells[0]) or filled(cells))):
                continue
            if top.has_header and cells == top.cells:
                repeats.append(line)
                continue
            latest.append(row)
            if len(latest) > _FOOT:
                yield latest.popleft()
        if repeats:
            notes.append(f"The header comes again on {self.unit} {repeats[0]}. Its repeats were skipped.")
        while len(latest) > 1 and (label := footer(list(latest), top.width)):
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
    if path.suffix.lower() in PARQUET:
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
