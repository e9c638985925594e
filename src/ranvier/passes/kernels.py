"""Kernels: what to store where, as expressions over views."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ranvier.core.dtypes import DType, float32
from ranvier.core.graph import Node, Shape
from ranvier.passes.views import Buffer, View

# These combine their argument over the kernel's depth. A product is a sum of `load * load`, for the tiled generator.
TOTALS = frozenset({"sum", "max", "product"})


class Expr:
    """The value of one element: an elementwise primitive by its name, a total, or one of these leaves.

    `load` reads `view`; `position` is the offset of `view`; `literal` is the bytes in `detail`; `gather` reads `view`
    moved by its argument, a row number, with `detail` holding the number of rows and their stride.
    """

    __slots__ = ("args", "detail", "dtype", "op", "view")

    def __init__(self, op: str, dtype: DType, *args: Expr, view: View | None = None, detail: Any = None) -> None:
        self.op, self.dtype, self.args, self.view, self.detail = op, dtype, args, view, detail

    def equals(self, number: float) -> bool:
        return self.op == "literal" and np.frombuffer(self.detail, self.dtype)[0] == number


def load(view: View) -> Expr:
    assert view.buffer is not None
    return Expr("load", view.buffer.dtype, view=view)


def number(value: float, dtype: DType) -> Expr:
    return Expr("literal", dtype, detail=np.asarray(value, dtype).tobytes())


def operation(node: Node, *args: Expr) -> Expr:
    """An elementwise node or a literal as an expression, leaving out arithmetic that changes nothing."""
    name = node.primitive.name
    if name == "clone" or (name in ("add", "sub") and args[1].equals(0)):
        return args[0]
    if name in ("mul", "div") and args[1].equals(1):
        return args[0]
    if (name == "add" and args[0].equals(0)) or (name == "mul" and args[0].equals(1)):
        return args[1]
    return Expr(name, node.dtype, *args, detail=node.attrs.get("bits"))


def walk(roots: Iterable[Expr], into_totals: bool = True) -> list[Expr]:
    """Each distinct expression under `roots`, after its arguments."""
    found: dict[Expr, None] = {}

    def visit(expr: Expr) -> None:
        if expr not in found:
            if into_totals or expr.op not in TOTALS:
                for arg in expr.args:
                    visit(arg)
            found[expr] = None

    for root in roots:
        visit(root)
    return list(found)


def views_of(*roots: Expr) -> list[View]:
    return [expr.view for expr in walk(roots) if expr.view is not None]


def rebuild(roots: list[Expr], replace: Callable[[Expr, tuple[Expr, ...]], Expr | None]) -> list[Expr]:
    """`roots` with each expression replaced by `replace(expression, its new arguments)`, unless that is None."""
    new: dict[Expr, Expr] = {}
    for expr in walk(roots):
        args = tuple(new[arg] for arg in expr.args)
        unchanged = expr if args == expr.args else Expr(expr.op, expr.dtype, *args, view=expr.view, detail=expr.detail)
        new[expr] = replace(expr, args) or unchanged
    return [new[root] for root in roots]


def moved(roots: list[Expr], move: Callable[[View], View]) -> list[Expr]:
    """`roots` rearranged, by rearranging every view in them."""
    return rebuild(roots, lambda e, args: e.view and Expr(e.op, e.dtype, *args, view=move(e.view), detail=e.detail))


def product(left: View, right: View) -> Expr:
    return Expr("product", float32, Expr("mul", float32, load(left), load(right)))


def store(view: View, value: Expr) -> Expr:
    return Expr("store", value.dtype, value, view=view)


class Limit(NamedTuple):
    """Terms are zero, and may be skipped, unless the offset of `view` is in `range(size)`."""

    view: View
    size: int


@dataclass(eq=False)
class Kernel:
    """For each element of `shape`: for each element of `depth`, do `inner` and add to the totals; then do `stores`.

    Views under a total, in `inner` and in `limits` have shape `shape + depth`; the others have `shape`.
    `inner` holds stores, or one `scatter` or `scatter_add`, whose arguments are a value and a row number.
    """

    shape: Shape
    stores: list[Expr]
    depth: Shape = ()
    inner: list[Expr] = field(default_factory=list)
    limits: list[Limit] = field(default_factory=list)
    lane: int | None = None  # The axis to vectorise, where the layouts were chosen for one.
    after: frozenset[Buffer] = frozenset()  # Buffers whose earlier writers must have finished, though none is read.

    @cached_property
    def outside(self) -> list[Expr]:
        return walk(self.stores, into_totals=False)

    @cached_property
    def inside(self) -> list[Expr]:
        return walk([*(expr.args[0] for expr in self.outside if expr.op in TOTALS), *self.inner])

    @cached_property
    def is_product(self) -> bool:
        return any(expr.op == "product" for expr in self.outside)

    @property
    def is_elementwise(self) -> bool:
        return not self.inside

    @cached_property
    def reads(self) -> set[Buffer]:
        return _buffers(expr.view for expr in (*self.outside, *self.inside) if expr.op in ("load", "gather"))

    @cached_property
    def writes(self) -> set[Buffer]:
        return _buffers(expr.view for expr in (*self.stores, *self.inner))


class Deferred(NamedTuple):
    """A kernel of hundreds of expressions, which are built only when they are wanted: kept, they take megabytes."""

    build: Callable[[], Kernel]
    reads: set[Buffer]
    writes: set[Buffer]


@dataclass(eq=False)
class Sweep:
    """Kernels that share their first `fixed` axes, and run in turn at each place along those.

    Threads divide the first `independent` of these axes among them. The others are walked in order.
    """

    parts: list[Kernel | Deferred]
    fixed: int = 0
    independent: int = 0
    after: frozenset[Buffer] = frozenset()

    @property
    def kernels(self) -> list[Kernel]:
        return [part if isinstance(part, Kernel) else part.build() for part in self.parts]

    @cached_property
    def reads(self) -> set[Buffer]:
        return set().union(*(part.reads for part in self.parts))

    @cached_property
    def writes(self) -> set[Buffer]:
        return set().union(*(part.writes for part in self.parts))


@dataclass(eq=False)
class HostCall:
    """A primitive that has no native form, such as sorting, left to NumPy."""

    node: Node
    inputs: list[View]
    output: View
    after: frozenset[Buffer] = frozenset()

    @property
    def reads(self) -> set[Buffer]:
        return _buffers(self.inputs)

    @property
    def writes(self) -> set[Buffer]:
        return _buffers([self.output])


Task = Kernel | Sweep | HostCall


def _buffers(views: Iterable[View | None]) -> set[Buffer]:
    return {view.buffer for view in views if view is not None and view.buffer is not None}
