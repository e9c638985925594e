"""What a study finds, and how that shows itself: as text, in a notebook and on a page."""

import functools
import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ranvier.io.atomic import replacing
from ranvier.report import Table
from ranvier.report.page import Picture, render

_LINE = 100


@dataclass(frozen=True)
class Claim:
    """Something that a course says, put so that a measurement can contradict it."""

    statement: str
    outcomes: Any  # Whether it was true: for each seed, or once if it is about all of them together.
    evidence: str  # The measured numbers, in words that are true whatever the outcome.

    @property
    def holds(self) -> bool:
        return bool(np.all(self.outcomes))

    @property
    def fails(self) -> bool:
        return not np.any(self.outcomes)

    @property
    def verdict(self) -> str:
        seeds = np.size(self.outcomes)
        if self.holds:
            return f"Holds in all {seeds} seeds" if seeds > 1 else "Holds"
        if self.fails:
            return "Does not hold in any seed" if seeds > 1 else "Does not hold"
        return f"Holds in only {np.count_nonzero(self.outcomes)} of {seeds} seeds"


@dataclass(frozen=True, repr=False)
class Measurements(Table):
    """A table that remembers its numbers."""

    means: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # By column, then by row.


def tabulate(title: str, corner: str, columns: Mapping[str, tuple[Mapping[Any, Any], str]]) -> Measurements:
    """A row for each condition. Each column is its values by condition and seed, and a format such as ".1%"."""

    def cell(values: Any, form: str) -> str:
        varies = np.isfinite(values).all() and np.ptp(np.asarray(values, float)) > 0
        return f"{np.mean(values):{form}}" + (f" ± {np.std(values, ddof=1):{form}}" if varies else "")

    conditions = dict.fromkeys(condition for values, _ in columns.values() for condition in values)
    rows = [
        [str(condition), *(cell(values[condition], form) for values, form in columns.values())]
        for condition in conditions
    ]
    means = {name: {str(key): float(np.mean(values[key])) for key in values} for name, (values, _) in columns.items()}
    note = "Mean ± standard deviation over the seeds." if any("±" in cell for row in rows for cell in row) else ""
    return Measurements(title, [corner, *columns], rows, note=note, means=means)


@dataclass(frozen=True)
class Findings:
    """What an experiment returns: how it was done, its claims, and the pictures and tables that bear them out."""

    method: str
    claims: Sequence[Claim]
    exhibits: Sequence[Picture | Table]


@dataclass(frozen=True, repr=False)
class Result:
    """A finished study. It shows itself in a notebook, and prints as text."""

    name: str
    question: str
    settings: Mapping[str, Any]
    seconds: float
    findings: Findings

    @property
    def claims(self) -> Sequence[Claim]:
        return self.findings.claims

    @property
    def pictures(self) -> list[Picture]:
        return [each for each in self.findings.exhibits if isinstance(each, Picture)]

    @property
    def tables(self) -> list[Table]:
        return [each for each in self.findings.exhibits if isinstance(each, Table)]

    @property
    def metrics(self) -> dict[str, Mapping[str, float]]:
        """The means in the tables, as `metrics[column][row]`."""
        measured = [table for table in self.tables if isinstance(table, Measurements)]
        return {column: rows for table in measured for column, rows in table.means.items()}

    @property
    def tally(self) -> str:
        held, count = sum(claim.holds for claim in self.claims), len(self.claims)
        return f"{held} of {count} claims hold" if count > 1 else f"The claim {'holds' if held else 'does not hold'}"

    @property
    def flags(self) -> str:
        """The settings as they are typed. A switch takes no value, and is left out when it is off."""
        given = {key.replace("_", "-"): value for key, value in self.settings.items() if value is not False}
        return " ".join(f"--{key}" if value is True else f"--{key} {value}" for key, value in given.items())

    @property
    def record(self) -> dict[str, Any]:
        """The result in JSON's types, in which a number that is not finite is null."""
        return {
            "question": self.question,
            "settings": dict(self.settings),
            "seconds": round(self.seconds, 2),
            "claims": [
                {"statement": each.statement, "holds": each.holds, "verdict": each.verdict, "evidence": each.evidence}
                for each in self.claims
            ],
            "metrics": {
                column: {row: mean if math.isfinite(mean) else None for row, mean in rows.items()}
                for column, rows in self.metrics.items()
            },
        }

    @functools.cached_property
    def html(self) -> str:
        return render("study.html", result=self)

    def save(self, path: str | Path) -> None:
        """Write the result as one HTML file, with its pictures inside it."""
        write_page(path, [self])

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        claims = [
            textwrap.fill(f"{claim.verdict}: {claim.statement}", _LINE, subsequent_indent="  ")
            + "\n"
            + textwrap.indent(textwrap.fill(claim.evidence, _LINE - 4), "    ")
            for claim in self.claims
        ]
        return "\n\n".join(
            [self.question, textwrap.fill(self.findings.method, _LINE), *map(repr, self.tables), *claims]
        )


def write_page(path: str | Path, results: Sequence[Result]) -> None:
    """One HTML file of all these results, under a table of contents if there are several."""
    title = results[0].question if len(results) == 1 else "A course in neural networks, checked by experiment"
    with replacing(path) as temporary:
        temporary.write_text(render("studies.html", title=title, results=results), encoding="utf-8")
