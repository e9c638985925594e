"""Losses for predicting classes and probabilities."""

import math

from ranvier.core import autograd, cell
from ranvier.core.context import no_grad
from ranvier.core.dispatch import as_operand, require
from ranvier.core.dtypes import int32
from ranvier.core.errors import ShapeError
from ranvier.core.executor import heavy
from ranvier.core.graph import Array
from ranvier.core.ops.creation import arange
from ranvier.core.ops.elementwise import log, log1p, relu, where
from ranvier.core.ops.indexing import checked
from ranvier.core.tensor import Tensor
from ranvier.nn.activation import logsigmoid
from ranvier.nn.arguments import Input, check_choice, check_fraction, floats
from ranvier.nn.gradient import set_gradient
from ranvier.nn.loss import Loss, paired, reduced, takes_old_reduction

_REARRANGEMENTS = {"reshape", "permute", "slice", "clone", "cast"}
_LEAST_HEAVY = 96  # A loss is dozens of small operations, so native code pays from 32 rows of two classes.
_LEAST_VARIANCE = 9.999999960041972e-13  # PyTorch's floor under p (1 - p): 1e-12, rounded to float32.


def _maker(edge: "autograd.Edge") -> autograd.Record | None:
    """The operation on the tape that last changed the values behind `edge`."""
    while isinstance(edge, tuple) and edge[0].name in _REARRANGEMENTS:
        edge = edge[0].edges[0]
    return edge[0] if isinstance(edge, tuple) else None


def _are_probabilities(values: Array) -> bool:
    if values.ndim < 2 or values.size <= len(values) or not 0 <= values.item(0) <= 1:  # Most logits stop here.
        return False
    return values.min() >= 0 and abs(values.sum(1) - 1).max() < 1e-5


def _final_activation(x: Tensor) -> str | None:
    """The name of what made `x`. Softmax is known by its form, exp / sum(exp), so a hand-written one counts too."""
    last = _maker(autograd.edge_of(cell.current(x)))
    if last is not None and last.name == "div":
        top, bottom = map(_maker, last.edges)
        if top and bottom and (top.name, bottom.name) == ("exp", "sum") and _maker(bottom.edges[0]) is top:
            return "softmax"
    if last is not None and last.name == "compiled" and _are_probabilities(cell.peek(x, "Checking for softmax")):
        return "softmax"  # A compiled model is one operation on the tape, so only its values can tell.
    return None if last is None else last.name


def _refuse_after(activation: str, x: Tensor, who: str, takes: str, repair: str) -> None:
    if _final_activation(x) == activation:
        raise ValueError(f"{who} takes {takes}, but got the output of {activation}, which would learn badly.\n{repair}")


def _class_dim(x: Tensor, who: str) -> int:
    if not x.ndim:
        raise ShapeError(f"{who} expects (batch, classes) scores, but got a single number.")
    return min(x.ndim - 1, 1)


def _class_weights(weight: Input | None, x: Tensor, who: str) -> Tensor | None:
    """`weight` shaped to multiply scores."""
    if weight is None:
        return None
    weights, classes = as_operand(weight).to(x.dtype), x.shape[_class_dim(x, who)]
    if weights.shape != (classes,):
        raise ShapeError(f"{who} expects one weight for each of {classes} classes, but got shape {weights.shape}.")
    return weights.reshape(classes, *[1] * (x.ndim - 2))


def _chosen(x: Tensor, labels: Tensor, who: str, ignore_index: int | None = None) -> tuple[Tensor, Tensor]:
    """Where scores belong to their example's class, and which examples count. Unlike a gather, this fuses."""
    dim = _class_dim(x, who)
    expected, classes = x.shape[:dim] + x.shape[dim + 1 :], x.shape[dim]
    if labels.shape != expected:
        raise ShapeError(
            f"{who} expects labels of shape {expected} for scores of shape {x.shape}, but got {labels.shape}.\n"
            "Give one class number an example. Classes lie along dimension 1 of the scores."
        )
    if labels.dtype.kind not in "iu":
        raise TypeError(f"Class labels must be integers, but got {labels.dtype}. Convert them with .long().")
    labels = labels.long()
    counted = labels == labels if ignore_index is None else labels != ignore_index
    labels = where(counted, checked(where(counted, labels, 0), classes, "Label"), -1).to(int32)
    return labels.unsqueeze(dim) == arange(classes, dtype=int32).reshape(classes, *[1] * (x.ndim - 2)), counted


def _optional(weight: Input | None, like: Tensor) -> Tensor | None:
    return None if weight is None else as_operand(weight).to(like.dtype)


@heavy(_LEAST_HEAVY)
def _nll(
    log_p: Tensor,
    labels: Tensor,
    weight: Tensor | None,
    *,
    ignore_index: int,
    reduction: str,
    smoothing: float,
    who: str,
) -> Tensor:
    chosen, counted = _chosen(log_p, labels, who, ignore_index)
    dim, weights = _class_dim(log_p, who), _class_weights(weight, log_p, who)
    costs = -log_p if weights is None else -log_p * weights
    losses = where(chosen, costs, 0).sum(dim)
    if smoothing > 0:
        losses = (1 - smoothing) * losses + smoothing * where(counted, costs.mean(dim), 0)
    if reduction != "mean":
        return reduced(losses, reduction)
    return losses.sum() / (counted.to(log_p.dtype) if weights is None else where(chosen, weights, 0)).sum()


@takes_old_reduction
def nll_loss(
    input: Input, target: Input, weight: Input | None = None, *, ignore_index: int = -100, reduction: str = "mean"
) -> Tensor:
    """-x[label], for (batch, classes, ...) log-probabilities and (batch, ...) class numbers."""
    log_p = floats(input)
    _refuse_after("softmax", log_p, "nll_loss", "log-probabilities", "End the model with log_softmax instead.")
    labels, weights = as_operand(target), _optional(weight, log_p)
    return _nll(log_p, labels, weights, ignore_index=ignore_index, reduction=reduction, smoothing=0, who="nll_loss")


@takes_old_reduction
def cross_entropy(
    input: Input,
    target: Input,
    weight: Input | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """-Σ y log softmax(x), for (batch, classes, ...) logits. Targets are class numbers, or probabilities like x."""
    x, y, who = floats(input), as_operand(target), "cross_entropy"
    _refuse_after("softmax", x, who, "logits", "Remove the model's last softmax: this loss applies it itself.")
    check_fraction("label_smoothing", label_smoothing)
    weights = _optional(weight, x)
    return _cross_entropy(x, y, weights, ignore_index=ignore_index, reduction=reduction, smoothing=label_smoothing)


@heavy(_LEAST_HEAVY)
def _cross_entropy(
    x: Tensor, y: Tensor, weight: Tensor | None, *, ignore_index: int, reduction: str, smoothing: float
) -> Tensor:
    who = "cross_entropy"
    dim = _class_dim(x, who)
    log_p = x.log_softmax(dim)
    if y.shape != x.shape or y.dtype.kind != "f":
        return _nll(log_p, y, weight, ignore_index=ignore_index, reduction=reduction, smoothing=smoothing, who=who)
    if ignore_index >= 0:
        raise ValueError("ignore_index applies to class numbers, but the targets are probabilities.")
    y, weights = y.to(x.dtype), _class_weights(weight, x, who)
    if smoothing > 0:
        y = (1 - smoothing) * y + smoothing / x.shape[dim]
    # A class that is masked with -inf and has probability 0 costs nothing.
    costs = -y * where((y == 0) & (log_p == -math.inf), 0, log_p)
    return reduced((costs if weights is None else costs * weights).sum(dim), reduction)


def _stretched(weight: Input, like: Tensor) -> Tensor:
    return as_operand(weight).to(like.dtype).expand(like.shape)


def _require_probabilities(x: Tensor, what: str, repair: str) -> None:
    def error(values: Input) -> ValueError:
        return ValueError(f"{what} must be from 0 to 1, but got {values[(values < 0) | (values > 1)][0]:g}. {repair}")

    require(~((x < 0) | (x > 1)).any(), error, x)


def _binary_gradients(g: Tensor, p: Tensor, y: Tensor) -> list[Tensor]:
    """Written out, since the logarithms' own gradients are 0/0 at a saturated sigmoid."""
    return [g * (p - y) / (p * (1 - p)).clamp(min=_LEAST_VARIANCE), g * (log1p(-p) - log(p)).clamp(-100, 100)]


@takes_old_reduction
def binary_cross_entropy(
    input: Input, target: Input, weight: Input | None = None, *, reduction: str = "mean"
) -> Tensor:
    """-y log p - (1 - y) log(1 - p), for probabilities p. Each logarithm stops at -100, so the loss stays finite."""
    p, y = paired(input, target, "binary_cross_entropy")
    _require_probabilities(p, "Predictions", "End the model with a sigmoid, or use binary_cross_entropy_with_logits.")
    _require_probabilities(y, "Targets", "Turn ±1 into 0 and 1 with (y + 1) / 2.")
    with no_grad():
        losses = -y * log(p).clamp(min=-100) - (1 - y) * log1p(-p).clamp(min=-100)
    set_gradient(losses, "binary_cross_entropy", _binary_gradients, p, y)
    return reduced(losses if weight is None else losses * _stretched(weight, p), reduction)


@takes_old_reduction
def binary_cross_entropy_with_logits(
    input: Input,
    target: Input,
    weight: Input | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Input | None = None,
) -> Tensor:
    """Binary cross-entropy of sigmoid(x), exact however large x is. `pos_weight` scales the positive examples."""
    who = "binary_cross_entropy_with_logits"
    x, y = paired(input, target, who)
    _refuse_after("sigmoid", x, who, "logits", "Remove the model's last sigmoid: this loss applies it itself.")
    log_p = logsigmoid(x)
    losses = (1 - y) * x - (log_p if pos_weight is None else (1 + (_stretched(pos_weight, x) - 1) * y) * log_p)
    return reduced(losses if weight is None else losses * _stretched(weight, x), reduction)


@takes_old_reduction
def kl_div(input: Input, target: Input, *, reduction: str = "mean", log_target: bool = False) -> Tensor:
    """y (log y - x), for log-probabilities x. The divergence itself is `reduction="batchmean"`."""
    check_choice("reduction", reduction, ["batchmean", "mean", "sum", "none"])
    x, y = paired(input, target, "kl_div")
    losses = y.exp() * (y - x) if log_target else y * (log(where(y == 0, 1, y)) - x)
    return losses.sum() / math.prod(x.shape[:1]) if reduction == "batchmean" else reduced(losses, reduction)


def hinge_loss(input: Input, target: Input, *, margin: float = 1.0, reduction: str = "mean") -> Tensor:
    """max(0, margin - y x), for targets of -1 and 1: the loss of a support vector machine."""
    x, y = paired(input, target, "hinge_loss")
    require(
        (abs(y) == 1).all(), lambda: ValueError("Hinge targets must be -1 or 1. Turn 0 and 1 into them with 2 * y - 1.")
    )
    return reduced(relu(margin - y * x), reduction)


@takes_old_reduction
def multi_margin_loss(
    input: Input,
    target: Input,
    p: int = 1,
    margin: float = 1.0,
    weight: Input | None = None,
    *,
    reduction: str = "mean",
) -> Tensor:
    """The hinge loss of many classes: Σ max(0, margin - x[label] + x[other])ᵖ / classes."""
    check_choice("p", p, [1, 2])
    x, who = floats(input), "multi_margin_loss"
    (chosen, _), dim = _chosen(x, as_operand(target), who), _class_dim(x, who)
    shortfalls = where(chosen, 0, relu(margin - where(chosen, x, 0).sum(dim, keepdim=True) + x))
    losses, weights = (shortfalls if p == 1 else shortfalls**2).mean(dim), _class_weights(weight, x, who)
    return reduced(losses if weights is None else losses * where(chosen, weights, 0).sum(dim), reduction)


@takes_old_reduction
def hinge_embedding_loss(input: Input, target: Input, margin: float = 1.0, *, reduction: str = "mean") -> Tensor:
    """For distances x: x where y is 1, and max(0, margin - x) where y is -1."""
    x, y = paired(input, target, "hinge_embedding_loss")
    return reduced(where(y != -1, x, 0) + where(y != 1, (margin - x).clamp(min=0), 0), reduction)


class _WeightedLoss(Loss):
    weight: Tensor | None

    @takes_old_reduction
    def __init__(self, weight: Input | None = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.register_buffer("weight", None if weight is None else as_operand(weight))


class NLLLoss(_WeightedLoss):
    """-x[label], for log-probabilities."""

    @takes_old_reduction
    def __init__(self, weight: Input | None = None, *, ignore_index: int = -100, reduction: str = "mean") -> None:
        super().__init__(weight, reduction=reduction)
        self.ignore_index = ignore_index

    def forward(self, input: Input, target: Input) -> Tensor:
        return nll_loss(input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction)


class CrossEntropyLoss(_WeightedLoss):
    """-Σ y log softmax(x), for logits. Targets are class numbers, or probabilities."""

    @takes_old_reduction
    def __init__(
        self,
        weight: Input | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing

    def forward(self, input: Input, target: Input) -> Tensor:
        return cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


class BCELoss(_WeightedLoss):
    """-y log p - (1 - y) log(1 - p), for probabilities p."""

    def forward(self, input: Input, target: Input) -> Tensor:
        return binary_cross_entropy(input, target, self.weight, reduction=self.reduction)


class BCEWithLogitsLoss(_WeightedLoss):
    """Binary cross-entropy of sigmoid(x), exact however large x is."""

    pos_weight: Tensor | None

    @takes_old_reduction
    def __init__(
        self, weight: Input | None = None, *, reduction: str = "mean", pos_weight: Input | None = None
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.register_buffer("pos_weight", None if pos_weight is None else as_operand(pos_weight))

    def forward(self, input: Input, target: Input) -> Tensor:
        return binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


class KLDivLoss(Loss):
    """y (log y - x), for log-probabilities x."""

    @takes_old_reduction
    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(reduction=reduction)
        self.log_target = log_target

    def forward(self, input: Input, target: Input) -> Tensor:
        return kl_div(input, target, reduction=self.reduction, log_target=self.log_target)


class _MarginLoss(Loss):
    @takes_old_reduction
    def __init__(self, margin: float = 1.0, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.margin = margin


class HingeLoss(_MarginLoss):
    """max(0, margin - y x), for targets of -1 and 1."""

    def forward(self, input: Input, target: Input) -> Tensor:
        return hinge_loss(input, target, margin=self.margin, reduction=self.reduction)


class HingeEmbeddingLoss(_MarginLoss):
    """For distances x: x where y is 1, and max(0, margin - x) where y is -1."""

    def forward(self, input: Input, target: Input) -> Tensor:
        return hinge_embedding_loss(input, target, self.margin, reduction=self.reduction)


class MultiMarginLoss(_WeightedLoss):
    """The hinge loss of many classes."""

    @takes_old_reduction
    def __init__(
        self, p: int = 1, margin: float = 1.0, weight: Input | None = None, *, reduction: str = "mean"
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.p, self.margin = p, margin

    def forward(self, input: Input, target: Input) -> Tensor:
        return multi_margin_loss(input, target, self.p, self.margin, self.weight, reduction=self.reduction)
