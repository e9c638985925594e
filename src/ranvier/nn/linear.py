"""Fully connected layers."""

from typing import Any

from ranvier.core.dtypes import DType
from ranvier.core.errors import ShapeError
from ranvier.core.executor import heavy
from ranvier.core.tensor import Tensor
from ranvier.nn import init
from ranvier.nn.arguments import Input, floats
from ranvier.nn.module import Module
from ranvier.nn.parameter import blank


def linear(input: Input, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x Wᵀ + b, from (..., in features) to (..., out features)."""
    return _linear(floats(input, weight), weight, bias)


@heavy()
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    features = weight.shape[-1]
    if x.shape[-1:] != (features,):
        raise ShapeError(f"linear expects {features} inputs, but got shape {x.shape}.\n{_repair(x, features)}")
    product = x @ weight.T
    return product if bias is None else product + bias


def _repair(x: Tensor, features: int) -> str:
    if x.ndim > 2:
        flat = x.flatten(1).shape[1]
        return "Put nn.Flatten() before it" + ("." if flat == features else f", and give it in_features={flat}.")
    if x.ndim < 2 and features == 1:
        return "Make each example a row, with x.reshape(-1, 1)."
    return f"Give it in_features={x.shape[-1] if x.ndim else 1}, or change what comes before it."


class Linear(Module):
    """x Wᵀ + b, from (..., in_features) to (..., out_features)."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, device: Any = None, dtype: DType | None = None
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.weight = blank((out_features, in_features), device, dtype)
        self.bias = blank((out_features,), device, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        init.reset_uniformly(self.in_features, self.weight, self.bias)

    def forward(self, input: Input) -> Tensor:
        return linear(input, self.weight, self.bias)
