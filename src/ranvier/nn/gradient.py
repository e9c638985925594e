"""Gradients written by hand, for the few layers where that is cheaper or safer than differentiating the formula."""

from collections.abc import Callable, Sequence

from ranvier.core import autograd, cell
from ranvier.core.context import is_grad_enabled
from ranvier.core.tensor import Tensor


def set_gradient(result: Tensor, name: str, rule: Callable[..., Sequence[Tensor]], *inputs: Tensor) -> None:
    """Make `rule(g, *inputs)` the gradient of `result`, which was computed under `no_grad`.

    The rule returns gradients for the leading inputs. Any that follow are only kept for it to read.
    """

    def pullback(record: autograd.Record, gradients: list[Tensor | None], wanted: list[bool]) -> list[Tensor | None]:
        return [g if wants else None for g, wants in zip(rule(gradients[0], *record.saved()[:-1]), wanted)]

    if is_grad_enabled() and any(x.requires_grad for x in inputs):
        autograd.Record(name, pullback, [cell.current(x) for x in inputs], [result])
