"""Multiply a small table before looking its rows up, instead of multiplying every row that was looked up.

`table[rows] @ w` is `(table @ w)[rows]`, and both gradients can likewise add up repeated rows before they multiply.
"""

from __future__ import annotations

from ranvier.core.graph import Graph, Node, literal
from ranvier.core.ops.elementwise import ADD
from ranvier.core.ops.indexing import PUT, TAKE
from ranvier.core.ops.matmul import MATMUL
from ranvier.core.ops.movement import EXPAND, PERMUTE, RESHAPE

_FEWEST_REPEATS = 4  # Of the average row.


def _keeps_rows(node: Node) -> bool:
    """Whether a node only rearranges the rows of its input, leaving each whole."""
    if node.primitive is PERMUTE:
        return node.attrs["order"][-1] == node.ndim - 1
    return node.primitive is RESHAPE and node.ndim > 1 and node.shape[-1:] == node.inputs[0].shape[-1:]


def _repeats(table: Node, rows: Node) -> bool:
    return table.ndim == 2 and rows.size >= _FEWEST_REPEATS * table.shape[0]


def _as_lookup(node: Node) -> tuple[Node, Node] | None:
    """The table and the row numbers, if `node` is rows of a table that mostly repeat."""
    if node.primitive is TAKE:
        table, rows = node.inputs
        return (table, rows) if _repeats(table, rows) else None
    if not _keeps_rows(node) or (found := _as_lookup(node.inputs[0])) is None:
        return None
    attrs = {name: value[:-1] for name, value in node.attrs.items()}
    return found[0], Node(node.primitive, found[1], **attrs)


def _totals(count: int, rows: Node, values: Node) -> Node:
    zeros = Node(EXPAND, literal(0, values.dtype), shape=(count, values.shape[-1]))
    return Node(PUT, zeros, rows, values, accumulate=True)


def _product(a: Node, b: Node) -> Node | None:
    if found := _as_lookup(a):
        return Node(TAKE, Node(MATMUL, found[0], b), found[1])
    if a.primitive is PERMUTE and (found := _as_lookup(a.inputs[0])):
        table, rows = found
        return Node(MATMUL, Node(PERMUTE, table, order=(1, 0)), _totals(table.shape[0], rows, b))
    return None


def _added_rows(table: Node, rows: Node, values: Node) -> Node | None:
    while _keeps_rows(values):
        if values.primitive is PERMUTE:
            order = values.attrs["order"]
            rows = Node(PERMUTE, rows, order=tuple(map(order.index, range(rows.ndim))))
        else:
            rows = Node(RESHAPE, rows, shape=values.inputs[0].shape[:-1])
        values = values.inputs[0]
    if values.primitive is not MATMUL or values.ndim != 2:
        return None
    return Node(ADD, table, Node(MATMUL, _totals(table.shape[0], rows, values.inputs[0]), values.inputs[1]))


def multiply_tables_first(graph: Graph) -> Graph:
    def rule(node: Node, inputs: tuple[Node, ...]) -> Node | None:
        if node.primitive is MATMUL and node.ndim == 2:
            return _product(*inputs)
        if node.primitive is PUT and node.attrs["accumulate"] and _repeats(*inputs[:2]):
            return _added_rows(*inputs)
        return None

    return graph.rewrite(rule) if any(node.primitive in (TAKE, PUT) for node in graph.nodes) else graph
