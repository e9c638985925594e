"""Tables of results, printed as Markdown, and the description of the machine that goes above them."""

import os
import platform
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from benchmarks.race import Result
from benchmarks.sides import CORES

Row = dict[str, Any]

RANVIER_SETTINGS = ("RANVIER_THREADS", "RANVIER_CPU")


@dataclass
class Table:
    title: str
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    trials: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)  # Seconds by workload, library, mode.

    def __str__(self) -> str:
        columns = list(dict.fromkeys(name for row in self.rows for name in row))
        lines = [columns, *([_text(row.get(name, "")) for name in columns] for row in self.rows)]
        widths = [max(map(len, cells)) for cells in zip(*lines)]
        lines.insert(1, ["-" * width for width in widths])
        grid = "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
        return "\n\n".join([f"## {self.title}", grid, *self.notes, *self.failures]) + "\n"


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"
    return str(value)


def comparison(title: str, results: Iterable[Result], ratios: Mapping[str, tuple[Sequence[str], str]]) -> Table:
    """Times, chosen modes and ratios. Each ratio is the least time of some entrants, divided by that of another."""
    table = Table(title)
    for result in results:
        name, seconds = result.workload.name, result.seconds
        row: Row = {"Workload": name, "Batch": result.workload.batch}
        row |= {f"{entrant} ms": 1e3 * value for entrant, value in seconds.items()}
        for column, (rivals, own) in ratios.items():
            if times := [seconds[rival] for rival in rivals if rival in seconds]:
                row[column] = min(times) / seconds[own]
        row |= {f"{entrant} mode": trial.best for entrant, trial in result.trials.items() if len(trial.times) > 1}
        table.rows.append(row)
        table.trials[name] = {entrant: trial.times for entrant, trial in result.trials.items()}
        for entrant, trial in result.trials.items():
            table.notes += [f"{name}: {entrant} could not run {mode}. {why}" for mode, why in trial.failures.items()]
        if result.failure:
            table.failures.append(f"{name} FAILED, and is left out of the mean. {result.failure}")
    columns = {column: values for column in ratios if (values := [row[column] for row in table.rows if column in row])}
    if columns and len(table.rows) > 1:
        for label, summarise in [("Geometric mean", statistics.geometric_mean), ("Lowest", min)]:
            table.rows.append({"Workload": label} | {column: summarise(values) for column, values in columns.items()})
    return table


def machine() -> dict[str, str]:
    processor = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    vectors = [name for name in ("avx2", "avx512f") if name in processor.get("flags", "").split()]
    installed = {package.name: package.version for package in metadata.distributions()}
    settings = "".join(f", {name}={os.environ[name]}" for name in RANVIER_SETTINGS if name in os.environ)
    packages = ("ranvier", "llvmlite", "numpy", "torch", "jax", "onnxruntime")
    return {
        "Processor": ", ".join([processor.get("model name", platform.machine()), f"{CORES} cores", *vectors]),
        "System": f"{platform.system()}, Python {platform.python_version()}{settings}",
        "Versions": ", ".join(f"{name} {installed[name]}" for name in packages if name in installed),
    }
