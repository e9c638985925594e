"""The suites that need a fresh process for each figure: start-up time and memory."""

import statistics
from collections.abc import Iterator
from dataclasses import replace
from tempfile import TemporaryDirectory

from benchmarks import measure
from benchmarks.process import alone, import_seconds
from benchmarks.race import Entrant, race
from benchmarks.settings import Settings
from benchmarks.tables import Row, Table
from benchmarks.workloads import STANDARD, Workload

STEP_COUNTS = [1_000, 10_000, 50_000, 100_000]
# A fresh process costs seconds, so these suites stop at this many rounds.
MOST_ROUNDS = 3


def startup(settings: Settings) -> Iterator[Table]:
    rounds = range(min(settings.rounds, MOST_ROUNDS))
    table = Table("The first training step, in a fresh process, after the imports")
    for workload in settings.select(STANDARD):
        row = {"Workload": workload.name} | _medians([_first_steps(workload, settings) for _ in rounds])
        if "JAX s" in row:
            row |= {f"{cache} / JAX": row[f"{cache} cache s"] / row["JAX s"] for cache in ("Empty", "Warm")}
        table.rows.append(row)
    yield table

    imports = [("ranvier",), ("ranvier", "ranvier.nn", "ranvier.optim", "ranvier.runtime")]
    imports += [("torch",)] * settings.runs("pytorch")
    seconds = _medians([{", ".join(names): alone(import_seconds, *names) for names in imports} for _ in rounds])
    table = Table("Importing", [{"Modules": names, "Seconds": value} for names, value in seconds.items()])
    if "torch" in seconds:
        for row in table.rows:
            row["Share of torch"] = row["Seconds"] / seconds["torch"]
    yield table


def _first_steps(workload: Workload, settings: Settings) -> Row:
    with TemporaryDirectory() as cache:
        columns = ("Empty cache s", "Warm cache s")
        row = {column: alone(measure.first_step, "ranvier", workload, RANVIER_CACHE=cache) for column in columns}
    if settings.runs("jax"):
        row["JAX s"] = alone(measure.first_step, "jax", workload)
    return row


def _medians(rounds: list[Row]) -> Row:
    return {column: statistics.median(row[column] for row in rounds) for column in rounds[0]}


def _chosen_or(default: str, settings: Settings) -> list[Workload]:
    return settings.select(STANDARD) if settings.only else [STANDARD[default]]


def memory(settings: Settings) -> Iterator[Table]:
    table = Table("Resident megabytes over a long run of compiled steps")
    for workload in _chosen_or("tabular", settings):
        sizes = alone(measure.resident_sizes, workload, STEP_COUNTS)
        row = {"Workload": workload.name} | {f"Step {count:,}": size for count, size in zip(STEP_COUNTS, sizes)}
        table.rows.append(row | {"Growth": sizes[-1] - sizes[0]})
    yield table

    table = Table("Peak megabytes of training, after the imports")
    for workload in _chosen_or("resnet20", settings):
        row = {"Workload": workload.name}
        with TemporaryDirectory() as cache:
            for column in ("Empty cache", "Warm cache"):
                row[column] = alone(measure.peak_memory, "ranvier", workload, RANVIER_CACHE=cache)
        if settings.runs("pytorch"):
            modes = range(alone(measure.count_modes, "pytorch", workload, "eager"))
            row["PyTorch"] = min(alone(measure.peak_memory, "pytorch", workload, "eager", mode) for mode in modes)
            row |= {f"{cache} / PyTorch": row[f"{cache} cache"] / row["PyTorch"] for cache in ("Empty", "Warm")}
        table.rows.append(row)
    table.notes.append("PyTorch's figure is the least of its eager modes. Each figure includes eight batches of data.")
    yield table


def scaling(settings: Settings) -> Table:
    table = Table("Ranvier on ten times the batch or length")
    for workload in settings.select(STANDARD):
        grown = {"batch": replace(workload, batch=10 * workload.batch)}
        if workload.tokens:
            grown["length"] = replace(workload, shape=(10 * workload.shape[0],))
        sizes = [workload, *grown.values()]
        results = list(race(sizes, [Entrant("Ranvier", "ranvier")], settings))
        if failures := [f"{workload.name} FAILED. {result.failure}" for result in results if result.failure]:
            table.failures += failures
            continue
        base_seconds, *seconds = (result.seconds["Ranvier"] for result in results)
        base_peak, *peaks = (alone(measure.peak_memory, "ranvier", size) for size in sizes)
        for what, time, peak in zip(grown, seconds, peaks):
            row = {"Workload": workload.name, "Ten times the": what, "ms": 1e3 * time, "Peak MB": peak}
            table.rows.append(row | {"Time factor": time / base_seconds, "Memory factor": peak / base_peak})
    return table
