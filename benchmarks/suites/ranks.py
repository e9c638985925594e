"""Data parallelism on one host, with one thread a rank."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.process import UNSET, Failure
from benchmarks.settings import Settings
from benchmarks.tables import Table

WORKLOAD, STEPS = "resnet20", 10
ONE_THREAD = {"RANVIER_THREADS": "1", "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}


def _fastest(library: str, count: int, settings: Settings) -> tuple[float, str]:
    environment = {name: value for name, value in os.environ.items() if name not in UNSET} | ONE_THREAD
    launcher = [str(Path(sys.executable).with_name("mpiexec")), "-n", str(count), sys.executable, "-m"]
    with TemporaryDirectory() as folder:
        command = [*launcher, "benchmarks.rank", library, WORKLOAD, str(STEPS), folder, str(settings.torch_compile)]
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise Failure(f"{library} on {count} ranks ended with status {done.returncode}.")
    return min((seconds, mode) for mode, seconds in json.loads(done.stdout).items())


def ranks(settings: Settings) -> Iterator[Table]:
    jobs = [job for job in [("ranvier", 1), ("ranvier", 2), ("pytorch", 2)] if settings.runs(job[0])]
    rounds = [[_fastest(*job, settings) for job in jobs] for _ in range(settings.rounds)]
    seconds = {job: statistics.median(time for time, _ in results) for job, results in zip(jobs, zip(*rounds))}
    table = Table(f"One step of {WORKLOAD}, whose batch is divided among ranks of one thread each")
    for (library, count), (_, mode) in zip(jobs, rounds[-1]):
        row = {"Library": library, "Ranks": count, "ms": 1e3 * seconds[library, count], "Mode": mode}
        table.rows.append(row | {"Over Ranvier on two": seconds[library, count] / seconds["ranvier", 2]})
    yield table
