"""What training lowers and what it reports: the loss, weights on examples, penalties and metrics."""

import copy
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranvier.core import cell
from ranvier.core.dispatch import is_tensor, require
from ranvier.core.dtypes import float64
from ranvier.core.errors import ShapeError
from ranvier.core.ops.creation import tensor, zeros
from ranvier.core.ops.movement import stack
from ranvier.core.tensor import Tensor
from ranvier.nn import Module
from ranvier.nn import functional as F
from ranvier.nn.utils import l1_penalty, l2_penalty
from ranvier.training.batches import Batch

Loss = Callable[..., Tensor]
# From outputs and targets, either values whose mean is the figure, or a total and the count to divide it by.
Metric = Callable[[Any, Any], Tensor | tuple[Tensor, Tensor | int]]
Metrics = str | Metric | Sequence[str | Metric] | Mapping[str, Metric]
Penalty = Callable[[Module], Tensor]


class DivergenceError(FloatingPointError, ValueError, RuntimeError):
    """A loss or a weight that is no longer a finite number."""


def accuracy(output: Tensor, target: Tensor, ignore_index: int = -100) -> tuple[Tensor, Tensor | int]:
    """The share of right classes, from logits: one for each class, or a single one that is above 0 for "yes"."""
    if output.shape != target.shape:
        if output.shape[:1] + output.shape[2:] != target.shape:
            raise ShapeError(f"accuracy expects one label for each row of {output.shape}, but got {target.shape}.")
        is_right, is_counted = output.argmax(1) == target, target >= 0  # Negative labels mark padding.
        if ignore_index >= 0:
            is_counted = is_counted & (target != ignore_index)
            is_right = is_right & is_counted
        return is_right.sum(), is_counted.sum()
    if output.ndim == 1 or output.shape[1] == 1:
        return label_accuracy(output, target)
    return accuracy(output, target.argmax(1))


def label_accuracy(output: Tensor, target: Tensor, threshold: float = 0.0) -> tuple[Tensor, Tensor | int]:
    """The share of right yes-or-no answers, each output being a question of its own."""
    if output.shape != target.shape:
        raise ShapeError(f"Expected one answer for each output in shape {output.shape}, but got {target.shape}.")
    return ((output > threshold) == (target > 0.5)).sum(), target.numel()


LOSSES: dict[str, Loss] = {
    "cross_entropy": F.cross_entropy,
    "nll": F.nll_loss,
    "binary_cross_entropy": F.binary_cross_entropy,
    "binary_cross_entropy_with_logits": F.binary_cross_entropy_with_logits,
    "mse": F.mse_loss,
    "mae": F.l1_loss,
    "huber": F.huber_loss,
}
METRICS: dict[str, Metric] = {"accuracy": accuracy, "mse": F.mse_loss, "mae": F.l1_loss}
_OVER_CLASSES = ("cross_entropy", "CrossEntropyLoss", "nll_loss", "NLLLoss")
# Under these losses each output is a yes or no of its own, with this threshold between the two.
_THRESHOLDS = {
    "binary_cross_entropy": 0.5,
    "BCELoss": 0.5,
    "binary_cross_entropy_with_logits": 0.0,
    "BCEWithLogitsLoss": 0.0,
}


def _named(table: Mapping[str, Any], choice: Any, kind: str) -> Any:
    if isinstance(choice, type):
        raise TypeError(f"The {kind} is the class {choice.__name__}. Make one of it: {choice.__name__}().")
    if callable(choice):
        return choice
    if not isinstance(choice, str) or choice not in table:
        raise ValueError(f"A {kind} is a function of (output, target) or one of {list(table)}, but got {choice!r}.")
    return table[choice]


def _name_of(function: Any) -> str:
    if isinstance(function, functools.partial):
        return _name_of(function.func)
    return function if isinstance(function, str) else getattr(function, "__name__", type(function).__name__)


def _guessed(loss: Loss, reason: str) -> Loss:
    """A loss that the user did not choose, and that says so when it does not fit."""
    note = f"With no loss= given, {loss.__name__} was chosen, because {reason}. Choose among {list(LOSSES)}."

    @functools.wraps(loss)
    def explained(output: Any, target: Any, **options: Any) -> Tensor:
        try:
            if loss is F.cross_entropy and is_tensor(output) and output.shape[1:2] == (1,):
                raise ShapeError("A model with one output has no classes to choose between, so it would learn nothing.")
            return loss(output, target, **options)
        except ShapeError as error:
            error.add_note(note)
            raise

    return explained


def choose_loss(loss: str | Loss | None, has_labels: bool) -> Loss:
    if loss is not None:
        return _named(LOSSES, loss, "loss")
    if has_labels:
        return _guessed(F.cross_entropy, "the targets are integers")
    return _guessed(F.mse_loss, "the targets are not integers")


def choose_metrics(metrics: Metrics | None, loss: Loss) -> dict[str, Metric]:
    threshold = _THRESHOLDS.get(_name_of(loss))
    if threshold is None:
        known = METRICS | {"accuracy": functools.partial(accuracy, ignore_index=_option(loss, "ignore_index", -100))}
    else:
        known = METRICS | {"accuracy": functools.partial(label_accuracy, threshold=threshold)}
    if metrics is None:
        metrics = ["accuracy"] if threshold is not None or _name_of(loss) in _OVER_CLASSES else []
    listed = [metrics] if isinstance(metrics, str) or callable(metrics) else metrics
    named = list(listed.items()) if isinstance(listed, Mapping) else [(_name_of(metric), metric) for metric in listed]
    names = [name for name, _ in named]
    for name in names:
        if name in ("epoch", "lr", "loss") or name.startswith("val_") or names.count(name) > 1:
            raise ValueError(
                f"The metric name {name!r} is taken. Choose names with a dict: metrics={{name: function}}."
            )
    return {name: _named(known, metric, "metric") for name, metric in named}


def _by_example(loss: Loss) -> Loss:
    """`loss` without its final mean, so that examples can be weighed."""
    if isinstance(loss, Module) and hasattr(loss, "reduction"):
        unreduced: Any = copy.copy(loss)
        unreduced.reduction = "none"
        return unreduced
    return functools.partial(loss, reduction="none") if "reduction" in inspect.signature(loss).parameters else loss


def _option(loss: Loss, name: str, default: Any = None) -> Any:
    return loss.keywords.get(name, default) if isinstance(loss, functools.partial) else getattr(loss, name, default)


class Objective:
    """Scores batches, and keeps running totals in a tensor so that a compiled step need return nothing."""

    def __init__(self, loss: Loss, metrics: dict[str, Metric], is_weighted: bool) -> None:
        self.is_summed = _option(loss, "reduction") == "sum"
        self.padding = _option(loss, "ignore_index", -100) if _name_of(loss) in _OVER_CLASSES else None
        self.loss, self.metrics = _by_example(loss) if is_weighted else loss, metrics
        self.totals = zeros(2 * (1 + len(metrics)), dtype=float64)  # A total and a count for the loss and each metric.

    def value(self, output: Any, target: Any, weights: Tensor | None) -> Tensor:
        """The loss of one batch, which is checked to be finite before any weight can change."""
        value, rows = self.loss(output, target), _rows(target)
        if not is_tensor(value):
            raise TypeError(f"The loss must return a tensor, but returned a {type(value).__name__}.")
        if weights is not None:
            if value.shape[:1] != (rows,):
                raise ShapeError(
                    f"Weights need a loss for each of the {rows} examples, but the loss returned shape {value.shape}.\n"
                    'Let it take reduction="none", or leave out its mean.'
                )
            value = value * weights.reshape(rows, *[1] * (value.ndim - 1))
            if self._may_be_padded(target) and not self.is_summed:
                value = value.sum() / (target.long() != self.padding).sum()
        if value.ndim:
            value = value.sum() if self.is_summed else value.mean()
        require(value.isfinite(), _not_finite, value)
        return value

    def _may_be_padded(self, target: Any) -> bool:
        """Whether this is a sequence of labels for each row, under a loss that leaves some out."""
        return self.padding is not None and target.ndim > 1 and target.dtype.kind in "iu"

    def count(self, value: Tensor, output: Any, target: Any, weights: Tensor | None) -> None:
        rows = _rows(target)
        parts = [value.detach().double() * (1 if self.is_summed else rows), rows if weights is None else weights.sum()]
        for name, metric in self.metrics.items():
            result = metric(output, target)
            if not isinstance(result, Tensor | tuple):
                raise TypeError(f"The metric {name!r} must return a tensor, but returned a {type(result).__name__}.")
            parts += result if isinstance(result, tuple) else (result.detach().double().mean() * rows, rows)
        self.totals.add_(stack([tensor(part, float64) for part in parts]))

    def divisor(self, batch: Batch) -> float:
        """What the batch's mean loss is divided by. Ignored labels are left out, and the others count by weight."""
        labels = batch.target
        if batch.weights is not None and self._may_be_padded(labels):
            return int((labels != self.padding).sum())
        if batch.weights is not None or isinstance(labels, tuple) or labels.dtype.kind not in "iu":
            return _rows(labels)
        counted, weight = labels[labels != _option(self.loss, "ignore_index", -100)], _option(self.loss, "weight")
        return len(counted) if weight is None else float(np.asarray(weight)[counted].sum())

    def reset(self) -> None:
        # In place: a new array would cost the next compiled step more than a small step takes.
        cell.write_directly(self.totals, ..., zeros((), dtype=float64))

    def means(self, prefix: str = "") -> dict[str, float]:
        """Each figure over all the examples counted so far."""
        totals = self.totals.tolist()
        figures = zip(["loss", *self.metrics], totals[::2], totals[1::2])
        return {prefix + name: total / count if count else 0.0 for name, total, count in figures}


def _rows(target: Any) -> int:
    return len(target[0] if isinstance(target, tuple) else target)


def _not_finite(value: Any) -> DivergenceError:
    return DivergenceError(f"The loss is {value}")


@dataclass(frozen=True)
class _NormPenalty:
    strength: float

    def __post_init__(self) -> None:
        if not self.strength >= 0:
            raise ValueError(f"A penalty's strength is 0 or more, but got {self.strength}.")


class L1(_NormPenalty):
    """strength · Σ|w| over matrices and filters, which drives weights to zero."""

    def __call__(self, model: Module) -> Tensor:
        return self.strength * l1_penalty(model)


class L2(_NormPenalty):
    """strength · Σw² / 2 over matrices and filters: a Gaussian prior, and under plain SGD a weight decay."""

    def __call__(self, model: Module) -> Tensor:
        return self.strength * l2_penalty(model)
