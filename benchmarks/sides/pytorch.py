"""PyTorch, with fused Adam, in each layout, compiler and thread count that might be its fastest."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
import torch._dynamo  # Optimizers import this on first use. Here it counts as an import, not as a step's memory.

from benchmarks.job import Job
from benchmarks.sides import THREAD_COUNTS, Task, describe_threads
from benchmarks.workloads import LEARNING_RATE, Workload

torch.set_flush_denormal(True)  # As Ranvier and JAX do.
warnings.filterwarnings("ignore", ".*torch.jit")


class Mode(NamedTuple):
    route: str
    channels_last: bool
    threads: int

    def __str__(self) -> str:
        return ", ".join([self.route, *["channels-last"] * self.channels_last, describe_threads(self.threads)])


def modes(workload: Workload, task: Task, times: dict[Mode, float]) -> Iterator[Mode]:
    torch.compiler.reset()  # Or the limit on recompilations would leave later workloads uncompiled.
    for route in ["eager", "TorchScript"] if task == "predict" else ["eager"]:
        for channels_last in sorted({False, workload.has_images}):
            yield from (Mode(route, channels_last, threads) for threads in THREAD_COUNTS)
    if task != "eager":
        # Compiling is slow, so it skips a thread count that is far behind. It makes images channels-last in any case.
        near_best = {mode.threads for mode in times if times[mode] < 1.5 * min(times.values())}
        yield from (Mode("torch.compile", workload.has_images, threads) for threads in near_best)


def prepare(workload: Workload, task: Task, mode: Mode) -> Job:
    model, inputs = workload.build(torch), [torch.from_numpy(array) for array in workload.inputs()]
    if mode.channels_last:
        model.to(memory_format=torch.channels_last)
        inputs = [tensor.to(memory_format=torch.channels_last) for tensor in inputs]

    def activate() -> None:
        torch.set_num_threads(mode.threads)
        torch.set_grad_enabled(task != "predict")

    activate()
    if task == "predict":
        return Job(_predictor(model.eval(), inputs[0], mode), [inputs], activate=activate)
    labels = [torch.from_numpy(array) for array in workload.labels()]
    return Job(
        trainer(model, mode, task == "bfloat16"), [inputs, labels], partial(torch.Tensor.numpy, force=True), activate
    )


def trainer(model: torch.nn.Module, mode: Mode, bfloat16: bool) -> Callable[..., Any]:
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)

    def forward(inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(model(inputs), labels)

    if bfloat16:
        forward = torch.autocast("cpu", torch.bfloat16)(forward)
    loss_of = torch.compile(forward, dynamic=False) if mode.route == "torch.compile" else forward

    def step(inputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        optimizer.zero_grad()
        loss = loss_of(inputs, labels)
        loss.backward()
        optimizer.step()
        return loss

    return step


def _predictor(model: torch.nn.Module, example: torch.Tensor, mode: Mode) -> Callable[..., Any]:
    """Both compilers freeze the weights, which lets them fold batch norm and pack filters once."""
    if mode.route == "torch.compile":
        torch._inductor.config.freezing = True
        return torch.compile(model, dynamic=False)
    if mode.route == "TorchScript":
        return torch.jit.optimize_for_inference(torch.jit.trace(model, example, check_trace=False))
    return model
