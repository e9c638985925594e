"""Whole matrices of derivatives, one backward pass a row."""

from collections.abc import Callable
from typing import Any

from ranvier.core.autograd import grad
from ranvier.core.context import enable_grad
from ranvier.core.ops.creation import zeros_like
from ranvier.core.ops.movement import stack
from ranvier.core.tensor import Tensor

Tensors = Tensor | tuple[Tensor, ...]


def _each(function: Callable[[Tensor], Any], tensors: Tensors) -> Any:
    return tuple(map(function, tensors)) if isinstance(tensors, tuple) else function(tensors)


@enable_grad()
def jacobian(func: Callable[..., Tensors], inputs: Tensors, create_graph: bool = False) -> Any:
    """d output / d input, of shape output.shape + input.shape. Tuples give tuples: by output, and then by input."""
    inputs = _each(lambda x: x.clone() if create_graph and x.requires_grad else x.detach().requires_grad_(), inputs)

    def row(y: Tensor, x: Tensor) -> Tensor:
        [found] = grad(y, x, None, True, create_graph, allow_unused=True) if y.requires_grad else [None]
        return zeros_like(x) if found is None else found

    def block(output: Tensor, x: Tensor) -> Tensor:
        return stack([row(y, x) for y in output.reshape(-1)]).reshape((*output.shape, *x.shape))

    outputs = func(*inputs) if isinstance(inputs, tuple) else func(inputs)
    return _each(lambda output: _each(lambda x: block(output, x), inputs), outputs)


def hessian(func: Callable[..., Tensor], inputs: Tensors, create_graph: bool = False) -> Any:
    """The second derivatives of a function that gives one number."""

    def gradient(*xs: Tensor) -> Any:
        return jacobian(lambda *at: func(*at).reshape(()), xs if isinstance(inputs, tuple) else xs[0], True)

    return jacobian(gradient, inputs, create_graph)
