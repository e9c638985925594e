"""From a text file or a workbook to numbered rows of cells. A cell is text, or a number that the file stores as one."""

import csv
import io
import itertools
import lzma
import re
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import IO, Any

import pandas as pd

from ranvier.data.errors import DataError
from ranvier.data.table_format import OPENERS, WORKBOOKS, Format
from ranvier.data.tables.names import find, name_key

Row = tuple[int, list[Any]]
# Given a way to read so many characters of whole lines: the rows that it made of them, if any, and the text left over.
Shortcut = Callable[[Callable[[int], str]], tuple[pd.DataFrame | None, str]]

MOST_COLUMNS, MOST_CHARACTERS_A_LINE = 10_000, 1 << 22
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252", "cp1251", "cp932", "cp949", "gb18030")
_SAMPLE, _BLOCK = 1 << 15, 1 << 16


def _foreign_fields(file: IO[bytes]) -> bytes:
    """The first fields that are not ASCII. Only they show the encoding, and figures around them would drown them."""
    blocks = iter(lambda: file.read(1 << 20) + file.readline(1 << 20), b"")
    fields = re.split(rb"[,;\t\r\n]", next((block for block in blocks if not block.isascii()), b""))
    return b" ".join(dict.fromkeys(field for field in fields if not field.isascii()))


def _marks_beside(names: Sequence[str], sample: str) -> list[str]:
    """The separators that the header could have, since it holds one of `names`."""
    keys = set(map(name_key, names))
    lines = [line for line in sample.splitlines() if keys & {name_key(part) for part in re.split('[,;\t|"]', line)}]
    return [mark for mark in ",;\t|" if mark in "".join(lines)] or list(",;\t|")


class TextSheet:
    """Lines of separated fields."""

    unit = "line"

    def __init__(self, path: Path, form: Format, wanted: Sequence[str]) -> None:
        import chardet
        import clevercsv

        self.path, self.title = path, str(path)
        self.encoding = form.encoding
        if self.encoding is None:
            with self._opened() as file:
                guess = chardet.detect(_foreign_fields(file), include_encodings=_ENCODINGS)
            self.encoding = guess["encoding"] or "utf-8"
        with self._text() as read:
            sample = "".join(read(_SAMPLE)[:_SAMPLE].splitlines(keepends=True)[:100])
        if not sample.strip():
            raise DataError(f"{path} is empty.")
        self.separator: str | None = form.separator
        if self.separator is None:
            dialect = clevercsv.Detector().detect(sample, delimiters=_marks_beside(wanted, sample))
            found = (name for name, mark in SEPARATORS.items() if dialect and mark == dialect.delimiter)
            self.separator = next(found, "comma")
        is_guess = form.encoding is None and not self.encoding.lower().startswith("utf")
        self.notes = [f"Its encoding looks like {self.encoding}. If letters are wrong, add --encoding."] * is_guess

    def __str__(self) -> str:
        return f"{self.separator}-separated text"

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        with OPENERS.get(self.path.suffix.lower(), open)(self.path, "rb") as file:
            try:
                yield file
            except DataError:
                raise
            except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
                raise DataError(f"{self.path} is damaged or cut short: {error}.") from None
            except (UnicodeError, LookupError):
                raise DataError(
                    f"{self.path} cannot be read as text in {self.encoding}. If it is a table, unpack it, save it as "
                    "CSV in UTF-8, Excel or Parquet, or name its encoding with --encoding."
                ) from None

    @contextmanager
    def _text(self) -> Iterator[Callable[[int], str]]:
        """Gives a function that reads so many characters, and on to the end of a line."""

        def read(size: int) -> str:
            start, end = text.read(size), text.readline(MOST_CHARACTERS_A_LINE)
            if len(end) == MOST_CHARACTERS_A_LINE:
                raise DataError(f"{self.path} has a line of over {MOST_CHARACTERS_A_LINE:,} characters.")
            return (start + end).replace("\0", "")  # pandas would take a cell to end at a NUL.

        with self._opened() as file, io.TextIOWrapper(file, self.encoding, newline="") as text:
            yield read

    def rows(self, shortcut: Shortcut | None = None) -> Iterator[tuple[int, Any]]:
        """Each row with its line. A frame from `shortcut` comes in the place of a row, with the first of its lines."""
        line = 1
        with self._text() as read:
            while True:
                frame, block = shortcut(read) if shortcut else (None, "")
                if frame is not None:
                    yield line, frame
                    line += len(frame)
                if not (block := block or read(_BLOCK)):
                    return
                line = yield from self._rows_of(block, line, more=iter(lambda: read(0), ""))

    def _rows_of(self, block: str, first: int, more: Iterator[str]) -> Generator[Row, None, int]:
        """Returns the next line's number. A field in quotes may run on into `more` lines."""
        lines, line, separator = list(io.StringIO(block, newline="")), first, SEPARATORS[str(self.separator)]
        # Without `strict`, one stray quotation mark would swallow the lines after it.
        reader = csv.reader(itertools.chain(lines, more), delimiter=separator, skipinitialspace=True, strict=True)
        try:
            while reader.line_num < len(lines):
                if len(cells := next(reader)) > MOST_COLUMNS:
                    raise DataError(
                        f"{self.path}, line {line} has {len(cells):,} fields, and the limit is {MOST_COLUMNS:,}."
                    )
                yield line, cells
                line = first + reader.line_num
        except csv.Error as error:
            raise DataError(
                f"{self.path}, line {line}: {error}. Look for a quotation mark that is not closed, or not doubled."
            ) from None
        return line


class Worksheet:
    """One sheet of a workbook."""

    unit, separator = "row", None

    def __init__(self, path: Path, name: str, cells: list[list[Any]], is_choice: bool) -> None:
        self.title, self.name = f"{path}, sheet {name!r}", name
        self.notes = [f"The workbook has other sheets than {name!r}. --sheet picks one."] * is_choice
        # One stray cell at the foot of a sheet brings a million empty rows with it.
        self.numbered = [(line, list(map(_cell, row))) for line, row in enumerate(cells, 1) if row.count("") < len(row)]

    def __str__(self) -> str:
        return f"the sheet {self.name!r} of a workbook"

    def rows(self, shortcut: Shortcut | None = None) -> Iterator[tuple[int, Any]]:
        return iter(self.numbered)


def _cell(value: Any) -> str | float:
    if type(value) in (int, float):
        return int(value) if value % 1 == 0 and abs(value) < 1e15 else value
    if isinstance(value, timedelta) and value.days > 0:  # As the sheet shows it: 26:30:00.
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def sheets_of(path: Path, form: Format, wanted: Sequence[str]) -> Iterator[TextSheet | Worksheet]:
    """The sheets that might hold the table."""
    if path.suffix.lower() not in WORKBOOKS:
        yield TextSheet(path, form, wanted)
        return
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        for name in names if form.sheet is None else [find(form.sheet, names, "sheet")]:
            cells = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            yield Worksheet(path, name, cells, is_choice=form.sheet is None and len(names) > 1)
    except (CalamineError, OSError) as error:
        advice = " If it holds text, give it a name that ends in .csv." * ("detect" in str(error))
        raise DataError(f"{path} cannot be read as a workbook: {error}.{advice}") from None
