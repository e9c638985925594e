"""A pass over a whole file, to learn what each column holds and how this file spells it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ranvier.core.graph import Array
from ranvier.data.errors import DataError
from ranvier.data.table_format import Format
from ranvier.data.tables.distinct import Cell, Distinct
from ranvier.data.tables.files import TableFile
from ranvier.data.tables.names import is_date_name, is_id_name, tidy
from ranvier.data.tables.notation import NOTATIONS, Notation, is_blank
from ranvier.data.tables.plain import Plain

_FIRST_ROWS = 1000
_FEW = 20  # A column with so few values loses little by being read as categories.


@dataclass
class Evidence:
    """How a column reads as numbers, or as dates."""

    notation: Notation
    readable: int = 0
    strays: int = 0
    first_stray: Cell | None = None
    blanks: set[str] = field(default_factory=set)
    proofs: dict[str, Cell] = field(default_factory=dict)  # For each spelling, a cell that only it can read.
    doubt: Cell | None = None  # A cell that the two spellings read differently.
    kept: list[dict[str, Array]] = field(default_factory=list)  # The values of each part of the file, by spelling.

    @property
    def share(self) -> float:
        return self.readable / max(self.readable + self.strays, 1)

    def add(self, column: Distinct, keep: bool) -> None:
        likely, other = sorted(self.notation.spellings, key=lambda spelling: spelling not in self.proofs)
        one = self.notation.parse(column.cells, likely)
        two, unsure = one.copy(), np.isnan(one) if self.proofs else self.notation.may_differ(column.cells)
        two[unsure] = self.notation.parse(column.cells[unsure], other)
        by_one, by_two = ~np.isnan(one), ~np.isnan(two)
        for spelling, alone in ((likely, by_one & ~by_two), (other, by_two & ~by_one)):
            if cell := column.first(alone):
                self.proofs.setdefault(spelling, cell)
        doubt = column.first(by_one & by_two & (one != two))
        self.doubt = self.doubt or doubt
        if keep:
            values = np.where(by_one, one, two)[column.codes]  # Where only one spelling reads a cell, it is proven.
            self.kept.append({likely: values, other: two[column.codes] if doubt else values})
        strays = ~(by_one | by_two)
        if column.cells.dtype == object:
            blanks = np.array([place for place in np.flatnonzero(strays) if is_blank(column.cells[place])], int)
            self.blanks.update(map(tidy, column.cells[blanks]))
            strays[blanks] = False
        else:
            strays &= np.isfinite(column.cells)
        self.readable += column.count(by_one | by_two)
        self.strays += column.count(strays)
        self.first_stray = self.first_stray or column.first(strays)


def _likely_kinds(name: str) -> tuple[str, str]:
    """Under the right name, 45322 and 20240131 are dates."""
    return ("date", "number") if is_date_name(name) else ("number", "date")


class Survey:
    """Looks at the columns in `kinds`. Where a kind is None, it finds one.

    With `keep`, it holds on to whatever it read of each column, so that `take` can spare a second pass.
    """

    def __init__(self, file: TableFile, kinds: Mapping[str, str | None], keep: bool = False) -> None:
        self.file, self.given, self.keep, self.rows = file, kinds, keep, 0
        self.lines: list[Array] = []  # Of each part that was kept.
        self.labels: dict[str, list[Array]] = {name: [] for name in kinds}
        self.evidence = {
            name: {each: Evidence(NOTATIONS[each]) for each in _likely_kinds(name) if kind in (None, each)}
            for name, kind in kinds.items()
        }
        self.samples: dict[str, set[object]] = {name: set() for name in kinds}
        self.plain: dict[str, Plain] = {}
        for chunk in file.chunks(self.plain if file.separator else None):
            # The first rows rule out most readings, which the rest are then spared.
            is_split = not self.rows and len(chunk) > _FIRST_ROWS
            for part in (chunk.iloc[:_FIRST_ROWS], chunk.iloc[_FIRST_ROWS:]) if is_split else (chunk,):
                for name in kinds if keep else filter(self.evidence.get, kinds):
                    self._add(name, Distinct(part[name]))
                if keep:
                    self.lines.append(part.index.to_numpy())
            self.rows += len(chunk)
        self.kinds = {name: kind or self._kind_of(name) for name, kind in kinds.items()}

    def _add(self, name: str, column: Distinct) -> None:
        if len(self.samples[name]) <= _FEW:
            self.samples[name].update(column.cells[: _FEW + 1])
        self.plain.pop(name, None)
        for evidence in self.evidence[name].values():
            if self.given[name] or evidence.strays < _FIRST_ROWS / 5 or evidence.share > 0.1:
                evidence.add(column, self.keep)
                if evidence.share > 0.9 and evidence.readable > _FEW:
                    return self._note_if_plain(name, evidence, column.cells)
        if self.keep:
            self.labels[name].append(column.labels())

    def _note_if_plain(self, name: str, evidence: Evidence, cells: Array) -> None:
        """Ask for a column as floats, once its text can no longer change how it is read."""
        is_first_choice = evidence is next(iter(self.evidence[name].values()))
        if is_first_choice and evidence.notation is NOTATIONS["number"] and len(self.samples[name]) > _FEW:
            plain = Plain("point" in evidence.proofs, frozenset(evidence.blanks))
            if all(plain.fits(cell) for cell in cells[:_FEW] if isinstance(cell, str)):
                self.plain[name] = plain

    def _kind_of(self, name: str) -> str:
        for kind, evidence in self.evidence[name].items():
            if evidence.readable and not evidence.strays:
                return kind
        if len(self.samples[name]) > _FEW and not is_id_name(name):
            for kind, evidence in self.evidence[name].items():
                if evidence.share >= 0.9:
                    return kind
        return "category"

    def take(self, name: str, spelling: str | None) -> Array | None:
        """A column's labels, or its values in `spelling`. None if some part of it had looked like another kind."""
        parts = self.labels[name] if spelling is None else [part[spelling] for part in self._of(name).kept]
        self.labels[name] = []
        for evidence in self.evidence[name].values():
            evidence.kept = []
        return np.concatenate(parts) if len(parts) == len(self.lines) else None

    def blank_words(self) -> set[str]:
        """The words with which this file marks a missing number or date."""
        return {word for name, kind in self.kinds.items() if kind in NOTATIONS for word in self._of(name).blanks}

    def _of(self, name: str) -> Evidence:
        return self.evidence[name][self.kinds[name]]

    def refuse_strays(self, name: str, advice: str) -> None:
        evidence = self._of(name)
        if stray := evidence.first_stray:
            others = f" Nor are {evidence.strays - 1:,} more of its cells." if evidence.strays > 1 else ""
            raise DataError(
                f"{self.file.place(stray.line)}: {stray.text!r} in the column {name!r} is not a {self.kinds[name]}."
                f"{others} {advice}"
            )

    def proven(self, kind: str) -> str | None:
        """The spelling of numbers, or of dates, if some column shows it and none disagrees."""
        shown = {each for name in self.kinds if self.kinds[name] == kind for each in self._of(name).proofs}
        return shown.pop() if len(shown) == 1 else None

    def is_open(self, name: str, form: Format) -> bool:
        """Whether a column has two readings, and neither the file nor the user has said which is meant."""
        evidence = self._of(name)
        is_settled = evidence.proofs or getattr(form, evidence.notation.option) or self.proven(self.kinds[name])
        return bool(evidence.doubt) and not is_settled

    def spelling(self, name: str, form: Format, earlier: str | None = None) -> str:
        """The one spelling in which every chunk of a column is read. `earlier` is that of a file like this one."""
        evidence, kind = self._of(name), self.kinds[name]
        option, (first, second) = evidence.notation.option, evidence.notation.spellings
        if len(evidence.proofs) == 2:
            one, two = sorted(evidence.proofs.values())
            raise DataError(
                f"{self.file.place(two.line)}: the column {name!r} has {two.text!r}, but {self.file.unit} {one.line} "
                f"has {one.text!r}. Write all its {kind}s in one way."
            )
        if evidence.proofs or not evidence.doubt:
            return next(iter(evidence.proofs), first)
        if settled := getattr(form, option) or self.proven(kind) or earlier:
            return settled
        # Where the comma is the decimal mark, spreadsheets separate fields with semicolons.
        is_plain = self.file.separator != "semicolon" and "," not in evidence.doubt.text
        if kind == "number" and (self.file.separator == "comma" or is_plain):
            return "point"
        raise DataError(
            f"{self.file.place(evidence.doubt.line)}: {evidence.doubt.text!r} in the column {name!r} has two readings, "
            f"and nothing in the file shows which. Add --{option} {first} or --{option} {second}."
        )
