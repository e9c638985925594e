"""Writing users' text to CSV files that spreadsheets will open."""

import re

# A sign is harmless alone, or before an amount such as -1,234.5, -$5 or +3%.
_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?![-+\d\s.,'$€£¥%eE]*(?:$|\ud800)))")
_LATER_FORMULA = re.compile(f"\ud800{_FORMULA.pattern}")  # No text holds a lone surrogate, so one can join cells.


def inert(cell: str) -> str:
    """`cell`, after an apostrophe if a spreadsheet would otherwise run it as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def all_inert(cells: list[str]) -> list[str]:
    """`inert` for many cells, of which there is seldom one to change."""
    return list(map(inert, cells)) if _LATER_FORMULA.search("\ud800".join(["", *cells])) else cells
