"""Gradients, under the names of `torch.autograd`."""

from ranvier.core.autograd import backward, grad
from ranvier.core.function import Function
from ranvier.core.gradcheck import gradcheck
from ranvier.core.tensor import Tensor

__all__ = ["Function", "Variable", "backward", "grad", "gradcheck"]


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """What old scripts wrap tensors in: the tensor itself, or a new leaf with its data if that is asked for."""
    return data.detach().requires_grad_() if requires_grad else data
