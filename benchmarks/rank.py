"""One rank of a data-parallel job: python -m benchmarks.rank LIBRARY WORKLOAD STEPS FOLDER COMPILE, under mpiexec.

The first rank prints the seconds that a step of the whole batch takes in each of the library's modes.
"""

import json
import os
import statistics
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.workloads import STANDARD, Workload

RANK, SIZE = int(os.environ.get("PMI_RANK", 0)), int(os.environ.get("PMI_SIZE", 1))
EPOCHS = 4  # The first compiles, and is not counted.


def ranvier(workload: Workload, steps: int, folder: Path, may_compile: bool) -> dict[str, float]:
    import ranvier as rv

    rows, ends = steps * workload.batch, []
    x, y = np.resize(workload.inputs(), (rows, *workload.shape)), np.resize(workload.labels(), rows)
    options = {"epochs": EPOCHS, "batch_size": workload.batch, "progress": False}
    rv.fit(workload.build(rv), x, y, callbacks=lambda _: ends.append(time.perf_counter()), **options)
    return {"rv.fit": statistics.median(np.diff(ends)) / steps}


def pytorch(workload: Workload, steps: int, folder: Path, may_compile: bool) -> dict[str, float]:
    import torch

    from benchmarks.job import Job
    from benchmarks.sides.pytorch import Mode, trainer

    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", (folder / "meeting").as_uri(), rank=RANK, world_size=SIZE)
    inputs, labels = (
        [torch.from_numpy(x).chunk(SIZE)[RANK] for x in part()] for part in (workload.inputs, workload.labels)
    )
    seconds = {}
    for mode in [Mode("eager", False, 1), Mode("eager", True, 1), *[Mode("torch.compile", True, 1)] * may_compile]:
        layout = torch.channels_last if mode.channels_last else torch.contiguous_format
        model = workload.build(torch).to(memory_format=layout)
        shared = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
        job = Job(trainer(shared, mode, False), [[x.to(memory_format=layout) for x in inputs], labels], torch.detach)
        seconds[str(mode)] = statistics.median([job.run(steps) for _ in range(EPOCHS)][1:])
    torch.distributed.destroy_process_group()
    return seconds


if __name__ == "__main__":
    library, name, steps, folder, may_compile = sys.argv[1:]
    measure = {"ranvier": ranvier, "pytorch": pytorch}[library]
    seconds = measure(STANDARD[name], int(steps), Path(folder), may_compile == "True")
    if RANK == 0:
        print(json.dumps(seconds))
