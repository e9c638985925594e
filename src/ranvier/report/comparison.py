"""Several runs side by side, from their result.json files."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ranvier.report.folder import RunFolderError
from ranvier.report.page import Picture, write_report
from ranvier.report.scores import figure
from ranvier.report.table import Table

_BASELINES = ("linear_", "trivial_")


def _result(run: Path) -> dict[str, Any]:
    path = run if run.suffix == ".json" else run / "result.json"
    if not path.is_file():
        raise RunFolderError(f"There is no run in {run}: it has no result.json.")
    try:
        result = json.loads(path.read_bytes())
        history = {name: list(map(float, values)) for name, values in result.get("history", {}).items()}
        return {**result, **{part: dict(result[part]) for part in ("settings", "metrics")}, "history": history}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise RunFolderError(f"{path} is not the record of a run, or is damaged.") from None


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return "" if value is None else figure(value) if isinstance(value, float) else str(value)


class Comparison:
    def __init__(self, runs: Sequence[Path]) -> None:
        folders = [run.parent if run.suffix == ".json" else run for run in runs]
        is_distinct = len({folder.name for folder in folders if folder.name}) == len(folders)
        names = [folder.name if is_distinct else str(folder) for folder in folders]
        self.results = {name: _result(run.expanduser()) for name, run in zip(names, runs)}
        if len(self.results) < 2:
            raise ValueError("Name at least two runs: ranvier compare RUN RUN...")

    def _across(self, part: str, also: Sequence[str]) -> dict[str, list[Any]]:
        """For each name in `part`, its value in each run."""
        entries = [{name: result.get(name) for name in also} | result[part] for result in self.results.values()]
        return {name: [each.get(name) for each in entries] for entry in entries for name in entry}

    @property
    def tables(self) -> list[str | Table]:
        figures = self._across("metrics", ["status", "seconds"])
        rows = [(name, *map(_text, values)) for name, values in figures.items() if not name.startswith(_BASELINES)]
        is_same_test = len({result.get("test_rows") for result in self.results.values()}) == 1
        note = "" if is_same_test else "These runs were tested on different rows, so small differences mean little."
        settings = [
            (name, *(str(value) if isinstance(value, float) else _text(value) for value in values))
            for name, values in self._across("settings", ["system"]).items()
            if any(value != values[0] for value in values)
        ]
        header = ("", *self.results)
        differences = Table("Settings that differ", header, settings) if settings else "The settings are the same."
        return [Table("Results", header, rows, note=note), differences]

    def write(self, path: Path) -> None:
        from ranvier.report.diagnostics import overlaid_curves

        histories = {name: result["history"] for name, result in self.results.items() if result.get("history")}
        curves = [Picture("Learning curves", overlaid_curves(histories), "A colour for each run.")] if histories else []
        write_report(path, f"{len(self.results)} runs compared", [*self.tables, *curves])
