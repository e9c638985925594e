"""What all losses share, and the losses for predicting numbers."""

import functools
import itertools
import math
from typing import Any, cast

from ranvier.core.context import Function
from ranvier.core.dispatch import as_operand, is_number, require
from ranvier.core.errors import ShapeError
from ranvier.core.graph import Shape
from ranvier.core.ops.elementwise import log, where
from ranvier.core.tensor import Tensor
from ranvier.nn.arguments import Input, check_choice, floats
from ranvier.nn.module import Module


def reduced(losses: Tensor, reduction: str) -> Tensor:
    check_choice("reduction", reduction, ["mean", "sum", "none"])
    return losses.mean() if reduction == "mean" else losses.sum() if reduction == "sum" else losses


def takes_old_reduction(function: Function) -> Function:
    """Also take `size_average=` and `reduce=`, which older scripts write for `reduction=`."""

    @functools.wraps(function)
    def either(*args: Any, size_average: bool | None = None, reduce: bool | None = None, **kwargs: Any) -> Any:
        if size_average is not None or reduce is not None:
            kwargs["reduction"] = (
                "none" if reduce not in (None, True) else "mean" if size_average in (None, True) else "sum"
            )
        return function(*args, **kwargs)

    return cast(Function, either)


def _without_leading_ones(shape: Shape) -> Shape:
    return tuple(itertools.dropwhile(lambda size: size == 1, shape))


def paired(input: Input, target: Input, who: str) -> tuple[Tensor, Tensor]:
    """Predictions and targets of one shape and type. Broadcasting would compare every row with every other."""
    x, y = floats(input), as_operand(target)
    if x.shape != y.shape:
        if _without_leading_ones(x.shape) == _without_leading_ones(y.shape):
            return x, y.reshape(x.shape).to(x.dtype)  # One example, such as (1, 3) and (3,): nothing is repeated.
        shape = (-1, *x.shape[1:])
        repair = f"\nWrite target.reshape{shape}, or reshape the predictions." if x.numel() == y.numel() else ""
        raise ShapeError(f"{who} expects one target for each prediction in shape {x.shape}, but got {y.shape}.{repair}")
    return x, y.to(x.dtype)


@takes_old_reduction
def mse_loss(input: Input, target: Input, *, reduction: str = "mean") -> Tensor:
    """(x - y)². Its mean is the mean squared error, and its sum the sum of squared errors."""
    x, y = paired(input, target, "mse_loss")
    return reduced((x - y) ** 2, reduction)


@takes_old_reduction
def l1_loss(input: Input, target: Input, *, reduction: str = "mean") -> Tensor:
    """|x - y|."""
    x, y = paired(input, target, "l1_loss")
    return reduced(abs(x - y), reduction)


def huber_loss(input: Input, target: Input, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """(x - y)² / 2 within `delta` of the target, and a straight line beyond. Huber, 1964."""
    if delta <= 0:
        raise ValueError(f"delta must be above 0, but got {delta}.")
    x, y = paired(input, target, "huber_loss")
    error = abs(x - y)
    return reduced(where(error < delta, 0.5 * error**2, delta * (error - 0.5 * delta)), reduction)


@takes_old_reduction
def smooth_l1_loss(input: Input, target: Input, *, reduction: str = "mean", beta: float = 1.0) -> Tensor:
    """The Huber loss divided by its width, so that the straight part has slope 1."""
    if beta == 0:
        return l1_loss(input, target, reduction=reduction)
    return huber_loss(input, target, reduction, beta) / beta


def gaussian_nll_loss(
    input: Input, target: Input, var: Input | float, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> Tensor:
    """(log(var) + (x - y)² / var) / 2: the negative log-likelihood of a predicted mean and variance."""
    x, y = paired(input, target, "gaussian_nll_loss")
    variance = x.new_ones(x.shape) * var if is_number(var) else as_operand(var).to(x.dtype)
    if variance.shape == x.shape[:-1]:
        variance = variance.unsqueeze(-1)
    if variance.ndim != x.ndim or any(given not in (1, size) for given, size in zip(variance.shape, x.shape)):
        raise ShapeError(f"gaussian_nll_loss expects variances that fit shape {x.shape}, but got {variance.shape}.")
    require(~(variance < 0).any(), lambda: ValueError("A variance is negative. Predict it through softplus or exp."))
    # The floor changes the value alone, so that a variance below it can still learn to grow.
    variance = where(variance < eps, variance - variance.detach() + eps, variance)
    losses = 0.5 * (log(variance) + (x - y) ** 2 / variance)
    return reduced(losses + 0.5 * math.log(2 * math.pi) if full else losses, reduction)


class Loss(Module):
    """A loss whose `reduction` is "mean", "sum", or "none" for one loss an element."""

    @takes_old_reduction
    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__()
        self.reduction = reduction


class MSELoss(Loss):
    """(x - y)²."""

    def forward(self, input: Input, target: Input) -> Tensor:
        return mse_loss(input, target, reduction=self.reduction)


class L1Loss(Loss):
    """|x - y|."""

    def forward(self, input: Input, target: Input) -> Tensor:
        return l1_loss(input, target, reduction=self.reduction)


class HuberLoss(Loss):
    """(x - y)² / 2 within `delta` of the target, and a straight line beyond."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.delta = delta

    def forward(self, input: Input, target: Input) -> Tensor:
        return huber_loss(input, target, self.reduction, self.delta)


class SmoothL1Loss(Loss):
    """The Huber loss divided by its width, `beta`."""

    @takes_old_reduction
    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.beta = beta

    def forward(self, input: Input, target: Input) -> Tensor:
        return smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


class GaussianNLLLoss(Loss):
    """The negative log-likelihood of a predicted mean and variance."""

    def __init__(self, *, full: bool = False, eps: float = 1e-6, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.full, self.eps = full, eps

    def forward(self, input: Input, target: Input, var: Input | float) -> Tensor:
        return gaussian_nll_loss(input, target, var, self.full, self.eps, self.reduction)
