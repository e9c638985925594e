"""The functions that run once a batch. `rv.compile` watches all that they name, so they name little."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ranvier.core.context import no_grad
from ranvier.core.ops.creation import tensor
from ranvier.core.tensor import Tensor
from ranvier.nn import Module
from ranvier.nn.utils import clip_grad_norm_
from ranvier.optim import LBFGS, Optimizer
from ranvier.training.objective import DivergenceError, Objective, Penalty
from ranvier.training.probe import Snapshot

Step = Callable[[tuple[Any, ...], Any, Any], Any]  # Takes the parts of a Batch.
Runner = Callable[[Callable[..., Any]], Callable[..., Any]]  # Makes a function of tensors into one of arrays.


def gradient_finder(
    model: Module, objective: Objective, optimizer: Optimizer, penalty: Penalty | None, clip_norm: float | None
) -> Callable[..., Tensor]:
    def find_gradients(inputs: tuple[Tensor, ...], target: Any, weights: Tensor | None, counts: bool) -> Tensor:
        optimizer.zero_grad()
        output = model(*inputs)
        loss = objective.value(output, target, weights)
        if counts:
            with no_grad():
                objective.count(loss, output, target, weights)
        if penalty is not None:
            loss = loss + penalty(model)
        loss.backward()
        if clip_norm is not None:
            clip_grad_norm_(model.parameters(), clip_norm)
        return loss

    return find_gradients


def training_step(
    model: Module, objective: Objective, optimizer: Optimizer, penalty: Penalty | None, clip_norm: float | None
) -> Step:
    find_gradients = gradient_finder(model, objective, optimizer, penalty, clip_norm)

    def step(inputs: tuple[Tensor, ...], target: Any, weights: Tensor | None) -> Tensor:
        loss = find_gradients(inputs, target, weights, counts=True)
        optimizer.step()
        return loss.detach()

    def searching_step(inputs: tuple[Tensor, ...], target: Any, weights: Tensor | None) -> None:
        is_first = iter([True])  # The optimizer tries many points, of which the first is the batch's loss.
        optimizer.step(lambda: find_gradients(inputs, target, weights, counts=next(is_first, False)))

    return searching_step if isinstance(optimizer, LBFGS) else step


def scoring_step(model: Module, objective: Objective) -> Step:
    def score(inputs: tuple[Tensor, ...], target: Any, weights: Tensor | None) -> Tensor:
        with no_grad():
            output = model(*inputs)
            loss = objective.value(output, target, weights)
            objective.count(loss, output, target, weights)
        return loss

    return score


def flattened(step: Step, runner: Runner) -> Step:
    """`runner(step)`, but called with no tuples: a compiled call is quickest from plain arrays to one tensor."""

    @cache
    def for_layout(inputs: int, targets: int | None, is_weighted: bool) -> Callable[..., Any]:
        def flat(*arrays: Tensor) -> Any:
            target = arrays[inputs] if targets is None else arrays[inputs : inputs + targets]
            return step(arrays[:inputs], target, arrays[-1] if is_weighted else None)

        return runner(flat)

    def call(inputs: tuple[Any, ...], target: Any, weights: Any) -> Any:
        count, arrays = (len(target), inputs + target) if type(target) is tuple else (None, (*inputs, target))
        if weights is None:
            return for_layout(len(inputs), count, False)(*arrays)
        return for_layout(len(inputs), count, True)(*arrays, weights)

    return call


def as_tensors(data: Any) -> Any:
    if isinstance(data, tuple):
        return tuple(map(as_tensors, data))
    return tensor(data) if isinstance(data, np.ndarray) else data


def runnable(
    step: Callable[..., Any], model: Module, is_compiled: bool, precision: str = "float32"
) -> Callable[..., Any]:
    """`step` as a function of arrays that changes nothing if it finds a loss that is not finite."""
    if is_compiled:
        from ranvier.runtime import compile  # Loads LLVM, which a command's --help should not wait for.

        return compile(step, precision=precision)
    buffers = list(model.buffers())

    def eager(*batch: Any) -> Any:
        before = Snapshot(buffers, streams=())
        try:
            return step(*as_tensors(batch))
        except DivergenceError:
            before.restore()  # Batch norm has already updated its statistics.
            raise

    return eager
