"""From a file to a frame of numbers, dates and labels: first to train on, and later as a trained model expects."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ranvier.core.graph import Array
from ranvier.data.errors import DataError
from ranvier.data.table_format import Format
from ranvier.data.tables.columns import MOST_CATEGORIES, Column, Schema, is_code, why_useless, with_labels
from ranvier.data.tables.distinct import Distinct
from ranvier.data.tables.files import Source, TableFile, open_table
from ranvier.data.tables.margins import is_figure
from ranvier.data.tables.names import find, listed, matched
from ranvier.data.tables.notation import NOTATIONS
from ranvier.data.tables.survey import Survey

KINDS = ("number", "category", "date")
_RECENT_DAYS = (32_874, 51_136)  # From 1990 to 2040, as a spreadsheet counts days.


def _series(values: Array, kind: str, lines: pd.Index) -> pd.Series:
    values = np.round(1000 * values).astype("datetime64[ms]") if kind == "date" else values
    return pd.Series(values, lines, values.dtype, copy=False)


def _labelled(
    cells: pd.Series, label_for: Callable[[str], str | None] = str, blanks: frozenset[str] = frozenset()
) -> pd.Series:
    return _series(Distinct(cells).labels(label_for, blanks), "category", cells.index)


def _typed(cells: pd.Series, column: Column, spelling: str | None) -> pd.Series:
    if spelling is None:
        return _labelled(cells, column.label_for if column.labels else str)
    distinct = Distinct(cells)
    return _series(NOTATIONS[column.kind].parse(distinct.cells, spelling)[distinct.codes], column.kind, cells.index)


def _whole_frame(survey: Survey, columns: dict[str, Column], form: Format) -> pd.DataFrame:
    """What the survey kept. The file is read again only for columns whose start was misleading."""
    spellings = {name: survey.spelling(name, form) for name in columns if columns[name].kind in NOTATIONS}
    lines, typed = pd.Index(np.concatenate(survey.lines)), {}
    for name, column in columns.items():
        if (values := survey.take(name, spellings.get(name))) is not None:
            typed[name] = _series(values, column.kind, lines)
    if missed := [name for name in columns if name not in typed]:
        again = pd.concat(
            pd.DataFrame({name: _typed(chunk[name], columns[name], spellings.get(name)) for name in missed})
            for chunk in survey.file.chunks()
        )
        typed |= dict(again.items())
    return pd.DataFrame({name: typed[name] for name in columns})


def _missing_labels(survey: Survey, target: Column) -> frozenset[str]:
    """A target of "NA" is a class, unless that is how the file marks missing numbers too."""
    return frozenset(survey.blank_words() - {"none", "None", "unknown", "Unknown"} - target.known)


@dataclass(frozen=True)
class TypedTable:
    """A whole table. `frame` is indexed by line, and has the columns in `ignored` too, which says why they are."""

    frame: pd.DataFrame
    schema: Schema
    ignored: dict[str, str]
    columns: dict[str, Column]
    file: TableFile
    notes: list[str]

    @property
    def target(self) -> Column:
        assert self.schema.target is not None
        return self.schema.target

    def without(self, name: str, reason: str) -> "TypedTable":
        """The same table, with one input fewer."""
        schema = replace(self.schema, columns=[column for column in self.schema.columns if column.name != name])
        return replace(self, schema=schema, ignored={**self.ignored, name: reason})


def read_table(
    source: Source,
    target: str,
    *,
    drop: Sequence[str] = (),
    types: Mapping[str, str] | None = None,
    time: str | None = None,
    form: Format | None = None,
) -> TypedTable:
    """Read a table to train on. Rows with no `target` are left out. `types` gives columns a kind from `KINDS`.

    A dropped column is left as text, unless it is `time`, by which the rows are to be put in order.
    """
    form, types = form or Format(), types or {}
    if unknown := set(types.values()) - set(KINDS):
        raise ValueError(f"A column is a number, a category or a date, but got {listed(sorted(unknown))}.")
    file = open_table(source, form, [] if form.no_header else [target], not form.no_header)
    target = _find_target(file, target)
    dropped = [part for name in drop for part in ([name] if matched([name], file.names) else name.split(","))]
    ignored = {find(name, file.names): "dropped" for name in dropped}
    if target in ignored:
        raise ValueError(f"The target {target!r} cannot be dropped.")
    forced = {find(name, file.names): kind for name, kind in types.items()}
    as_text = ignored.keys() - {time and find(time, file.names)}
    kinds = {name: forced.get(name, "category" if name in as_text else None) for name in file.names}
    survey = Survey(file, kinds, keep=True)
    if not survey.rows:
        raise DataError(f"{file.title} has a header, but no rows.")
    columns = {name: _surveyed(survey, name, name in forced, form) for name in file.names}
    frame, notes = _whole_frame(survey, columns, form), list(file.notes)
    if columns[target].kind == "category":
        labels = _labelled(frame[target], blanks=_missing_labels(survey, columns[target]))
        columns[target], frame[target] = _categories(columns[target], labels, notes)
    candidates = [name for name in columns if name != target and name not in ignored]
    for name in candidates:
        columns[name], frame[name], reason = _as_input(columns[name], frame[name], len(candidates) == 1, notes)
        if reason:
            ignored[name] = reason
    inputs = [column for name, column in columns.items() if name != target and name not in ignored]
    schema = Schema(
        inputs,
        columns[target],
        [name for name in file.names if name not in file.spare],
        file.has_header,
        file.separator,
    )
    return TypedTable(_with_targets(frame, target, file, notes), schema, ignored, columns, file, notes)


def _find_target(file: TableFile, target: str) -> str:
    if len(file.names) == 1:
        raise DataError(f"{file.title} has one column, {listed(file.names)}. If it should have more, add --separator.")
    figures = [name for name in file.names if is_figure(name)]
    advice = " If the file has no row of names, add --no-header and give the target's number." if figures else ""
    try:
        name = find(target, file.names)
    except ValueError as error:
        raise ValueError(" ".join([f"{file.title}: {error}{advice}", *file.notes])) from None
    # Such as a column for each year.
    is_series = len(figures) > 1 and all(map(str.isdecimal, figures)) and figures == sorted(figures, key=int)
    if figures and target.isdecimal() and not (name == target and (is_series or len(target) == 4)):
        raise ValueError(f"{file.title} has numbers in its header, such as {figures[0]}. Name the target.{advice}")
    return name


def _surveyed(survey: Survey, name: str, is_forced: bool, form: Format) -> Column:
    kind = survey.kinds[name]
    if kind not in NOTATIONS:
        return Column(name, kind, is_forced=is_forced)
    evidence = survey.evidence[name][kind]
    if not is_forced:
        fixes = f'--type "{name}={kind}" reads such cells as blank, and --type "{name}=category" as labels'
        survey.refuse_strays(name, f"Correct the file; or {fixes}.")
    elif not evidence.readable:
        survey.refuse_strays(name, "Choose another --type.")
    spelling = survey.spelling(name, form) if evidence.proofs or evidence.doubt else survey.proven(kind)
    return Column(name, kind, is_forced=is_forced, spelling=spelling)


def _as_input(
    column: Column, values: pd.Series, is_alone: bool, notes: list[str]
) -> tuple[Column, pd.Series, str | None]:
    """A column as a model should see it, and the reason if it should not."""
    if reason := why_useless(column, values, is_alone):
        return column, values, reason
    if column.kind == "number" and not column.is_forced:
        if is_code(column, values):
            column, values = Column(column.name, "category"), _labelled(values)
        elif _RECENT_DAYS[0] < values.min() and values.max() < _RECENT_DAYS[1]:
            notes.append(f'If {column.name!r} holds a spreadsheet\'s dates, add --type "{column.name}=date".')
    if column.kind != "category":
        return column, values, None
    column, values = _categories(column, values, notes)
    return column, values, why_useless(column, values, is_alone)


def _categories(column: Column, texts: pd.Series, notes: list[str]) -> tuple[Column, pd.Series]:
    counts = texts.value_counts(sort=False)
    spellings = list(counts.index)
    if len(spellings) > MOST_CATEGORIES:
        raise DataError(
            f"{column.name!r} has {len(spellings):,} categories, such as {listed(spellings[:2])}, and the limit is "
            f'{MOST_CATEGORIES:,}. If it holds amounts, add --type "{column.name}=number".'
        )
    column = with_labels(column, counts)
    if merged := [text for text in spellings if text not in column.known]:
        more = f", and likewise for {len(merged) - 1:,} more spellings" if merged[1:] else ""
        notes.append(f"In {column.name!r}, {merged[0]!r} was read as {column.label_for(merged[0])!r}{more}.")
        texts = _labelled(texts, column.label_for)
    return column, texts


def _with_targets(frame: pd.DataFrame, target: str, file: TableFile, notes: list[str]) -> pd.DataFrame:
    blank = frame.index[frame[target].isna()]
    if len(blank) == len(frame):
        raise DataError(f"{file.title} has no values in the column {target!r}.")
    if len(blank):
        notes.append(f"Rows with no {target!r} were left out: {len(blank):,}, the first on {file.unit} {blank[0]}.")
    return frame.drop(blank) if len(blank) else frame


class TableReader:
    """Reads another file as `schema` says: the same kinds and labels, in that file's own order and spelling.

    The whole file is checked first, so a fault in its last line is found before anything has been made of it.
    """

    def __init__(self, source: Source, schema: Schema, form: Format | None = None, with_target: bool = False) -> None:
        form, self.schema = form or Format(), schema
        self.columns = [*schema.columns, *([schema.target] if with_target and schema.target else [])]
        wanted = [column.name for column in self.columns]
        expects_header = schema.has_header and not schema.is_by_place
        self.file = open_table(source, form, wanted, False if form.no_header else expects_header or None)
        if schema.is_by_place:
            self.names = self._matched_by_place()
        else:
            is_named = self.file.has_header and (schema.has_header or matched(wanted, self.file.names))
            self.file.names = self.file.names if is_named else self._names_by_place()
            self.names = matched(wanted, self.file.names)
        if missing := [name for name in wanted if name not in self.names]:
            advice = "" if self.names else " If it has no row of names, add --no-header."
            raise DataError(
                f"{self.file.title} lacks the column{'s' * (len(missing) > 1)} {listed(missing)}. "
                f"It has {listed(self.file.names)}.{advice}"
            )
        self.survey = Survey(self.file, {self.names[column.name]: column.kind for column in self.columns})
        self.assumed: list[str] = []
        self.spellings = {each.name: self._spelling(each, form) for each in self.columns if each.kind in NOTATIONS}
        self.unseen: dict[str, Counter[str]] = {}

    def _matched_by_place(self) -> dict[str, str]:
        names, target = self.schema.names, self.schema.target
        found = {target.name: find(target.name, self.file.names)} if target else {}
        inputs = [name for name in self.file.names if name not in found.values()]
        if len(inputs) != len(names):
            raise DataError(
                f"{self.file.title} has {len(inputs)} input columns, but the model was fitted on an array of "
                f"{len(names)}. Give exactly those, in the same order."
            )
        return found | dict(zip(names, inputs))

    def _names_by_place(self) -> list[str]:
        names, width = self.schema.names, len(self.file.names)
        if width == len(names) - 1 and self.schema.target:
            return [name for name in names if name != self.schema.target.name]
        if width != len(names):
            raise DataError(
                f"{self.file.title} has {width} columns and no header that names them, but the model was trained on "
                f"{len(names)}. Keep the same columns in the same order, with or without the target."
            )
        return names

    def _spelling(self, column: Column, form: Format) -> str:
        name = self.names[column.name]
        if not (column.is_forced and self.survey.evidence[name][column.kind].readable):
            self.survey.refuse_strays(
                name, f"The model was trained on {column.kind}s there. Correct it, or leave it blank."
            )
        is_alike = self.file.separator == self.schema.separator
        spelling = self.survey.spelling(name, form, column.spelling if is_alike else None)
        if column.kind == "date" and self.survey.is_open(name, form):
            self.assumed.append(f"The dates in {name!r} were read {spelling}, as in training. --dates changes that.")
        return spelling

    def chunks(self) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """Pairs of the file's own cells and the typed columns."""
        self.unseen = {column.name: Counter() for column in self.schema.columns if column.labels}
        for cells in self.file.chunks():
            typed = {
                column.name: _typed(cells[self.names[column.name]], column, self.spellings.get(column.name))
                for column in self.columns
            }
            for column in self.schema.columns:
                if column.labels and len(self.unseen[column.name]) < MOST_CATEGORIES:
                    labels = typed[column.name].dropna()
                    self.unseen[column.name].update(labels[~labels.isin(column.known)])
            yield cells, pd.DataFrame(typed)

    @property
    def notes(self) -> list[str]:
        """What a user should know, once the chunks have been read."""
        return [
            *self.file.notes,
            *self.assumed,
            *(
                f"{name!r} has categories that training did not see: {listed([x for x, _ in labels.most_common()], 3)}."
                for name, labels in self.unseen.items()
                if labels
            ),
        ]

    def whole(self) -> TypedTable:
        """All the rows that have a target."""
        target = self.schema.target
        assert target is not None
        if not self.survey.rows:
            raise DataError(f"{self.file.title} has a header, but no rows.")
        frame, notes = pd.concat([typed for _, typed in self.chunks()]), self.notes
        if target.kind == "category":
            frame[target.name] = _labelled(frame[target.name], blanks=_missing_labels(self.survey, target))
        frame = _with_targets(frame, target.name, self.file, notes)
        return TypedTable(frame, self.schema, {}, {column.name: column for column in self.columns}, self.file, notes)
