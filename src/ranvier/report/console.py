"""Showing results in a terminal."""

from ranvier.report.table import Table, Tabular, printable


def show(*parts: str | Table | Tabular) -> None:
    """Print each part with a blank line after it. Nothing in a part is read as markup."""
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False)
    for part in parts:
        console.print(printable(part) if isinstance(part, str) else part, soft_wrap=isinstance(part, str))
        console.line()
