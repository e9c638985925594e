"""Matching names and labels that are the same to a person."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

_ID_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid|guid)$|^(?:index|row.?(?:number|num|no)?|unnamed: 0)$)|[a-z]I[dD]$")
_DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|datum|fecha))(?![a-z])|[a-z]Date(?![a-z])")
_WHOLE = re.compile(r"0*(\d+)(?:[.,]00?)?")


def tidy(cell: object) -> str:
    """Text with one spelling of each accent, and single spaces."""
    text = f"{cell:.15g}" if isinstance(cell, float) else unicodedata.normalize("NFC", str(cell))
    return " ".join(text.replace("\0", "").replace("\ufeff", "").split())


def label_key(label: str) -> str:
    """What is left of a tidy label whichever way it was typed, or saved again by a spreadsheet."""
    key = unicodedata.normalize("NFKC", label).casefold().lstrip("'").rstrip(".") or label
    if not key[:1].isdigit():
        return key
    return whole[1] if (whole := _WHOLE.fullmatch(key)) else key.replace(",", ".")


def name_key(name: object) -> str:
    """The same for "Sale Price", "sale_price" and "SalePrice"."""
    return re.sub(r"[ _]", "", unicodedata.normalize("NFKC", tidy(name))).casefold().lstrip("#'")


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def is_date_name(name: str) -> bool:
    return bool(_DATE_NAME.search(name))


def matched(wanted: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """For each of `wanted` that is there, its spelling among `names`."""
    exact, reserved = set(names), set(wanted)
    loose = {name_key(name): name for name in reversed(names) if name not in reserved}
    found = {name: name if name in exact else loose.pop(name_key(name), None) for name in wanted}
    return {name: spelling for name, spelling in found.items() if spelling is not None}


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def listed(names: Sequence[object], most: int = 12) -> str:
    shown = ", ".join(repr(shortened(str(name), 60)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def find(name: str, names: Sequence[str], noun: str = "column") -> str:
    """The one of `names` that the user means by `name`, which may be its place, counted from 1."""
    if found := matched([name], names):
        return found[name]
    if name.isdecimal() and 1 <= int(name) <= len(names):
        return names[int(name) - 1]
    close = difflib.get_close_matches(name, names, 1)
    hint = f"Did you mean {close[0]!r}?" if close else f"There are {listed(names)}."
    raise ValueError(f"There is no {noun} called {name!r}. {hint}")
