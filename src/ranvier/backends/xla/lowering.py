"""A graph on JAX's arrays. Most primitives run their own array implementation; the rest have a rule here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from ranvier.core.dtypes import DType, int64
from ranvier.core.graph import Graph, Node, Primitive, Shape
from ranvier.core.ops.convolution import CONVOLVE, CORRELATE, SPREAD, Geometry
from ranvier.core.ops.creation import COUNT
from ranvier.core.ops.elementwise import ERF, WHERE
from ranvier.core.ops.indexing import PUT
from ranvier.core.ops.movement import FOLD, OVERWRITE, UNFOLD, Region, as_slices
from ranvier.core.ops.ordering import SEARCH
from ranvier.core.ops.recurrence import RECURRENCE, Cell, grouped
from ranvier.core.ops.reduction import SUM

_MOST_SLICES = 16  # Longer windows are gathered, which is slower but keeps the program small.


def evaluate(graph: Graph, inputs: Sequence[Array]) -> list[Array]:
    """The value of each of the graph's roots."""
    values = dict(zip(graph.inputs, inputs, strict=True))
    for node in graph.nodes:
        value = _rule(node)(*[values[source] for source in node.inputs], **node.attrs)
        values[node] = value if isinstance(value, tuple) else jnp.asarray(value, node.dtype)
    return [values[node] for node in graph.roots]


def _rule(node: Node) -> Callable[..., Any]:
    compute = _RULES.get(node.primitive, node.primitive.compute)
    home = getattr(compute, "__module__", "numpy")
    # NumPy's own functions are in JAX under the same names.
    if home.startswith("numpy.linalg"):
        return partial(_matrix_by_matrix, getattr(jnp.linalg, compute.__name__))
    return getattr(jnp, compute.__name__) if home.startswith("numpy") else compute


def _matrix_by_matrix(function: Callable[..., Array], *stacks: Array) -> Array:
    """On a CPU, batches of LAPACK calls that run side by side can take all of XLA's threads and wait for ever."""
    if stacks[0].ndim == 2 or jax.default_backend() != "cpu":
        return function(*stacks)
    return lax.map(lambda matrices: _matrix_by_matrix(function, *matrices), stacks)


def _transposed(linear: Callable[[Array], Array], shape: Shape, result: Array) -> Array:
    return jax.linear_transpose(linear, jax.ShapeDtypeStruct(shape, result.dtype))(result)[0]


def _convolve(x: Array, w: Array, geometry: Geometry) -> Array:
    stride, padding, dilation, groups = geometry
    sides = [(pad, pad) for pad in padding]
    return lax.conv_general_dilated(x, w, stride, sides, rhs_dilation=dilation, feature_group_count=groups)


def _spread(y: Array, w: Array, geometry: Geometry, size: Shape) -> Array:
    return _transposed(lambda x: _convolve(x, w, geometry), (len(y), w.shape[1] * geometry.groups, *size), y)


def _correlate(x: Array, y: Array, geometry: Geometry, kernel: Shape) -> Array:
    return _transposed(lambda w: _convolve(x, w, geometry), (y.shape[1], x.shape[1] // geometry.groups, *kernel), y)


def _unfold(x: Array, dim: int, size: int, step: int) -> Array:
    count = (x.shape[dim] - size) // step + 1
    if size == step:
        windows = lax.slice_in_dim(x, 0, count * size, axis=dim).reshape(
            *x.shape[:dim], count, size, *x.shape[dim + 1 :]
        )
    elif size <= _MOST_SLICES:
        taps = [lax.slice_in_dim(x, tap, tap + (count - 1) * step + 1, step, dim) for tap in range(size)]
        windows = jnp.stack(taps, dim + 1)
    else:
        windows = x.take(jnp.arange(count)[:, None] * step + jnp.arange(size), dim, mode="clip")
    return jnp.moveaxis(windows, dim + 1, -1)


def _fold(windows: Array, dim: int, length: int, step: int) -> Array:
    shape = (*windows.shape[:dim], length, *windows.shape[dim + 1 : -1])
    return _transposed(partial(_unfold, dim=dim, size=windows.shape[-1], step=step), shape, windows)


def _put(base: Array, rows: Array, values: Array, accumulate: bool) -> Array:
    places = base.at[rows.clip(0, len(base) - 1)]
    return places.add(values) if accumulate else places.set(values)


def _overwrite(base: Array, values: Array, region: Region) -> Array:
    return base.at[as_slices(region)].set(values)


def _search(sequence: Array, values: Array, right: bool) -> Array:
    search = partial(jnp.searchsorted, side="right" if right else "left")
    for _ in sequence.shape[:-1]:
        search = jax.vmap(search)
    return search(sequence, values).astype(int64)


def _recur(weight: Array, *operands: Array, cell: Cell) -> tuple[Array, ...]:
    inputs, initial = grouped(operands, [len(cell.inputs), len(cell.states)])
    batch, _, width = initial[0].shape

    def step(states: list[Array], given: list[Array]) -> tuple[list[Array], Any]:
        products = (states[0].reshape(batch, len(weight)) @ weight).reshape(batch, cell.products, width)
        members = [group[:, k] for group in (products, *given, *states) for k in range(group.shape[1])]
        results = [jnp.broadcast_to(value, (batch, width)) for value in evaluate(cell.whole, members)]
        states = [jnp.stack(group, 1) for group in grouped(results, cell.states)]
        return states, (products, states, [value[:, None] for value in results[sum(cell.states) :]])

    _, (products, histories, activations) = lax.scan(step, initial, inputs)
    states = (jnp.concatenate([start[None], later]) for start, later in zip(initial, histories))
    return products, *states, *activations


def _count(size: int, dtype: DType) -> Array:
    return lax.iota(dtype, size)  # NumPy's would become a constant as large as the tensor.


_RULES: dict[Primitive, Callable[..., Any]] = {
    CONVOLVE: _convolve,
    SPREAD: _spread,
    CORRELATE: _correlate,
    UNFOLD: _unfold,
    FOLD: _fold,
    PUT: _put,
    OVERWRITE: _overwrite,
    SEARCH: _search,
    RECURRENCE: _recur,
    COUNT: _count,
    ERF: lax.erf,
    # The reference works round NumPy in these two: it masks bits, and adds long sums in float64.
    WHERE: jnp.where,
    SUM: lambda x, dims: x.sum(dims, x.dtype, keepdims=True),
}
