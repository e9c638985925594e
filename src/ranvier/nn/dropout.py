"""Dropout: training a random part of the network at each step. Srivastava et al., 2014."""

from collections.abc import Callable
from typing import ClassVar

from ranvier.core.executor import heavy
from ranvier.core.graph import Shape
from ranvier.core.random import default_generator, uniform
from ranvier.core.tensor import Tensor
from ranvier.nn.arguments import Input, check_fraction, check_spatial, floats, written_back
from ranvier.nn.module import Module


def _drop(x: Tensor, p: float, training: bool, choices: Shape) -> Tensor:
    check_fraction("The dropout probability", p)
    if not training or p == 0:
        return x
    return _dropout(x, default_generator.draw(choices), choices=choices, p=p)


@heavy()
def _dropout(x: Tensor, draw: Tensor, *, choices: Shape, p: float) -> Tensor:
    kept = (uniform(draw, choices) >= p).to(x.dtype)
    return x * (kept * (1 / (1 - p) if p < 1 else 0))


def dropout(input: Input, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each element with probability p, and divide the others by 1 - p."""
    x = floats(input)
    return written_back(_drop(x, p, training, x.shape), input, inplace)


def dropout1d(input: Input, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of (batch, channels, length)."""
    x = floats(input)
    check_spatial(x, 1, "dropout1d")
    return written_back(_drop(x, p, training, (*x.shape[:-1], 1)), input, inplace)


def dropout2d(input: Input, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of (batch, channels, ...)."""
    x = floats(input)
    return written_back(_drop(x, p, training, x.shape[:2] + (1,) * (x.ndim - 2)), input, inplace)


class _DropoutNd(Module):
    function: ClassVar[Callable[[Input, float, bool, bool], Tensor]]

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        check_fraction("The dropout probability", p)
        self.p, self.inplace = p, inplace

    def forward(self, input: Input) -> Tensor:
        return type(self).function(input, self.p, self.training, self.inplace)


class Dropout(_DropoutNd):
    """In training, zero each element with probability p and divide the others by 1 - p. Otherwise, do nothing."""

    function = dropout


class Dropout1d(_DropoutNd):
    """Dropout of whole channels of (batch, channels, length)."""

    function = dropout1d


class Dropout2d(_DropoutNd):
    """Dropout of whole feature maps of (batch, channels, height, width)."""

    function = dropout2d
