"""One module for each library, imported only in that library's process. Each has two functions.

`modes(workload, task, times)` yields the settings worth a trial, the plainest first. `times` holds the seconds a step
of those yielded so far. `prepare(workload, task, mode)` returns a `Job`.
"""

import os
from typing import Literal

# Training by the library's fastest route, in bfloat16, by a plain loop or with only the model compiled; or predicting.
Task = Literal["train", "bfloat16", "eager", "model", "predict"]

CORES = len(os.sched_getaffinity(0))
THREAD_COUNTS = sorted({CORES, 1}, reverse=True)


def describe_threads(count: int) -> str:
    return "1 thread" if count == 1 else f"{count} threads"
