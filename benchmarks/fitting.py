"""What `rv.fit` adds to its compiled steps. This runs in Ranvier's process."""

import statistics
import time

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from benchmarks.sides.ranvier import prepare
from benchmarks.workloads import Workload
from ranvier.vision import Augment

EPOCH_SECONDS = 0.3
MOST_BYTES = 200e6  # About the size of MNIST in float32, so that shuffled rows come from memory and not from a cache.


def bare_and_fitted(workload: Workload, rounds: int) -> tuple[float, float]:
    """Median seconds a step, of bare steps and of the epochs of one `rv.fit`, which take turns."""
    bare, example = prepare(workload, "train", "train"), workload.inputs()[0]
    steps = max(4, int(min(EPOCH_SECONDS / min(bare.sample(0.05)), MOST_BYTES / example.nbytes)))
    rows = steps * workload.batch
    x = np.resize(workload.inputs(), (rows, *workload.shape))
    y = np.resize(workload.labels(), x.shape if workload.tokens else rows)
    bare_seconds, starts, ends = [], [], []

    def between_epochs(_: object) -> None:
        ends.append(time.perf_counter())
        bare_seconds.append(bare.run(steps))
        starts.append(time.perf_counter())

    rv.fit(
        workload.build(rv),
        x,
        y,
        loss=(lambda scores, symbols: F.cross_entropy(scores, symbols.flatten())) if workload.tokens else None,
        epochs=1 + rounds,  # The first compiles, and is not counted.
        batch_size=workload.batch,
        augment=Augment(shift=2, flip=True) if workload.has_images else None,
        callbacks=between_epochs,
        progress=False,
    )
    return statistics.median(bare_seconds), statistics.median(np.subtract(ends[1:], starts[:-1])) / steps
