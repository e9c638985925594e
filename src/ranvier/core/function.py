"""Operations with a gradient that the user writes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ranvier.core import autograd, cell
from ranvier.core.context import context, no_grad
from ranvier.core.dispatch import is_tensor
from ranvier.core.errors import GradientError
from ranvier.core.ops.creation import zeros

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor


class FunctionContext:
    """What `forward` leaves for `backward`. Anything but tensors can be set as an attribute."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()
        self._constant: tuple[Tensor, ...] = ()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *results: Tensor) -> None:
        self._constant = results


class Function:
    """Subclass this with static `forward(ctx, *args)` and `backward(ctx, *gradients)`, and call `.apply(*args)`.

    `backward` gets a gradient for each result and returns one for each argument, or None where there is none.
    """

    forward: Any
    backward: Any
    # If this is given, `forward` takes no context, and this is called after it with (ctx, arguments, result).
    setup_context: Any = None

    @classmethod
    def apply(cls, *args: Any) -> Any:
        ctx = FunctionContext(tuple(is_tensor(x) and x.requires_grad for x in args))
        with no_grad():
            if cls.setup_context is None:
                returned = cls.forward(ctx, *args)
            else:
                returned = cls.forward(*args)
                cls.setup_context(ctx, args, returned)
        made = returned if isinstance(returned, tuple) else (returned,)
        results = [cell.snapshot(x) if is_tensor(x) else x for x in made]
        if context.grad_enabled and any(ctx.needs_input_grad):
            _record(cls, ctx, args, made, results)
        return tuple(results) if isinstance(returned, tuple) else results[0]


def _record(function: type[Function], ctx: FunctionContext, args: Any, made: Any, results: list[Any]) -> None:
    name, constant, count = function.__name__, set(map(id, ctx._constant)), len(args)
    inputs = [at for at, x in enumerate(args) if is_tensor(x)]
    outputs = [at for at, x in enumerate(made) if is_tensor(x) and x.is_floating_point() and id(x) not in constant]
    # Saved tensors go on the tape, which frees them after use. Arguments and results among them keep their history.
    arguments, returned = [args[at] for at in inputs], [made[at] for at in outputs]
    others = [x for x in ctx.saved_tensors if x is not None and id(x) not in map(id, arguments + returned)]
    places = {id(x): place for place, x in reversed(list(enumerate(arguments + others + returned)))}
    saved = [places.get(id(x)) for x in ctx.saved_tensors]
    outlines = [(x.shape, x.dtype) if is_tensor(x) else None for x in made]
    ctx.saved_tensors = ctx._constant = ()

    def pullback(record: autograd.Record, gradients: list[Tensor | None], wanted: list[bool]) -> list[Tensor | None]:
        kept, arrived = record.saved(), {at: g for at, g in zip(outputs, gradients) if g is not None}
        ctx.saved_tensors = tuple(None if place is None else kept[place] for place in saved)
        given = [
            autograd.separate(arrived[at]) if at in arrived else outline and zeros(outline[0], dtype=outline[1])
            for at, outline in enumerate(outlines)
        ]
        found, ctx.saved_tensors = function.backward(ctx, *given), ()
        found = found if isinstance(found, tuple) else (found,)
        if len(found) < count or any(g is not None for g in found[count:]):
            raise GradientError(f"{name}.backward returned {len(found)} gradients, but forward took {count} arguments.")
        return [
            found[at].sum_to_size(x.shape).to(x.dtype) if wants and found[at] is not None else None
            for at, x, wants in zip(inputs, kept, wanted)
        ]

    sources = [*map(cell.current, arguments), *map(cell.snapshot, others)]
    autograd.Record(name, pullback, sources, [results[at] for at in outputs])
