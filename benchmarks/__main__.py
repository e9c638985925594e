"""The command line."""

import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from json import dumps
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated

from cyclopts import App, Parameter, validators

from benchmarks import measure
from benchmarks.drawn import draw
from benchmarks.process import Failure, alone
from benchmarks.settings import Peer, Settings
from benchmarks.suites import SUITES
from benchmarks.tables import machine
from benchmarks.workloads import LARGE, STANDARD

app = App(name="python -m benchmarks", default_parameter=Parameter(consume_multiple=True, negative_iterable=()))
Positive = Parameter(validator=validators.Number(gte=1))


@app.default
def run(
    *suites: str,
    only: tuple[str, ...] = (),
    seed: int = 0,
    rounds: Annotated[int, Positive] = 5,
    peers: tuple[Peer, ...] = ("pytorch", "jax", "onnx"),
    torch_compile: bool = True,
    json: Path | None = None,
) -> None:
    """Time Ranvier beside its peers, on a Linux machine that is otherwise idle.

    Args:
        suites: For the engine, any of training, startup, memory, width, prediction, eager, large, bfloat16, busy, avx2
            and ranks. For what stands on it, tables, files, photos, svm, word2vec, pagerank, dqn and selfplay. The
            default is training and startup.
        only: Run just these workloads.
        seed: The seed that the networks of the width suite are drawn from.
        rounds: How many turns each library gets.
        peers: The libraries to compare with.
        torch_compile: Whether PyTorch's trial includes torch.compile, which takes most of a run's time.
        json: Also write the tables, with the time of every mode tried, to this file.
    """
    _check_names("suite", suites, list(SUITES))
    settings, facts, tables = Settings(only, seed, rounds, peers, torch_compile), machine(), []
    print(*(f"- {name}: {fact}" for name, fact in facts.items()), sep="\n", end="\n\n", flush=True)
    for suite in suites or ("training", "startup"):
        for table in resolve_name(SUITES[suite])(settings):
            if table.rows or table.failures:
                print(table, flush=True)
                tables.append(table)
            if json:
                record = {"machine": facts, "settings": asdict(settings), "tables": list(map(asdict, tables))}
                json.write_text(dumps(record, indent=1))
    if not tables:
        sys.exit(f"These suites have no workload called {' or '.join(only)}.")
    if any(table.failures for table in tables):
        sys.exit("Some workloads failed.")


@app.command
def explain(name: str, *, seed: int = 0, batch: Annotated[int | None, Positive] = None, predict: bool = False) -> None:
    """Show the kernels of one workload's compiled step, and the time that each takes.

    Args:
        name: A standard or large workload, or a drawn one such as conv-3.
        seed: The seed that it is drawn from.
        batch: Use this batch size instead of the workload's own.
        predict: Explain a prediction instead of a training step.
    """
    workloads = STANDARD | LARGE | draw(seed)
    _check_names("workload", [name], list(workloads))
    workload = replace(workloads[name], batch=batch or workloads[name].batch)
    print(alone(measure.explain, workload, "predict" if predict else "train"))


def _check_names(kind: str, given: Sequence[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            sys.exit(f"There is no {kind} called {name!r}. Choose from: {', '.join(known)}.")


if __name__ == "__main__":
    try:
        app()
    except Failure as failure:
        sys.exit(str(failure))
