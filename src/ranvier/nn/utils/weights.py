"""A model's parameters taken together: as a penalty on their size, or as one vector."""

from collections.abc import Iterable

from ranvier.core.context import no_grad
from ranvier.core.errors import ShapeError
from ranvier.core.ops.creation import zeros
from ranvier.core.ops.movement import cat
from ranvier.core.tensor import Tensor
from ranvier.nn.module import Module


def _penalized(weights: Module | Tensor | Iterable[Tensor]) -> Iterable[Tensor]:
    if isinstance(weights, Module):
        return [parameter for parameter in weights.parameters() if parameter.ndim > 1]
    return [weights] if isinstance(weights, Tensor) else weights


def l1_penalty(weights: Module | Tensor | Iterable[Tensor]) -> Tensor:
    """Σ |w|, which drives weights to zero. Of a model it takes matrices and filters, not biases and scales."""
    return sum((abs(w).sum() for w in _penalized(weights)), zeros(()))


def l2_penalty(weights: Module | Tensor | Iterable[Tensor]) -> Tensor:
    """Σ w² / 2, a Gaussian prior. Its gradient is w, so its factor in the loss is SGD's `weight_decay`."""
    return sum(((w * w).sum() for w in _penalized(weights)), zeros(())) / 2


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    return cat([parameter.flatten() for parameter in parameters])


@no_grad()
def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Copy consecutive parts of `vec` into the parameters."""
    targets = list(parameters)
    sizes = [target.numel() for target in targets]
    if vec.shape != (sum(sizes),):
        raise ShapeError(f"The parameters hold {sum(sizes)} numbers, but the vector has shape {vec.shape}.")
    for target, part in zip(targets, vec.split(sizes)):
        target.copy_(part.reshape(target.shape))
