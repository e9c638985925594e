"""Backpropagation checked against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ranvier.core import autograd
from ranvier.core.context import enable_grad
from ranvier.core.dispatch import is_tensor
from ranvier.core.dtypes import float64
from ranvier.core.errors import GradientError
from ranvier.core.graph import Array
from ranvier.core.ops.movement import cat
from ranvier.core.tensor import Tensor


@enable_grad()
def gradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Compare the gradients of `func(*inputs)` with central differences, for each input that requires a gradient.

    Differences need float64, so `func` is given float64 copies of float32 inputs. A mismatch raises GradientError,
    or returns False if `raise_exception` is off.
    """
    given = [inputs] if is_tensor(inputs) else list(inputs)
    checked = [at for at, x in enumerate(given) if is_tensor(x) and x.requires_grad]
    if not checked:
        raise ValueError("gradcheck needs at least one input with requires_grad=True.")
    args = [_widened(x) if is_tensor(x) and x.is_floating_point() else x for x in given]

    def evaluate() -> Tensor:
        results = func(*args)
        results = results if isinstance(results, tuple | list) else [results]
        return cat([x.flatten() for x in results if is_tensor(x) and x.is_floating_point()])

    for at in checked:
        backward, numerical = _by_backpropagation(evaluate(), args[at]), _by_differences(evaluate, args[at], eps)
        if args[at] is not given[at] and not numerical.any() and not backward.any() and _reads(evaluate(), given[at]):
            raise ValueError(f"Input {at} is {given[at].dtype}, and func reads it directly. Convert it with .double().")
        wrong = ~np.isclose(backward, numerical, rtol, atol)
        if wrong.any() and raise_exception:
            result, element = np.argwhere(wrong)[0]
            raise GradientError(
                f"The gradient of result element {result} with respect to element {element} of input {at} is "
                f"{backward[result, element]:.6g} by backpropagation, but {numerical[result, element]:.6g} by "
                f"finite differences. {wrong.sum()} of {wrong.size} gradients differ."
            )
        if wrong.any():
            return False
    return True


def _widened(x: Tensor) -> Tensor:
    return x if x.dtype == float64 else x.detach().double().requires_grad_(x.requires_grad)


def _reads(results: Tensor, x: Tensor) -> bool:
    return bool(_by_backpropagation(results, x).any())


def _by_backpropagation(results: Tensor, x: Tensor) -> Array:
    jacobian = np.zeros((results.numel(), x.numel()))
    for row in range(results.numel() if results.requires_grad else 0):
        [gradient] = autograd.grad(results[row], x, retain_graph=True, allow_unused=True)
        if gradient is not None:
            jacobian[row] = gradient.numpy().ravel()
    return jacobian


def _by_differences(evaluate: Callable[[], Tensor], x: Tensor, eps: float) -> Array:
    """`x` is moved in place, so that this works on a model's parameters too."""
    jacobian = np.zeros((evaluate().numel(), x.numel()))
    for column, place in enumerate(np.ndindex(x.shape)):
        centre = x.data[place].item()
        try:
            for step in (eps, -eps):
                x.data[place] = centre + step
                jacobian[:, column] += evaluate().numpy() / (2 * step)
        finally:
            x.data[place] = centre
    return jacobian
