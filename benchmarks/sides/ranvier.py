"""Ranvier with its default settings, as a user gets it."""

from collections.abc import Iterator

import ranvier as rv
import ranvier.nn.functional as F
import ranvier.runtime  # Loaded now, so that a first step's time counts no imports.
from benchmarks.job import Job
from benchmarks.sides import Task
from benchmarks.workloads import LEARNING_RATE, Workload


def modes(workload: Workload, task: Task, times: dict[str, float]) -> Iterator[str]:
    yield task


def prepare(workload: Workload, task: Task, mode: str) -> Job:
    model, inputs = workload.build(rv), [rv.from_numpy(array) for array in workload.inputs()]
    if task == "predict":
        model.eval()
        return Job(rv.compile(rv.no_grad()(lambda x: model(x))), [inputs])

    optimizer = rv.optim.Adam(model.parameters(), LEARNING_RATE)
    forward = rv.compile(model) if task == "model" else model

    def step(inputs: rv.Tensor, labels: rv.Tensor) -> rv.Tensor:
        optimizer.zero_grad()
        loss = F.cross_entropy(forward(inputs), labels)
        loss.backward()
        optimizer.step()
        return loss

    labels = [rv.from_numpy(array) for array in workload.labels()]
    precision = {"train": "float32", "bfloat16": "bfloat16"}.get(task)
    return Job(rv.compile(step, precision=precision) if precision else step, [inputs, labels])
