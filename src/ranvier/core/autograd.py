"""Reverse-mode differentiation: a tape of operations, walked from the newest to the oldest."""

from __future__ import annotations

import functools
import heapq
import itertools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ranvier.core import cell, dispatch
from ranvier.core import tensor as _tensor
from ranvier.core.context import context, set_grad_enabled
from ranvier.core.dtypes import DType
from ranvier.core.errors import GradientError, ShapeError
from ranvier.core.graph import Primitive, Shape

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor

    # Where a gradient goes: to a leaf, to one result of an earlier operation, or nowhere.
    Edge = Tensor | tuple["Record", int] | None
    # From the record, the gradients of its results and which inputs want one, to the gradients of its inputs.
    Pullback = Callable[["Record", list[Tensor | None], list[bool]], Sequence[Tensor | None]]
    # Shown a gradient, and may return another to take its place.
    Hook = Callable[[Tensor], Tensor | None]

_linear: set[Primitive] = set()


def linear(*primitives: Primitive) -> None:
    """Declare that these gradient rules read only shapes and types, so that the tape need keep no values for them."""
    _linear.update(primitives)


class Record:
    """One operation on the tape, with the values that it read and made. It is a tensor's `grad_fn`."""

    __slots__ = ("__weakref__", "edges", "name", "pullback", "results", "serial", "values", "watchers")
    _serials = itertools.count()

    def __init__(
        self, name: str, pullback: Pullback, inputs: Sequence[Tensor], results: Sequence[Tensor], saves: bool = True
    ) -> None:
        self.name, self.pullback, self.serial = name, pullback, next(self._serials)
        self.edges = list(map(edge_of, inputs))
        self.results = len(results)
        self.values: list[Any] | None = list(map(self._keep, (*inputs, *results))) if saves else []
        self.watchers: tuple[tuple[int, Hook], ...] = ()
        for index, result in enumerate(results):
            result._origin, result._requires_grad = (self, index), True

    def _keep(self, tensor: Tensor) -> Any:
        base = cell.root(tensor)
        if base._foreign:  # Writes to a user's array cannot go elsewhere, so they call `keep_copies` first.
            base._borrowers = base._borrowers or weakref.WeakSet()
            base._borrowers.add(self)
        return cell.lend(tensor)

    def keep_copies(self) -> None:
        self.values = self.values and [value.copy() for value in self.values]

    def saved(self) -> list[Tensor]:
        """The inputs, then the results, as they were; with their history if the backward pass is being recorded."""
        assert self.values is not None
        tensors = [cell.borrow(value) for value in self.values]
        if context.grad_enabled:
            for tensor, edge in zip(tensors, [*self.edges, *((self, index) for index in range(self.results))]):
                tensor._origin, tensor._requires_grad = edge, edge is not None
        return tensors

    def __repr__(self) -> str:
        return f"<{self.name}>"


def edge_of(tensor: Tensor) -> Edge:
    if not tensor._requires_grad:
        return None
    return tensor if tensor._origin is None else tensor._origin


class _Outline(NamedTuple):
    shape: Shape
    dtype: DType


def record_primitive(primitive: Primitive, inputs: list[Tensor], attrs: dict[str, Any], result: Tensor) -> None:
    outlines = [_Outline(x._value.shape, x._value.dtype) for x in inputs] if primitive in _linear else None
    pullback = functools.partial(_pull_back, primitive.gradient, attrs, outlines)
    Record(primitive.name, pullback, inputs, (result,), saves=outlines is None)


def _pull_back(
    rule: Any,
    attrs: dict[str, Any],
    outlines: list[_Outline] | None,
    record: Record,
    gradients: list[Tensor | None],
    wanted: list[bool],
) -> list[Tensor | None]:
    *sources, out = record.saved() if outlines is None else (*outlines, None)
    return [rule(at, gradients[0], out, *sources, **attrs) if wants else None for at, wants in enumerate(wanted)]


def history(tensors: Iterable[Tensor]) -> list[Record]:
    """Every record that `tensors` depend on, oldest first."""
    found: set[Record] = set()
    pending = [edge_of(tensor) for tensor in tensors]
    while pending:
        edge = pending.pop()
        if isinstance(edge, tuple) and edge[0] not in found:
            found.add(edge[0])
            pending.extend(edge[0].edges)
    return sorted(found, key=lambda record: record.serial)


def _key(edge: Edge) -> Any:
    return edge if type(edge) is tuple else id(edge)


def _watched(edge: Edge, gradient: Tensor) -> Tensor:
    """The total gradient at an edge, after its hooks."""
    assert edge is not None
    hooks = [hook for at, hook in edge[0].watchers if at == edge[1]] if isinstance(edge, tuple) else edge._hooks
    for hook in hooks:
        changed = hook(separate(gradient))
        if changed is not None and changed.shape != gradient.shape:
            raise ShapeError(f"A hook turned a gradient of shape {gradient.shape} into one of shape {changed.shape}.")
        gradient = gradient if changed is None else changed.to(gradient.dtype)
    return gradient


def _propagate(
    outputs: Sequence[Tensor], seeds: Sequence[Tensor], targets: list[Edge] | None, retain: bool
) -> dict[Any, tuple[Edge, Tensor]]:
    """The total gradient at each target, or at each leaf if there are none, by the key of its edge."""
    kept = {_key(edge) for edge in targets or ()}
    useful: set[Record] = set()

    def is_wanted(edge: Edge) -> bool:
        if edge is None or targets is None:
            return edge is not None
        return _key(edge) in kept or (isinstance(edge, tuple) and edge[0] in useful)

    if targets is not None:
        for record in history(outputs):
            if any(map(is_wanted, record.edges)):
                useful.add(record)

    arriving: dict[Record, list[Tensor | None]] = {}
    queue: list[tuple[int, Record]] = []
    ends: dict[Any, tuple[Edge, Tensor]] = {}

    def send(edge: Edge, gradient: Tensor) -> None:
        if type(edge) is tuple and (targets is None or edge[0] in useful):
            record, index = edge
            if record not in arriving:
                arriving[record] = [None] * record.results
                heapq.heappush(queue, (-record.serial, record))
            earlier = arriving[record][index]
            arriving[record][index] = gradient if earlier is None else earlier + gradient
        else:
            key = _key(edge)
            ends[key] = edge, ends[key][1] + gradient if key in ends else gradient

    for output, seed in zip(outputs, seeds):
        send(edge_of(output), seed)
    found: dict[Any, tuple[Edge, Tensor]] = {}
    while queue:
        _, record = heapq.heappop(queue)
        if record.values is None:
            raise GradientError(
                "backward() has already been through these operations and freed what they saved.\n"
                "Compute the loss again, detach() what is carried from an earlier step, or pass retain_graph=True."
            )
        gradients = arriving.pop(record)
        if record.watchers or kept:
            gradients = [g if g is None else _watched((record, index), g) for index, g in enumerate(gradients)]
            reached = {(record, index): g for index, g in enumerate(gradients) if g is not None}
            found.update((edge, (edge, g)) for edge, g in reached.items() if edge in kept)
        for edge, gradient in zip(record.edges, record.pullback(record, gradients, list(map(is_wanted, record.edges)))):
            if gradient is not None:
                send(edge, gradient)
        if record.values and not retain:
            record.values = None
    return found | {key: (edge, _watched(edge, gradient)) for key, (edge, gradient) in ends.items()}


def _listed(tensors: Any) -> list[Any]:
    return [tensors] if isinstance(tensors, _tensor.Tensor) else list(tensors)


def _seeded(tensors: Any, gradients: Any) -> tuple[list[Tensor], list[Tensor]]:
    outputs = [cell.current(tensor) for tensor in _listed(tensors)]
    seeds = []
    for output, seed in zip(outputs, [None] * len(outputs) if gradients is None else _listed(gradients), strict=True):
        if not output._requires_grad:
            raise GradientError(
                "This tensor depends on nothing that has requires_grad=True, so it has no gradient.\n"
                "Was it computed under no_grad(), or from detached tensors?"
            )
        if seed is None and output.numel() != 1:
            raise GradientError(
                f"backward() starts from one number, but got shape {output.shape}. Reduce it with .mean() or .sum()."
            )
        if seed is not None and seed.shape != output.shape:
            raise ShapeError(f"A gradient of shape {seed.shape} was given for a tensor of shape {output.shape}.")
        if seed is None:
            seed = dispatch.scalar(1, output.dtype)
            seed = seed.reshape(output.shape) if output.ndim else seed
        seeds.append(seed.to(output.dtype) if seed.dtype != output.dtype else seed)
    return outputs, seeds


def separate(gradient: Tensor) -> Tensor:
    """A cell of its own for `gradient`, since one gradient may have been sent to several tensors."""
    return gradient.clone() if gradient.requires_grad else cell.snapshot(gradient)


def accumulate(leaf: Tensor, gradient: Tensor) -> None:
    total = leaf.grad
    if total is None:
        leaf.grad = separate(gradient)
    elif context.grad_enabled:
        leaf.grad = total + gradient
    else:
        total += gradient


def clear_gradients(leaves: Iterable[Tensor], set_to_none: bool) -> None:
    """Drop each `.grad`, or else fill it with zeros."""
    for leaf in leaves:
        if set_to_none:
            leaf.grad = None
        elif leaf.grad is not None:
            leaf.grad.detach_().zero_()


def backward(
    tensors: Tensor | Sequence[Tensor],
    grad_tensors: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensor | Iterable[Tensor] | None = None,
) -> None:
    """Add the gradient of `tensors` to `.grad` of `inputs`, or else of every leaf that they depend on."""
    with set_grad_enabled(create_graph):
        if inputs is not None:
            chosen = list({id(x): x for x in _listed(inputs)}.values())
            for x, g in zip(chosen, grad(tensors, chosen, grad_tensors, retain_graph, create_graph, allow_unused=True)):
                if g is not None:
                    accumulate(x, g)
            return
        retain = create_graph if retain_graph is None else retain_graph
        for leaf, gradient in _propagate(*_seeded(tensors, grad_tensors), None, retain).values():
            assert isinstance(leaf, _tensor.Tensor)
            if leaf._requires_grad:  # It may have been frozen since the forward pass.
                accumulate(leaf, gradient)


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
) -> tuple[Any, ...]:
    """The gradient of `outputs` with respect to each of `inputs`, leaving `.grad` alone."""
    if not only_inputs:
        raise ValueError("only_inputs=False is not supported. Call backward() to fill in .grad of the other leaves.")
    targets = [edge_of(cell.current(tensor)) for tensor in _listed(inputs)]
    with set_grad_enabled(create_graph):
        retain = create_graph if retain_graph is None else retain_graph
        totals = _propagate(*_seeded(outputs, grad_outputs), targets, retain)
        for position, edge in enumerate(targets):
            if edge is None:
                raise GradientError(f"Input {position} has requires_grad=False, so it has no gradient.")
            if _key(edge) not in totals and not allow_unused:
                raise GradientError(f"The outputs do not depend on input {position}. Pass allow_unused=True for None.")
        return tuple(separate(totals[_key(edge)][1]) if _key(edge) in totals else None for edge in targets)


class HookHandle:
    """Takes a hook off again."""

    def __init__(self, remove: Callable[[], None]) -> None:
        self.remove = remove


def register_hook(tensor: Tensor, hook: Hook) -> HookHandle:
    """Call `hook` on each gradient of this tensor. If it returns a tensor, that goes on in the gradient's place."""
    edge = _watchable(tensor)
    entry = functools.partial(hook)  # Distinct even if the same function is registered twice.
    if isinstance(edge, tuple):
        record, index = edge
        # Retaining comes last, so that it sees what the hooks made.
        record.watchers = tuple(sorted([*record.watchers, (index, entry)], key=lambda w: isinstance(w[1], _Retain)))
    else:
        edge._hooks = (*edge._hooks, entry)

    def remove() -> None:
        if isinstance(edge, tuple):
            edge[0].watchers = tuple(watcher for watcher in edge[0].watchers if watcher[1] is not entry)
        else:
            edge._hooks = tuple(other for other in edge._hooks if other is not entry)

    return HookHandle(remove)


class _Retain:
    def __init__(self, tensor: Tensor) -> None:
        self.tensor = weakref.ref(tensor)

    def __call__(self, gradient: Tensor) -> None:
        if (tensor := self.tensor()) is not None:
            accumulate(tensor, gradient)


def retain_grad(tensor: Tensor) -> None:
    """Have `backward` fill in `.grad` of this tensor, although it is not a leaf."""
    edge = _watchable(tensor)
    if isinstance(edge, tuple):
        record, index = edge
        if not any(isinstance(hook, _Retain) and hook.tensor() is tensor for _, hook in record.watchers):
            record.watchers += ((index, _Retain(tensor)),)


def _watchable(tensor: Tensor) -> Tensor | tuple[Record, int]:
    edge = edge_of(cell.current(tensor))
    if edge is None:
        raise GradientError("This tensor has requires_grad=False, so it has no gradient to watch or keep.")
    return edge
