"""From a text file or a workbook to numbered rows of cells. A cell is text, or a number that the file stores as one."""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ranvier.data.errors import DataError
from ranvier.data.table_format import Format
from ranvier.data.tables.names import find, name_key

Row = tuple[int, list[Any]]

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252", "cp1251", "cp932", "cp949", "gb18030")
_SAMPLE = 1 << 15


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
        self.encoding = form.encoding or str(
            chardet.detect(self._foreign_fields(), include_encodings=_ENCODINGS, no_match_encoding="utf-8")["encoding"]
        )
        with self._text() as file:
            sample = "".join(file.read(_SAMPLE).splitlines(keepends=True)[:100]).replace("\0", "")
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
    def _bytes(self) -> Iterator[Any]:
        try:
            with _OPENERS.get(self.path.suffix.lower(), open)(self.path, "rb") as file:
                yield file
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
            raise DataError(f"{self.path} is damaged or cut short: {error}.") from None

    @contextmanager
    def _text(self) -> Iterator[io.TextIOWrapper]:
        try:
            with self._bytes() as file:
                yield io.TextIOWrapper(file, self.encoding, newline="")
        except (UnicodeError, LookupError):
            raise DataError(
                f"{self.path} cannot be read as text. If it is a table, save it as CSV in UTF-8, Excel or Parquet, "
                "or name its encoding with --encoding."
            ) from None

    def _foreign_fields(self) -> bytes:
        """The first fields that are not ASCII. They alone show the encoding, and may come late in the file."""
        with self._bytes() as file:
            blocks = iter(lambda: file.read(1 << 20) + file.readline(1 << 20), b"")
            block = next((block for block in blocks if not block.isascii()), b"")
        fields = re.split(rb"[,;\t\r\n]", block)
        return b" ".join(dict.fromkeys(field for field in fields if not field.isascii()))

    def rows(self) -> Iterator[Row]:
        line = 1
        with self._text() as file:
            # Without `strict`, one stray quotation mark would swallow the lines after it.
            reader = csv.reader(file, delimiter=SEPARATORS[str(self.separator)], skipinitialspace=True, strict=True)
            try:
                for cells in reader:
                    yield line, cells
                    line = reader.line_num + 1
            except csv.Error as error:
                raise DataError(
                    f"{self.path}, line {line}: {error}. Look for a quotation mark that is not closed, or not doubled."
                ) from None


class Worksheet:
    """One sheet of a workbook."""

    unit, separator = "row", None

    def __init__(self, path: Path, name: str, cells: list[list[Any]], is_choice: bool) -> None:
        self.title, self.name = f"{path}, sheet {name!r}", name
        self.notes = [f"The workbook has other sheets than {name!r}. --sheet picks one."] * is_choice
        self.cells = [list(map(_cell, row)) for row in cells]

    def __str__(self) -> str:
        return f"the sheet {self.name!r} of a workbook"

    def rows(self) -> Iterator[Row]:
        return zip(itertools.count(1), self.cells)


def _cell(value: Any) -> str | float:
    if type(value) in (int, float):
        return int(value) if value % 1 == 0 and abs(value) < 1e15 else value
    return str(value)


def sheets_of(path: Path, form: Format, wanted: Sequence[str]) -> Iterator[TextSheet | Worksheet]:
    """The sheets that might hold the table."""
    if path.suffix.lower() not in _WORKBOOKS:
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
    except CalamineError as error:
        raise DataError(f"{path} cannot be read as a workbook: {error}.") from None
