"""ONNX Runtime with all its graph optimisations, on the model that PyTorch exports."""

import io
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import onnxruntime
import torch

from benchmarks.job import Job
from benchmarks.sides import THREAD_COUNTS, Task, describe_threads
from benchmarks.workloads import Workload


class Mode(NamedTuple):
    threads: int

    def __str__(self) -> str:
        return describe_threads(self.threads)


def modes(workload: Workload, task: Task, times: dict[Mode, float]) -> Iterator[Mode]:
    return map(Mode, THREAD_COUNTS)


def prepare(workload: Workload, task: Task, mode: Mode) -> Job:
    inputs, file = workload.inputs(), io.BytesIO()
    # The tracing exporter warns that it is deprecated, but it is quick and keeps an LSTM as one operator.
    with warnings.catch_warnings(action="ignore"):
        example = (torch.from_numpy(inputs[0]),)
        torch.onnx.export(workload.build(torch).eval(), example, file, input_names=["x"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = mode.threads
    session = onnxruntime.InferenceSession(file.getvalue(), options, ["CPUExecutionProvider"])
    outputs = [session.get_outputs()[0].name]
    return Job(lambda x: session.run(outputs, {"x": x})[0], [inputs])
