"""Gradients, under the names of `torch.autograd`."""

import warnings
from contextlib import nullcontext

from ranvier.autograd import functional
from ranvier.core.autograd import backward, grad
from ranvier.core.context import no_grad
from ranvier.core.function import Function
from ranvier.core.gradcheck import gradcheck
from ranvier.core.tensor import Tensor

__all__ = ["Function", "Variable", "backward", "functional", "grad", "gradcheck", "no_grad", "set_detect_anomaly"]


class _AnyTensor(type):
    def __call__(cls, data: Tensor, requires_grad: bool = False, volatile: bool = False) -> Tensor:
        return data.detach().requires_grad_(requires_grad)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Tensor)


class Variable(metaclass=_AnyTensor):
    """What old scripts wrap tensors in. It gives a tensor with the same data and no history."""


def set_detect_anomaly(mode: bool) -> nullcontext[None]:
    """A debugging aid that scripts leave in. It changes no result, so they run on, with a warning."""
    if mode:
        warnings.warn("Ranvier does not detect anomalies. Look for NaN with register_hook.", stacklevel=2)
    return nullcontext()
