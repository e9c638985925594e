"""Layers that change the shape and no value."""

from collections.abc import Sequence
from typing import Any

from ranvier.core.dispatch import as_operand
from ranvier.core.tensor import Tensor
from ranvier.nn.arguments import Input
from ranvier.nn.module import Module


class Identity(Module):
    """The input itself. It takes any arguments, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Flatten(Module):
    """A run of dimensions merged into one: by default, all but the batch."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Input) -> Tensor:
        return as_operand(input).flatten(self.start_dim, self.end_dim)


class Unflatten(Module):
    """One dimension split into several."""

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        self.dim, self.unflattened_size = dim, tuple(unflattened_size)

    def forward(self, input: Input) -> Tensor:
        return as_operand(input).unflatten(self.dim, self.unflattened_size)
