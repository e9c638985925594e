"""`ranvier compare`: show several runs side by side."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from ranvier.cli.parsing import call
from ranvier.report.comparison import Comparison
from ranvier.report.console import show


def compare(*runs: Path, out: Path | None = None, overwrite: bool = False) -> None:
    """Show the figures of several runs and the settings that differ, and write a page with their curves overlaid.

    Args:
        runs: Run folders.
        out: The page to write. By default a new comparison.html here.
        overwrite: Replace that page if it exists.
    """
    comparison = Comparison(runs)
    if out is None:
        names = itertools.chain(["comparison.html"], (f"comparison-{number}.html" for number in itertools.count(2)))
        out = next(path for path in map(Path, names) if overwrite or not path.exists())
    elif out.expanduser().is_file() and not overwrite:
        raise FileExistsError(f"{out} already exists. Choose another --out, or add --overwrite.")
    show(*comparison.tables)
    comparison.write(out)
    show(f"The curves are in {out}")


def main(arguments: Sequence[str]) -> None:
    call("ranvier compare", compare, arguments)
