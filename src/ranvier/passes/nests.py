"""Flatten a kernel into what a code generator needs: loop sizes, strides and a list of instructions.

A routine is plain data and names no buffer, so equal kernels are equal routines, and compile once.
"""

from __future__ import annotations

import math
from collections.abc import Container
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

from ranvier.passes.kernels import TOTALS, Expr, Kernel, Sweep
from ranvier.passes.views import Buffer, Run, View, common_pieces


class Access(NamedTuple):
    """An offset that moves with the loops: into the routine's buffer number `slot`, or by itself if that is None."""

    slot: int | None
    dtype: str
    offset: int
    strides: tuple[int, ...]
    sweep: tuple[int, ...]  # The strides of the enclosing sweep's loops.


class Instruction(NamedTuple):
    """An `Expr`, with earlier instructions as its arguments and an access as its view."""

    op: str
    dtype: str
    args: tuple[int, ...]
    access: int | None
    detail: Any


class Nest(NamedTuple):
    sizes: tuple[int, ...]
    outer: int  # How many loops run over outputs. The rest are the depth.
    lane: int | None
    accesses: tuple[Access, ...]
    code: tuple[Instruction, ...]
    inside: int  # How many instructions run in the depth. The totals come next, then the epilogue.
    limits: tuple[tuple[int, int], ...]  # (access, size)

    @property
    def totals(self) -> list[int]:
        return [number for number, instruction in enumerate(self.code) if instruction.op in TOTALS]

    def footprint(self, access: int, without: Container[int] = ()) -> int:
        """About how many elements an access touches, when the loops in `without` stand still."""
        strides = self.accesses[access].strides
        moving = [(size, abs(strides[n])) for n, size in enumerate(self.sizes) if strides[n] and n not in without]
        return min(math.prod(size for size, _ in moving), 1 + sum((size - 1) * stride for size, stride in moving))

    @property
    def is_product(self) -> bool:
        return any(instruction.op == "product" for instruction in self.code)


class Routine(NamedTuple):
    nests: tuple[Nest, ...]
    sweep: tuple[int, ...]  # The sizes of a sweep's own loops, if this is one,
    independent: int  # and how many of them threads may divide.
    private: tuple[bool, ...]  # For each slot, whether each thread has a copy of its own.


_name = cache(attrgetter("name"))  # NumPy works a type's name out afresh each time.


def flatten(task: Kernel | Sweep) -> tuple[Routine, list[Buffer]]:
    """The routine, and the buffer for each of its slots."""
    slots: dict[Buffer, int] = {}
    sweep = task if isinstance(task, Sweep) else Sweep([task])
    kernels = sweep.kernels
    nests = tuple(_nest(kernel, sweep.fixed, slots) for kernel in kernels)
    private = tuple(buffer.is_private for buffer in slots)
    return Routine(nests, kernels[0].shape[: sweep.fixed], sweep.independent, private), list(slots)


def _nest(kernel: Kernel, fixed: int, slots: dict[Buffer, int]) -> Nest:
    stretch = tuple((Run(size, 0),) if size > 1 else () for size in kernel.depth)
    views: dict[View, int] = {}

    def access(view: View | None) -> int | None:
        if view is not None and stretch and len(view.axes) == len(kernel.shape):
            view = view._replace(axes=view.axes + stretch)
        return None if view is None else views.setdefault(view, len(views))

    code: dict[tuple[bool, Instruction], int] = {}
    numbers: dict[tuple[bool, Expr], int] = {}
    for is_inside, exprs in ((True, kernel.inside), (False, kernel.outside)):
        for expr in sorted(exprs, key=_phase):
            args = tuple(numbers[is_inside or expr.op in TOTALS, arg] for arg in expr.args)
            instruction = Instruction(expr.op, _name(expr.dtype), args, access(expr.view), expr.detail)
            numbers[is_inside, expr] = code.setdefault((is_inside, instruction), len(code))
    limits = tuple((access(limit.view) or 0, limit.size) for limit in kernel.limits)

    # Many views differ only in their offset.
    patterns = {view.axes: view for view in sorted(views, key=lambda view: view.buffer in kernel.writes)}
    loops = _loops(kernel, list(patterns.values()), fixed)
    steps = {
        axes: (tuple(loop.strides[number] for loop in loops), view.strides[:fixed])
        for number, (axes, view) in enumerate(patterns.items())
    }
    accesses = tuple(
        Access(None, "int64", offset, *steps[axes])
        if buffer is None
        else Access(slots.setdefault(buffer, len(slots)), _name(buffer.dtype), offset, *steps[axes])
        for buffer, offset, axes in views
    )
    return Nest(
        tuple(loop.size for loop in loops),
        sum(not loop.is_depth for loop in loops),
        next((number for number, loop in enumerate(loops) if loop.is_lane), None),
        accesses,
        tuple(instruction for _, instruction in code),
        sum(is_inside for is_inside, _ in code),
        limits,
    )


def _phase(expr: Expr) -> int:
    """Totals come first, and stores after every load, since a kernel may update what it reads."""
    return 0 if expr.op in TOTALS else 2 if expr.op == "store" else 1


class _Loop(NamedTuple):
    size: int
    strides: tuple[int, ...]  # For each view.
    is_depth: bool
    is_lane: bool


def _loops(kernel: Kernel, views: list[View], fixed: int) -> list[_Loop]:
    """As few loops as give every view plain strides, with those over outputs in the order of memory."""
    pieces = common_pieces(kernel.shape + kernel.depth, views)
    parts = [
        (axis, size, place == len(sizes) - 1) for axis, sizes in enumerate(pieces) for place, size in enumerate(sizes)
    ]
    strides = zip(*(view.reshape([size for _, size, _ in parts]).strides for view in views))
    loops = [
        _Loop(size, steps, axis >= len(kernel.shape), is_last and axis == kernel.lane)
        for (axis, size, is_last), steps in zip(parts, strides)
        if axis >= fixed
    ]
    stored = kernel.writes if kernel.is_elementwise or kernel.is_product else kernel.reads | kernel.writes
    model = max(range(len(views)), key=lambda n: (views[n].buffer in stored, views[n].footprint))
    loops.sort(key=lambda loop: (1, 0) if loop.is_depth else (0, -(abs(loop.strides[model]) or math.inf)))
    joined: list[_Loop] = []
    for loop in loops:
        last = joined[-1] if joined else None
        continues = last and last.strides == tuple(stride * loop.size for stride in loop.strides)
        if last and continues and last.is_depth == loop.is_depth and not last.is_lane:
            joined[-1] = loop._replace(size=last.size * loop.size)
        else:
            joined.append(loop)
    return joined
