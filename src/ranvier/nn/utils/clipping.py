"""Limits on gradients, against their exploding. Call them between `backward()` and the optimizer's `step()`."""

import functools
import math
from collections.abc import Iterable

from ranvier.core.context import no_grad
from ranvier.core.dispatch import require
from ranvier.core.ops.creation import zeros
from ranvier.core.tensor import Tensor


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    given = [parameters] if isinstance(parameters, Tensor) else parameters
    return [gradient for parameter in given if (gradient := parameter.grad) is not None]


def _joint_norm(tensors: list[Tensor], order: float) -> Tensor:
    if order == math.inf:
        return functools.reduce(Tensor.maximum, [abs(x).amax() for x in tensors])
    total = functools.reduce(Tensor.add, [(x * x if order == 2 else abs(x) ** order).sum() for x in tensors])
    return total ** (1 / order)


@no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale all gradients together so that their joint norm is at most `max_norm`, and return what it was."""
    gradients = _gradients(parameters)
    if not gradients:
        return zeros(())
    norm = _joint_norm(gradients, float(norm_type))
    if error_if_nonfinite:
        require(norm.isfinite(), lambda value: RuntimeError(f"The gradients' norm is {value}, so no scale fits."), norm)
    scale = (max_norm / (norm + 1e-6)).clamp(max=1)
    for gradient in gradients:
        gradient.mul_(scale)
    return norm


@no_grad()
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None) -> None:
    """Limit each element of each gradient to ±`clip_value`."""
    for gradient in _gradients(parameters):
        gradient.clamp_(-clip_value, clip_value)
