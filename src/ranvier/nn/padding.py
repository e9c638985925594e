"""Layers that add a border to images and sequences."""

from typing import ClassVar

from ranvier.core.dispatch import as_operand
from ranvier.core.ops.arrangement import pad
from ranvier.core.ops.movement import as_shape
from ranvier.core.tensor import Tensor
from ranvier.nn.arguments import Input, Sizes
from ranvier.nn.module import Module


class _Pad(Module):
    rank: ClassVar[int]
    mode: ClassVar[str] = "constant"
    value: float | None = None

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        sizes = as_shape(padding)
        self.padding = sizes * 2 * self.rank if len(sizes) == 1 else sizes

    def forward(self, input: Input) -> Tensor:
        return pad(as_operand(input), self.padding, self.mode, self.value)


class _ConstantPad(_Pad):
    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value


class ConstantPad1d(_ConstantPad):
    """`value` at the (left, right) of a sequence."""

    rank = 1


class ConstantPad2d(_ConstantPad):
    """`value` at the (left, right, top, bottom) of an image."""

    rank = 2


class ZeroPad2d(_Pad):
    """Zeros at the (left, right, top, bottom) of an image."""

    rank = 2


class ReflectionPad2d(_Pad):
    """An image continued by its mirror image."""

    rank, mode = 2, "reflect"


class ReplicationPad2d(_Pad):
    """An image continued by its outermost pixels."""

    rank, mode = 2, "replicate"
