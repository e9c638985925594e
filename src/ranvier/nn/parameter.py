"""Tensors that a module learns."""

from typing import Any

from ranvier.core import cell
from ranvier.core.devices import CPU
from ranvier.core.dispatch import as_operand
from ranvier.core.dtypes import DType
from ranvier.core.graph import Shape
from ranvier.core.ops.creation import zeros
from ranvier.core.tensor import Tensor


class Parameter(Tensor):
    """A tensor that a module trains and saves when it is one of the module's attributes. It holds a copy of `data`."""

    def __init__(self, data: Any = None, requires_grad: bool = True) -> None:
        source = zeros(0) if data is None else as_operand(data)
        self._value = cell.lend(source.detach().clone())
        if source.device is not CPU:
            self.device = source.device
        self.requires_grad_(requires_grad)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


def blank(shape: Shape, device: Any, dtype: DType | None) -> Parameter:
    """A parameter of zeros, for a layer's `reset_parameters` to fill."""
    return Parameter(zeros(shape, dtype=dtype, device=device))
