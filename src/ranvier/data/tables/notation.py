"""The ways in which people write numbers and dates. Each becomes a float, with NaN for what cannot be read."""

import contextlib
import functools
import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd

from ranvier.core.graph import Array
from ranvier.data.tables.names import tidy

SPREADSHEET_ERRORS = frozenset(["#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"])
_NO_VALUE = SPREADSHEET_ERRORS | {
    *("", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n", "none", "nil", "missing", "unknown"),
    *("?", ".", "..", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "inf", "+inf", "-inf", "infinity", "-infinity"),
}


def is_blank(cell: object) -> bool:
    """Whether a cell among numbers or dates says that there is none."""
    return tidy(cell).casefold() in _NO_VALUE


# Numbers

_DIGIT = re.compile(r"\d")
_CURRENCY = re.compile(r"^([-+(]?) ?(?:[A-Z]{0,2}\$|[€£¥₹₩₽]) ?| ?[$€£¥₹₩₽](?=\)?$)")
_NEGATIVE = re.compile(r"^\((.*)\)$|^(.*\d)-$")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:([, _'\u2019])(?:\d{3}\1|\d\d,)*\d{3})(?:\.\d*)?")
_CLOCK = re.compile(r"(\d{1,4}):([0-5]\d)(?::([0-5]\d))?(?: ?([ap])m)?", re.IGNORECASE)


def _dressed_number(text: str) -> float:
    """An amount such as ($1,234.50) or 12%, or a time such as 14:30, which is counted in hours."""
    text = tidy(unicodedata.normalize("NFKC", text)).replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")
    if clock := _CLOCK.fullmatch(text):
        hours = int(clock[1]) % 12 + 12 * (clock[4] in "pP") if clock[4] else int(clock[1])
        return hours + int(clock[2]) / 60 + int(clock[3] or 0) / 3600
    text = _NEGATIVE.sub(r"-\1\2", _CURRENCY.sub(r"\1", text))
    text, exponent = (text[:-1].rstrip(), "e-2") if text.endswith("%") else (text, "")
    if grouped := _THOUSANDS.fullmatch(text):
        text = text.replace(grouped[1], "")
    try:
        return math.nan if "_" in text else float(text + exponent)
    except ValueError:
        return math.nan


def _has_any(cells: list[Any], marks: str) -> bool:
    """Whether one of `marks` is anywhere in the cells that are text."""
    try:
        text = "".join(cells)
    except TypeError:
        text = "".join(cell for cell in cells if isinstance(cell, str))
    return any(mark in text for mark in marks)


def _floats(cells: list[Any]) -> Array:
    """`float` of each cell, or NaN. Only a failure costs a step of Python."""
    numbers: list[float] = []
    rest = map(float, cells)
    while len(numbers) < len(cells):
        try:
            numbers.extend(rest)
        except ValueError:
            numbers.append(math.nan)
    return np.fromiter(numbers, float, len(numbers))


def _numbers(cells: Array, decimal: str) -> Array:
    if cells.dtype != object:
        return np.where(np.isfinite(cells), cells.astype(float), np.nan)
    texts = cells.tolist()
    if decimal == "comma":
        texts = [
            text.replace(".", "\1").replace(",", ".").replace("\1", ",") if isinstance(text, str) else text
            for text in texts
        ]
    numbers = _floats(texts)
    if _has_any(texts, "_"):  # Python reads the code 12_3 as 123.
        numbers[["_" in str(text) for text in texts]] = np.nan
    for place in np.flatnonzero(np.isnan(numbers)).tolist():
        if isinstance(text := texts[place], str) and _DIGIT.search(text):
            numbers[place] = _dressed_number(text)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _may_have_marks(cells: Array) -> Array:
    return np.full(len(cells), cells.dtype == object and _has_any(cells.tolist(), ".,"))


# Dates, as seconds since 1970

_EPOCH, _SPREADSHEET_EPOCH = datetime(1970, 1, 1), datetime(1899, 12, 30)
_DAY_AND_TIME = re.compile(r"(.{6,32}?)(?:(?:T|,? (?:at )?)(\d{1,2}:\d\d.{0,20}))?")
_WEEKDAY_OR_ORDINAL = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |(?<=\d)(?:st|nd|rd|th)\b")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, 4, 9)}
_SHAPES = {  # A day is read by the first pattern that it fits. A missing day is the first of the month.
    r"(?P<y>\d{4})[-/. ](?P<m>\d\d?|[a-z]+)(?:[-/. ](?P<d>\d\d?))?": None,
    r"(?P<y>[12]\d{3})(?P<m>\d\d)(?P<d>\d\d)": None,
    r"(?P<d>\d\d?)[-/. ]+(?P<m>[a-z]+)[-/., ]+(?P<y>\d{4}|\d\d)": None,
    r"(?P<m>[a-z]+)[-/. ]+(?:(?P<d>\d\d?)[-/, ]+)?(?P<y>\d{4})": None,
    r"(?P<m>\d\d?)[-/](?P<y>\d{4})(?P<d>)": None,
    r"(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?(?P<y>\d{4}|\d\d)": None,
    r"(?P<d>\d\d?)[-/](?P<m>\d\d?)[-/](?P<y>\d{4}|\d\d)": "day-first",
    r"(?P<m>\d\d?)[-/](?P<d>\d\d?)[-/](?P<y>\d{4}|\d\d)": "month-first",
}


@functools.lru_cache(1 << 16)
def _day(text: str, order: str) -> float:
    text = _WEEKDAY_OR_ORDINAL.sub("", text.lower())
    for shape, only in _SHAPES.items():
        if only in (None, order) and (parts := re.fullmatch(shape, text)):
            year = int(parts["y"]) if len(parts["y"]) == 4 else 1950 + (int(parts["y"]) + 50) % 100
            with contextlib.suppress(ValueError):
                day = datetime(year, _MONTH_NUMBERS.get(parts["m"]) or int(parts["m"]), int(parts["d"] or 1))
                return (day - _EPOCH).total_seconds()
    return math.nan


@functools.lru_cache(1 << 17)
def _time(text: str) -> float:
    try:
        return pd.Timestamp(f"1970-01-01 {text}").timestamp()
    except ValueError:
        return math.nan


def _date(cell: Any, order: str) -> float:
    text = tidy(cell)
    if re.fullmatch(r"\d{5}(?:[.,]\d+)?", text):  # A spreadsheet's count of days.
        return round((_SPREADSHEET_EPOCH - _EPOCH + timedelta(float(text.replace(",", ".")))).total_seconds())
    if parts := _DIGIT.search(text) and _DAY_AND_TIME.fullmatch(text):
        return _day(parts[1], order) + (_time(parts[2]) if parts[2] else 0)
    return math.nan


def _is_iso(cells: Array) -> Array:
    return np.array([isinstance(cell, str) and cell[4:8:3] == "--" for cell in cells.tolist()], bool)


def _dates(cells: Array, order: str) -> Array:
    seconds = np.full(len(cells), np.nan)
    if (is_iso := _is_iso(cells)).any():
        moments = pd.to_datetime(cells[is_iso], format="ISO8601", utc=True, errors="coerce").as_unit("ms")
        seconds[is_iso] = np.where(moments.isna(), np.nan, moments.asi8 / 1000)
    others = np.isnan(seconds)
    seconds[others] = [_date(cell, order) for cell in cells[others]]
    return seconds


@dataclass(frozen=True)
class Notation:
    """Values that a file can spell in two ways. `option` is the field of `Format` that chooses between them."""

    option: str
    spellings: tuple[str, str]
    parse: Callable[[Array, str], Array]
    may_differ: Callable[[Array], Array]  # False for cells that both spellings are sure to read alike.


NOTATIONS = {
    "number": Notation("decimal", ("point", "comma"), _numbers, _may_have_marks),
    "date": Notation("dates", ("day-first", "month-first"), _dates, lambda cells: ~_is_iso(cells)),
}
