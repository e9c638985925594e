"""One view of arrays, lists, sparse matrices and pandas or Polars frames, and the ways to read a column's values."""

import datetime
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from ranvier.core.graph import Array

Values = Any  # One column: a NumPy array or a pandas Series.

_NO_NUMBER = {"?", "-", "na", "n/a", "#n/a", "none", "null"}  # Blanks among numbers, though categories among text.


class Frame:
    """A table whose columns are taken by position. `names` is None unless it came with some."""

    def __init__(self, X: Any) -> None:
        self.names: list[str] | None = None
        if isinstance(X, pd.DataFrame) or hasattr(X, "to_series"):
            self.names = [str(name) for name in X.columns]
            if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
                raise ValueError(f"Several columns are called {repeated[0]!r}. Give each a name of its own.")
            if 0 in X.shape:
                raise ValueError(f"The table is empty: it has {X.shape[0]} rows and {X.shape[1]} columns.")
        else:
            if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
                X = np.array(X, object)  # Or its numbers and blanks would turn into text.
            X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="X")
        self.data, (self.rows, self.width) = X, X.shape
        self.is_sparse = sparse.issparse(X)

    def column(self, position: int) -> Values:
        if isinstance(self.data, np.ndarray):
            return self.data[:, position]
        if self.is_sparse:
            return self.data[:, [position]].toarray()[:, 0]
        if isinstance(self.data, pd.DataFrame):
            return _from_pandas(self.data.iloc[:, position])
        return _from_polars(self.data.to_series(position))


def _from_pandas(series: pd.Series) -> Values:
    if isinstance(series.dtype, pd.PeriodDtype):
        return series.dt.start_time
    if isinstance(series.dtype, pd.ArrowDtype) and series.dtype.kind == "M":  # NumPy would lose its zone and blanks.
        return series.array.__arrow_array__().to_pandas(date_as_object=False)
    return series


def _from_polars(series: Any) -> Values:
    kind = series.dtype.base_type().__name__
    if series.dtype.is_nested():
        raise TypeError(f"The column {series.name!r} has several values in each row. Give each a column of its own.")
    if kind in ("Categorical", "Enum"):
        return pd.Series(series.to_numpy(), dtype="category")
    if zone := getattr(series.dtype, "time_zone", None):
        return pd.Series(series.to_numpy()).dt.tz_localize("UTC").dt.tz_convert(zone)
    return series.to_numpy()


def distinct(values: Values) -> tuple[Array, Array]:
    """The distinct values, and each row's place among them. A blank has place -1, so a lookup can end in its entry."""
    try:
        places, found = pd.factorize(values)
    except TypeError:
        odd = next(value for value in values if not pd.api.types.is_hashable(value))
        raise TypeError(f"each argument must be a string, a number or a date, but one is {odd!r:.60}.") from None
    found = np.asarray(found, object)
    is_filled = np.array([not isinstance(value, str) or bool(value.strip()) for value in found], bool)
    return found[is_filled], np.append(np.where(is_filled, is_filled.cumsum() - 1, -1), -1)[places]


def as_text(value: Any) -> str:
    """A category's name. One blank turns a column's 1 into 1.0, which must stay the same category."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def as_numbers(values: Values) -> Array:
    """An array of some numeric type, with NaN for blanks. A duration is in seconds."""
    if values.dtype.kind == "m":
        return np.asarray(values) / np.timedelta64(1, "s")
    if values.dtype.kind in "biuf":
        return np.asarray(values) if isinstance(values.dtype, np.dtype) else values.to_numpy(float, na_value=np.nan)
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    found, places = distinct(values)
    return np.array([*map(_number, found), np.nan])[places]


def _number(value: Any) -> float:
    if isinstance(value, str) and value.strip().lower() in _NO_NUMBER:
        return np.nan
    try:
        if isinstance(value, str) and "_" in value:  # Python would read 12_3 as 123.
            raise ValueError
        return value.total_seconds() if isinstance(value, datetime.timedelta) else float(value)
    except (TypeError, ValueError):
        raise ValueError(f"{value!r:.60} is not a number.") from None


def zone_of(values: Values) -> str | None:
    """A name for the zone of some times, which a file can keep. A zone that has none is known by its offset."""
    if (zone := getattr(values.dtype, "tz", None)) is None:
        return None
    with suppress(KeyError, ValueError):
        pd.Timestamp(0, tz=str(zone))
        return str(zone)
    return str(datetime.timezone(pd.Timestamp(0, tz=zone).utcoffset()))


def as_days(values: Values, zone: str | None) -> Array:
    """Days since 1970 by the clock on the wall, with NaN for blanks. Times that have a zone are moved to `zone`."""
    if values.dtype.kind != "M":
        found, places = distinct(values)
        readable = [value if isinstance(value, str | datetime.date | np.datetime64) else None for value in found]
        dates = pd.to_datetime(readable, format="ISO8601", utc=True, errors="coerce")
        if dates.hasnans:
            raise ValueError(f"{found[dates.isna()][0]!r:.60} is not a date, or text such as '2024-03-31'.")
        has_zone = len(found) > 0 and pd.Timestamp(found[0]).tz is not None
        return np.append(as_days(dates if has_zone else dates.tz_localize(None), zone), np.nan)[places]
    if getattr(values.dtype, "tz", None) is not None:
        values = pd.DatetimeIndex(values).tz_convert(zone or "UTC").tz_localize(None)
    return (np.asarray(values, "datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
