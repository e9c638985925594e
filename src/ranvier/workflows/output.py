"""Where `ranvier predict` writes its rows."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ranvier.data.table_format import OPENERS, PARQUET, WORKBOOKS
from ranvier.io.atomic import replacing

_NOT_CSV = (*WORKBOOKS, *PARQUET, ".json", ".safetensors", ".zip")


@contextmanager
def csv_output(out: Path | None, overwrite: bool) -> Iterator[tuple[IO[str], str]]:
    """A file and its delimiter, as the name `out` asks for, or else standard output. A failure leaves no file."""
    if out is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        yield sys.stdout, ","
        return
    path = Path(out).expanduser()
    if path.suffix.lower() in _NOT_CSV:
        raise ValueError(f"Predictions are written as CSV, which a spreadsheet opens. Try --out {path.stem}.csv")
    if path.is_file() and not overwrite:
        raise FileExistsError(f"{out} already exists. Choose another --out, or add --overwrite.")
    opener = OPENERS.get(path.suffix.lower(), open)
    with replacing(path) as temporary, opener(temporary, "wt", encoding="utf-8", newline="") as file:
        yield file, "\t" if ".tsv" in map(str.lower, path.suffixes) else ","
