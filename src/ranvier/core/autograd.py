"""Reverse-mode differentiation: a tape of operations, walked from the newest to the oldest."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ranvier.core import cell
from ranvier.core import tensor as _tensor
from ranvier.core.context import context, set_grad_enabled
from ranvier.core.errors import GradientError, ShapeError
from ranvier.core.graph import Primitive

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor

    # Where a gradient goes: to a leaf, to one result of an earlier operation, or nowhere.
    Edge = Tensor | tuple["Record", int] | None
    # From the record, the gradients of its results and which inputs want one, to the gradients of its inputs.
    Pullback = Callable[["Record", list[Tensor | None], list[bool]], Sequence[Tensor | None]]


class Record:
    """One operation on the tape, with the values that it read and made. It is a tensor's `grad_fn`."""

    __slots__ = ("edges", "name", "pullback", "results", "serial", "values", "watchers")
    _serials = itertools.count()

    def __init__(self, name: str, pullback: Pullback, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        self.name, self.pullback, self.serial = name, pullback, next(self._serials)
        self.edges = [edge_of(tensor) for tensor in inputs]
        self.results = len(results)
        self.values: list[Any] | None = [cell.lend(tensor) for tensor in (*inputs, *results)]
        self.watchers: tuple[tuple[int, Callable[[Tensor], Tensor | None]], ...] = ()
        for index, result in enumerate(results):
            result._origin, result._requires_grad = (self, index), True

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


def record_primitive(primitive: Primitive, inputs: list[Tensor], attrs: dict[str, Any], result: Tensor) -> None:
    def pullback(record: Record, gradients: list[Tensor | None], wanted: list[bool]) -> list[Tensor | None]:
        assert primitive.gradient is not None
        *sources, out = record.saved()
        return [
            primitive.gradient(position, gradients[0], out, *sources, **attrs) if wants else None
            for position, wants in enumerate(wanted)
        ]

    Record(primitive.name, pullback, inputs, [result])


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

    totals: dict[Any, tuple[Edge, Tensor]] = {}
    queue: list[tuple[int, Record]] = []
    queued: set[Record] = set()

    def send(edge: Edge, gradient: Tensor) -> None:
        key = _key(edge)
        totals[key] = edge, totals[key][1] + gradient if key in totals else gradient
        if isinstance(edge, tuple) and edge[0] not in queued and (targets is None or edge[0] in useful):
            queued.add(edge[0])
            heapq.heappush(queue, (-edge[0].serial, edge[0]))

    for output, seed in zip(outputs, seeds):
        send(edge_of(output), seed)
    while queue:
        _, record = heapq.heappop(queue)
        if record.values is None:
            raise GradientError(
                "backward() has already been through these operations and freed what they saved.\n"
                "Compute the loss again, detach() what is carried from an earlier step, or pass retain_graph=True."
            )
        edges = [(record, index) for index in range(record.results)]
        gradients = [(totals[e] if e in kept else totals.pop(e))[1] if e in totals else None for e in edges]
        for index, watcher in record.watchers:
            if (arrived := gradients[index]) is not None and (changed := watcher(arrived)) is not None:
                gradients[index] = changed
        for edge, gradient in zip(record.edges, record.pullback(record, gradients, list(map(is_wanted, record.edges)))):
            if gradient is not None:
                send(edge, gradient)
        if not retain:
            record.values = None
    return totals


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
        seeds.append(output.new_ones(output.shape) if seed is None else seed.to(output.dtype))
    return outputs, seeds


def _separate(gradient: Tensor) -> Tensor:
    """A cell of its own for `gradient`, since one gradient may have been sent to several tensors."""
    if gradient.requires_grad or cell.root(gradient)._foreign:
        return gradient.clone()
    return cell.borrow(cell.lend(gradient))


def accumulate(leaf: Tensor, gradient: Tensor) -> None:
    total = leaf.grad
    if total is None:
        leaf.grad = _separate(gradient)
    elif context.grad_enabled:
        leaf.grad = total + gradient
    else:
        total += gradient


def backward(
    tensors: Tensor | Sequence[Tensor],
    grad_tensors: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> None:
    """Add the gradient of `tensors` to `.grad` of every leaf that they depend on."""
    with set_grad_enabled(create_graph):
        retain = create_graph if retain_graph is None else retain_graph
        for leaf, gradient in _propagate(*_seeded(tensors, grad_tensors), None, retain).values():
            assert isinstance(leaf, _tensor.Tensor)
            accumulate(leaf, gradient)


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Iterable[Tensor],
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    allow_unused: bool = False,
) -> tuple[Any, ...]:
    """The gradient of `outputs` with respect to each of `inputs`, leaving `.grad` alone."""
    targets = [edge_of(cell.current(tensor)) for tensor in _listed(inputs)]
    with set_grad_enabled(create_graph):
        retain = create_graph if retain_graph is None else retain_graph
        totals = _propagate(*_seeded(outputs, grad_outputs), targets, retain)
        for position, edge in enumerate(targets):
            if edge is None:
                raise GradientError(f"Input {position} has requires_grad=False, so it has no gradient.")
            if _key(edge) not in totals and not allow_unused:
                raise GradientError(f"The outputs do not depend on input {position}. Pass allow_unused=True for None.")
        return tuple(_separate(totals[_key(edge)][1]) if _key(edge) in totals else None for edge in targets)
