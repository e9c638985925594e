"""How the time and memory of `ranvier train` and `ranvier predict` grow with the rows of a CSV file."""

import contextlib
import io
import resource
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.process import Failure, alone
from benchmarks.settings import Settings
from benchmarks.tables import Table

SIZES = (100_000, 1_000_000)


def _write(path: Path, rows: int, seed: int) -> None:
    import numpy as np
    import pyarrow.csv

    generator = np.random.default_rng(seed)
    columns = {"id": np.arange(rows), "when": generator.integers(1.5e9, 1.7e9, rows).astype("datetime64[s]")}
    columns |= {f"amount{n}": generator.normal(100, 30, rows).round(4) for n in range(6)}
    columns |= {f"count{n}": generator.integers(0, 500, rows) for n in range(3)}
    columns |= {f"kind{n}": generator.choice([f"kind {k}" for k in range(n)], rows) for n in (3, 20, 300)}
    score = (columns["amount0"] - 100) * (columns["amount1"] - 100) / 900 + (columns["kind3"] == "kind 1")
    columns["y"] = np.where(score + generator.normal(0, 0.5, rows) > 0.3, "yes", "no")
    pyarrow.csv.write_csv(pyarrow.table(columns), path)


def _command(*words: object) -> tuple[float, float]:
    """Seconds, with the imports, and peak megabytes."""
    start, shown = time.perf_counter(), io.StringIO()
    from ranvier.cli import main

    with contextlib.redirect_stdout(shown), contextlib.redirect_stderr(shown):
        if main(list(map(str, words))):
            raise Failure(shown.getvalue().splitlines()[-1])
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _pandas_seconds(path: Path) -> float:
    import pandas as pd

    start = time.perf_counter()
    pd.read_csv(path, parse_dates=["when"])
    return time.perf_counter() - start


def _reader_seconds(path: Path) -> float:
    from ranvier.data.tables import read_table

    start = time.perf_counter()
    read_table(path, "y")
    return time.perf_counter() - start


def files(settings: Settings) -> Iterator[Table]:
    table = Table("Commands on a CSV file of 15 columns, with one epoch of training")
    for rows in SIZES:
        with TemporaryDirectory() as folder:
            data, run, out = (Path(folder, name) for name in ("data.csv", "run", "out.csv"))
            alone(_write, data, rows, settings.seed)
            row = {"Rows": rows, "File MB": data.stat().st_size / 2**20}
            row["Train s"], row["Train MB"] = alone(_command, "train", data, "--target=y", "--epochs=1", "--out", run)
            row["Predict s"], row["Predict MB"] = alone(_command, "predict", run, data, "--out", out)
            table.rows.append(row | {"Read s": alone(_reader_seconds, data), "pandas s": alone(_pandas_seconds, data)})
    yield table
