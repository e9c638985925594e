"""One primitive for every recurrent layer: a matrix product and an elementwise cell, repeated over time.

At each step, `products = first state @ weight` and `states = cell(products, inputs, states)`. Values travel in
groups of shape (batch, members, width), such as the four gates of an LSTM. The gradient is another recurrence, run
backwards, with the weight's gradient as one product after it. It reads the cell's activations, its sigmoids and
tanhs, from the forward run, since computing them again would be most of its arithmetic.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ranvier.core import autograd
from ranvier.core import cell as cells
from ranvier.core.context import context, enable_grad, tracing
from ranvier.core.dispatch import apply, compute
from ranvier.core.dtypes import DType
from ranvier.core.errors import ShapeError, TraceError
from ranvier.core.graph import INPUT, ITEM, LITERAL, Array, Graph, Node, Primitive, Shape, ancestors, literal
from ranvier.core.ops.elementwise import SIGMOID, TANH
from ranvier.core.ops.movement import expand, flip, reshape
from ranvier.core.trace import Trace

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor

    # From the members of the products, of all input groups and of all state groups, to the members of the new states.
    CellFunction = Callable[[list[Tensor], list[Tensor], list[Tensor]], Sequence[Tensor]]

Item = TypeVar("Item")


def grouped(items: Iterable[Item], counts: Iterable[int]) -> list[list[Item]]:
    remaining = iter(items)
    return [list(itertools.islice(remaining, count)) for count in counts]


@dataclass(frozen=True, eq=False)
class Cell:
    """A cell as a graph over single numbers, with the number of members in each group that it reads."""

    graph: Graph
    products: int
    inputs: tuple[int, ...]
    states: tuple[int, ...]

    @cached_property
    def activations(self) -> list[Node]:
        return [node for node in self.graph.nodes if node.primitive in (SIGMOID, TANH)]

    @cached_property
    def whole(self) -> Graph:
        """The graph with the activations as further outputs."""
        return replace(self.graph, outputs=(*self.graph.outputs, *self.activations))

    @cached_property
    def is_read(self) -> list[bool]:
        """For each group of inputs, whether any of its members matters."""
        needed = set(ancestors(self.graph.outputs))
        _, *groups = grouped(self.graph.inputs, [self.products, *self.inputs])
        return [not needed.isdisjoint(group) for group in groups]

    def __call__(self, members: Sequence[Tensor]) -> list[Tensor]:
        values = dict(zip(self.graph.inputs, members, strict=True))
        for node in self.graph.nodes:
            values[node] = apply(node.primitive, *(values[source] for source in node.inputs), **node.attrs)
        return [values[node] for node in self.whole.outputs]

    @cached_property
    def derivative(self) -> Cell:
        """The cell of the reverse recurrence.

        Its inputs are this cell's products, inputs, old states and activations, then the gradients that reach its
        results from outside. Its states are the gradients of this cell's products, inputs and old states.
        """
        groups, singles = (self.products, *self.inputs, *self.states), (1,) * len(self.activations)
        counts = [sum(groups), len(singles), self.products, sum(self.states), len(singles)]

        def step(returned: list[Tensor], inputs: list[Tensor], states: list[Tensor]) -> list[Tensor]:
            members, _, of_products, of_states, of_activations = grouped(inputs, counts)
            arriving = [carried + outside for carried, outside in zip(states[-len(of_states) :], of_states)]
            arriving[: len(returned)] = [total + part for total, part in zip(arriving, returned)]
            leaves = [member.detach().requires_grad_() for member in members]
            results = self(leaves)
            pairs = [(new, g) for new, g in zip(results, arriving + of_activations) if new.requires_grad]
            found = autograd.grad([new for new, _ in pairs], leaves, [g for _, g in pairs], allow_unused=True)
            gradients = [leaf.new_zeros(()) if g is None else g for leaf, g in zip(leaves, found)]
            gradients[: self.products] = [g + outside for g, outside in zip(gradients, of_products)]
            return gradients + results[len(of_states) :]

        inputs = (*groups, *singles, self.products, *self.states, *singles)
        cell = _record_cell(step, self.states[0], inputs, groups, self.graph.inputs[0].dtype)
        gradients, recomputed = grouped(cell.graph.outputs, counts[:2])
        kept = dict(zip(recomputed, cell.graph.inputs[cell.products + sum(groups) :]))
        graph = replace(cell.graph, outputs=tuple(gradients))
        return replace(cell, graph=graph.rewrite(lambda node, _: kept.get(node)))


def _record_cell(
    function: CellFunction, products: int, inputs: tuple[int, ...], states: tuple[int, ...], dtype: DType
) -> Cell:
    counts = [products, sum(inputs), sum(states)]
    placeholders = [Node(INPUT, shape=(), dtype=dtype) for _ in range(sum(counts))]
    trace = Trace()
    with tracing(trace), enable_grad():
        results = [cells.lend(new) for new in function(*grouped(map(cells.wrap, placeholders), counts))]
    if trace.captures or any(n.shape or not _fits_a_cell(n) for n in ancestors(results) if n.primitive is not INPUT):
        raise TraceError("A recurrent cell may only do elementwise arithmetic on its own arguments.")
    graph = Graph((*placeholders, *trace.constants), tuple(results))
    fixed = {node: literal(value, node.dtype) for node, value in trace.constants.items()}
    graph = graph.rewrite(lambda node, sources: _scalar_node(node, [fixed.get(source, source) for source in sources]))
    return Cell(Graph(tuple(placeholders), tuple(fixed.get(n, n) for n in graph.outputs)), products, inputs, states)


def _fits_a_cell(node: Node) -> bool:
    return node.primitive.elementwise or node.primitive.name in ("literal", "expand", "reshape")


def _scalar_node(node: Node, sources: list[Node]) -> Node:
    """`node` on new sources. Reshaping a single number changes nothing, and would not once it stands for a matrix."""
    is_arithmetic = node.primitive.elementwise or node.primitive is LITERAL
    return Node(node.primitive, *sources, **node.attrs) if is_arithmetic else sources[0]


_cached_cell = cache(_record_cell)


def result_shapes(operands: Sequence[Any], cell: Cell) -> list[Shape]:
    steps, batch, _, width = operands[1].shape
    states = [(steps + 1, batch, count, width) for count in cell.states]
    return [(steps, batch, cell.products, width), *states, *[(steps, batch, 1, width)] * len(cell.activations)]


def _run(weight: Array, *operands: Array, cell: Cell) -> tuple[Array, ...]:
    inputs, initial = grouped(operands, [len(cell.inputs), len(cell.states)])
    results = [np.empty(shape, weight.dtype) for shape in result_shapes([weight, *operands], cell)]
    [products], states, activations = grouped(results, [1, len(cell.states), len(cell.activations)])
    for history, start in zip(states, initial):
        history[0] = start
    batch = products.shape[1]
    for step in range(len(products)):
        products[step] = (states[0][step].reshape(batch, len(weight)) @ weight).reshape(products.shape[1:])
        members = [group[step, :, k] for group in (products, *inputs, *states) for k in range(group.shape[2])]
        places = [group[step + 1, :, k] for group in states for k in range(group.shape[2])]
        places += [activation[step, :, 0] for activation in activations]
        for place, value in zip(places, cell.whole.evaluate(members)):
            place[...] = value
    return tuple(results)


# Its results are the products at each step, each state group before each step and after the last, and each activation.
RECURRENCE = Primitive("recurrence", lambda weight, *operands, cell: ((), weight.dtype), _run)


def _recur(cell: Cell, weight: Tensor, inputs: Sequence[Tensor], initial: Sequence[Tensor]) -> list[Tensor]:
    operands = [cells.current(tensor) for tensor in (weight, *inputs, *initial)]
    together = compute(RECURRENCE, [tensor._value for tensor in operands], {"cell": cell})
    results = [
        cells.wrap(compute(ITEM, [together], {"index": index, "shape": shape, "dtype": weight.dtype}))
        for index, shape in enumerate(result_shapes(operands, cell))
    ]
    if context.grad_enabled and any(tensor.requires_grad for tensor in operands):
        autograd.Record("recurrence", lambda *request: _pull_back(cell, *request), operands, results)
    return results


def _pull_back(
    cell: Cell, record: autograd.Record, gradients: list[Tensor | None], wanted: list[bool]
) -> list[Tensor | None]:
    counts = [1, len(cell.states), len(cell.activations)]
    [weight], inputs, _, results = grouped(record.saved(), [1, len(cell.inputs), len(cell.states), sum(counts)])
    [products], states, activations = grouped(results, counts)
    zero = weight.new_zeros(())
    arriving = (expand(zero, x.shape) if g is None else g for g, x in zip(gradients, results))
    [of_products], of_states, of_activations = grouped(arriving, counts)
    sequences = [products, *inputs, *(x[:-1] for x in states), *activations]
    sequences += [of_products, *(g[1:] for g in of_states), *of_activations]
    # What the derivative does not read need not be kept from the forward run.
    flipped = [
        flip(x, 0) if is_read else expand(zero, x.shape) for x, is_read in zip(sequences, cell.derivative.is_read)
    ]
    start = [expand(zero, x.shape[1:]) for x in (products, *inputs, *states)]
    backwards = _recur(cell.derivative, weight.T, flipped, start)[1 : 1 + len(start)]
    d_products, *d_inputs = [flip(x[1:], 0) for x in backwards[: 1 + len(inputs)]]
    d_initial = [d[-1] + g[0] for d, g in zip(backwards[1 + len(inputs) :], of_states)]
    d_initial[0] += reshape(d_products[0].flatten(1) @ weight.T, d_initial[0].shape)
    fed_back = reshape(states[0][:-1], -1, len(weight))
    d_weight = fed_back.T @ reshape(d_products, len(fed_back), weight.shape[1]) if wanted[0] else None
    return [d if wants else None for d, wants in zip([d_weight, *d_inputs, *d_initial], wanted)]


def recur(function: CellFunction, weight: Tensor, inputs: Sequence[Tensor], initial: Sequence[Tensor]) -> list[Tensor]:
    """Run an elementwise cell over time, and return each state after every step.

    `initial` states are (batch, width), and the first is multiplied by `weight`, (width, products * width), at each
    step. `inputs` broadcast to (steps, batch, members, width), with the first giving the number of steps.
    `function(products, inputs, states)` gets lists of members and returns the new states, each of which comes back as
    (steps, batch, width). It is recorded once, so it must be a plain function of its arguments.
    """
    steps, (batch, width) = len(inputs[0]), initial[0].shape
    if not steps or weight.shape[0] != width or weight.shape[1] % width:
        raise ShapeError(f"Cannot recur over {steps} steps with states {(batch, width)} and weight {weight.shape}.")
    sequences = [expand(x.to(weight.dtype), steps, batch, x.shape[2], width) for x in inputs]
    start = [expand(x.to(weight.dtype), batch, width)[:, None] for x in initial]
    members = tuple(x.shape[2] for x in inputs)
    cell = _cached_cell(function, weight.shape[1] // width, members, (1,) * len(initial), weight.dtype)
    return [history[1:, :, 0] for history in _recur(cell, weight, sequences, start)[1 : 1 + len(start)]]
