"""Writing users' text to CSV files that spreadsheets will open."""

import re

# A sign is harmless alone, or before an amount such as -1,234.5, -$5 or +3%.
_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?![-+\d\s.,'$€£¥%eE]*$))")


def inert(cell: str) -> str:
    """`cell`, after an apostrophe if a spreadsheet would otherwise run it as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell
