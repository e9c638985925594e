"""One column of a chunk, as its different cells. Reading those alone is much of the reader's speed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ranvier.core.graph import Array
from ranvier.data.tables.names import tidy
from ranvier.data.tables.notation import SPREADSHEET_ERRORS

_SAMPLE = 1000


class Cell(NamedTuple):
    line: int
    text: str


class Distinct:
    """`cells[codes]` is the column."""

    def __init__(self, column: pd.Series) -> None:
        self.lines, cells = column.index, column.to_numpy()
        if len(pd.unique(cells[:_SAMPLE])) > 0.9 * _SAMPLE:  # Looking for repeats would cost more than it saved.
            self.codes, self.cells = np.arange(len(cells)), cells
        else:
            self.codes, self.cells = pd.factorize(cells)
            if (is_missing := self.codes < 0).any():
                self.codes[is_missing], self.cells = len(self.cells), np.append(self.cells, cells[is_missing][:1])

    def first(self, chosen: Array) -> Cell | None:
        if not chosen.any():
            return None
        place = chosen.argmax()
        return Cell(int(self.lines[(self.codes == place).argmax()]), tidy(self.cells[place])[:60])

    def count(self, chosen: Array) -> int:
        return int(chosen[self.codes].sum())

    def labels(self, label_for: Callable[[str], str | None] = str, blanks: frozenset[str] = frozenset()) -> Array:
        """The column as tidy text, with None for blanks."""
        texts = map(tidy, np.where(pd.isna(self.cells), "", self.cells.astype(object)).tolist())
        labels = [
            None if not text or text in blanks or text.lower() in SPREADSHEET_ERRORS else label_for(text)
            for text in texts
        ]
        return np.array(labels, object)[self.codes]
