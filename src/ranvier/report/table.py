"""A table that shows itself in a terminal, a notebook and the report."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


def printable(text: object) -> str:
    """`text` with control characters spelt out, so that a label cannot command a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


@dataclass(frozen=True, repr=False)
class Table:
    """Rows of plain text, never read as markup. The first `text_columns` are set left, and the rest, figures, right."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    total: Sequence[str] = ()
    note: str = ""
    text_columns: int = 1

    def __rich__(self) -> Any:
        from rich import box, console, table, text

        def plain(cell: str, style: str = "") -> text.Text:
            return text.Text(printable(cell), style)

        grid = table.Table(box=box.SIMPLE, show_footer=bool(self.total), show_edge=False, pad_edge=False)
        for place, (name, total) in enumerate(zip(self.header, self.total or self.header)):
            is_text = place < self.text_columns
            grid.add_column(plain(name), plain(total), justify="left" if is_text else "right", overflow="fold")
        for row in self.rows:
            grid.add_row(*map(plain, row))
        return console.Group(plain(self.title, "bold"), grid, *([plain(self.note, "dim")] if self.note else []))

    def __repr__(self) -> str:
        from rich.console import Console

        written = io.StringIO()
        Console(file=written, width=120, force_jupyter=False, color_system=None).print(self)
        return "\n".join(line.rstrip() for line in written.getvalue().splitlines())

    def _repr_html_(self) -> str:
        from ranvier.report.page import render

        return render("table.html", table=self)


class Tabular:
    """A result that prints as its `table`, wherever it is shown."""

    @property
    def table(self) -> Table:
        raise NotImplementedError

    def __rich__(self) -> Any:
        return self.table.__rich__()

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()
