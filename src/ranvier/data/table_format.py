"""How a table can be saved. This stands apart from `tables` so that --help need not load pandas."""

import bz2
import gzip
import lzma
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (".parquet", ".pq")
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


@dataclass(frozen=True, kw_only=True)
class Format:
    """What a user can say about a file. Whatever is not given is found from the file."""

    sheet: str | None = None
    """The name or number of a workbook's sheet. By default the first that has the columns."""
    no_header: bool = False
    """The file has no row of names. Its columns are called column1, column2 and so on, or just 1, 2."""
    separator: Literal["comma", "semicolon", "tab", "bar", "space"] | None = None
    """What stands between the fields of a text file."""
    encoding: str | None = None
    """The encoding of a text file, such as cp1250."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, for a file whose numbers leave it open."""
    dates: Literal["day-first", "month-first"] | None = None
    """How to read 01/02/2024, for a file whose dates leave it open."""
