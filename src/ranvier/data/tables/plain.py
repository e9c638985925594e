"""Lines that hold no surprise, which pandas can read several times faster than Python and to the same values.

pandas pads short rows, mends stray quotation marks and counts no lines, so it gets only what a pattern has checked.
"""

import io
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

_WHOLE = r"-?+[0-9]{1,15}+"
_DECIMAL = r"-?+[0-9]{1,25}+(?:\.[0-9]{1,25}+|)(?:[eE][-+]?+[0-9]{1,2}+|)"
_QUOTED = r'"[^"\r\n]{0,9999}+"(?:|(?:"[^"\r\n]{0,9999}+"){1,9})'  # A doubled quotation mark joins two parts.
# Until 3.1, pandas gave up the last bit for speed.
_EXACTLY = {"float_precision": "round_trip"} if pd.__version__ < "3.1" else {}


class Plain(NamedTuple):
    """Cells that would teach nothing new about a column of numbers, so that their text is not needed."""

    has_points: bool
    blanks: frozenset[str]

    @property
    def pattern(self) -> str:
        return "|".join([_DECIMAL if self.has_points else _WHOLE, *map(re.escape, sorted(self.blanks))])

    def fits(self, cell: str) -> bool:
        return bool(re.fullmatch(self.pattern, cell))


def read_plain(
    text: str, separator: str, columns: Sequence[Plain | None], lines_left: int
) -> tuple[pd.DataFrame | None, str]:
    """The plain lines that `text` starts with, less the last `lines_left`; and the rest of it.

    A column that is None stays text.
    """
    mark, fields = re.escape(separator), []
    for plain, run in itertools.groupby(columns):
        cell = f'{plain.pattern}|"(?:{plain.pattern})"' if plain else rf'{_QUOTED}|[^"\r\n{mark}]{{0,9999}}+'
        field, more = f" *+(?:{cell})", len(list(run)) - 1
        fields.append(f"{field}(?:{mark}{field}){{{more}}}" if more else field)
    # A line with a digit is not an empty row.
    found = re.match(rf"(?:(?=[^\r\n0-9]*+[0-9]){mark.join(fields)}\r?\n)*+", text)
    assert found is not None
    end = found.end()
    for _ in range(lines_left):
        end = text.rfind("\n", 0, max(end - 1, 0)) + 1
    if not end:
        return None, text
    frame = pd.read_csv(
        io.BytesIO(text[:end].encode()),
        sep=separator,
        header=None,
        skipinitialspace=True,
        dtype={place: float if plain else object for place, plain in enumerate(columns)},
        keep_default_na=False,
        na_values={place: list(plain.blanks) for place, plain in enumerate(columns) if plain},
        low_memory=False,
        **_EXACTLY,
    )
    return frame, text[end:]
