"""Merge kernels that walk the same data, so that a value is used while it is still in a register.

This is how a bias and an activation, or a whole optimizer update, become the epilogue of a contraction.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from ranvier.passes.kernels import Expr, Kernel, Task, moved, rebuild, views_of
from ranvier.passes.views import Buffer, Unfit, View, common_pieces, run_crosswise

_LARGEST_KERNEL = 250  # Expressions.
_TINY = 64  # Elements, below which vectors do not matter.


@dataclass(eq=False)
class _Group:
    task: Task
    bit: int
    needs: set[_Group]
    ancestors: int  # The bits of all groups that must run first.


def fuse(tasks: list[Task], needed: set[Buffer]) -> list[Task]:
    """The same work in fewer tasks. Only arguments and the `needed` buffers are sure to be stored."""
    groups: list[_Group] = []
    writers: dict[Buffer, list[_Group]] = defaultdict(list)
    readers: dict[Buffer, list[_Group]] = defaultdict(list)
    for task in tasks:
        needs = {group for buffer in task.reads | task.after for group in writers[buffer]}
        needs |= {group for buffer in task.writes for group in readers[buffer]}
        siblings = {group for buffer in task.reads if buffer.size > 1 for group in readers[buffer][-3:]}
        indirect = _union(group.ancestors for group in needs)
        for group in sorted(needs | siblings, key=lambda group: (group not in needs, -group.bit)):
            if not group.bit & indirect and (merged := _merged(group.task, task)):
                group.task = merged
                break
        else:
            group = _Group(task, 1 << len(groups), set(), 0)
            groups.append(group)
        group.needs |= needs - {group}
        gained = (indirect | _union(need.bit for need in needs)) & ~(group.ancestors | group.bit)
        if gained:
            for other in groups:
                if other is group or other.ancestors & group.bit:
                    other.ancestors |= gained
        for buffer in task.reads:
            readers[buffer].append(group)
        for buffer in task.writes:
            writers[buffer].append(group)
    return _without_dead_stores(_in_order(groups), needed)


def _union(bits: Iterable[int]) -> int:
    result = 0
    for some in bits:
        result |= some
    return result


def _in_order(groups: list[_Group]) -> list[Task]:
    """Each group as early as it was written, with what it needs pulled in ahead of it."""
    done: dict[_Group, Task] = {}
    pending = groups[::-1]
    while pending:
        waiting = sorted((need for need in pending[-1].needs if need not in done), key=lambda need: -need.bit)
        if waiting:
            pending += waiting
        else:
            group = pending.pop()
            done[group] = group.task
    return list(done.values())


def _without_dead_stores(tasks: list[Task], needed: set[Buffer]) -> list[Task]:
    live, kept = set(needed), []
    for task in reversed(tasks):
        dead = {buffer for buffer in task.writes if buffer.argument is None and buffer not in live}
        if dead == task.writes:
            continue
        if dead and isinstance(task, Kernel):
            stores, inner = ([e for e in some if _view(e).buffer not in dead] for some in (task.stores, task.inner))
            task = replace(task, stores=stores, inner=inner)
        live |= task.reads
        kept.append(task)
    return kept[::-1]


def _view(expr: Expr) -> View:
    assert expr.view is not None
    return expr.view


def _accesses(exprs: list[Expr], *ops: str) -> list[View]:
    return [_view(expr) for expr in exprs if expr.op in ops]


def _merged(first: Task, second: Task) -> Kernel | None:
    if not isinstance(first, Kernel) or not isinstance(second, Kernel) or second.after & first.writes:
        return None
    if sum(len(kernel.outside) + len(kernel.inside) for kernel in (first, second)) > _LARGEST_KERNEL:
        return None
    try:
        if second.is_elementwise:
            merged = _with_epilogue(first, second)
        elif first.is_product or second.is_product or any(e.op != "store" for e in (*first.inner, *second.inner)):
            return None
        else:
            merged = _with_total(first, second)
        views = [expr.view for expr in (*merged.outside, *merged.inside) if expr.view is not None]
        common_pieces(merged.shape + merged.depth, views)
    except Unfit:
        return None
    return merged if _is_free_of_races(merged, first) else None


def _is_free_of_races(merged: Kernel, first: Kernel) -> bool:
    """Whether each element that the kernel writes is read, if at all, only just before and only as it was before."""
    if merged.reads & first.writes - first.reads:
        return False
    written = set(_accesses(merged.stores, "store"))
    if any(view.buffer in merged.writes for view in _accesses(merged.inside, "load", "gather")):
        return False
    clashes = [expr for expr in merged.outside if expr.op in ("load", "gather") and _view(expr).buffer in merged.writes]
    return all(expr.op == "load" and expr.view in written for expr in clashes)


def _with_epilogue(first: Kernel, second: Kernel) -> Kernel:
    move = _alignment(
        _accesses(second.outside, "load"), _accesses(first.stores, "store") + _accesses(first.outside, "load")
    )
    epilogue = moved(second.stores, move)
    _check_lanes(first, Kernel(first.shape, epilogue))
    stores = first.stores + _forwarded(epilogue, first.stores)
    return replace(first, stores=stores, after=first.after | second.after)


def _with_total(first: Kernel, second: Kernel) -> Kernel:
    """A total that also does the elementwise work before it, or another total of the same terms."""
    theirs = _accesses(second.inside, "load")
    if first.is_elementwise:
        inner = moved(first.stores, _alignment(_accesses(first.stores, "store"), theirs))
        if run_crosswise([*theirs, *views_of(*inner)]):
            raise Unfit
        stores = []
    else:
        full = math.prod(first.shape + first.depth)
        shared = {view for view in _accesses(first.inside, "load", "store") if view.footprint == full} & set(theirs)
        if (first.shape, first.depth) != (second.shape, second.depth) or not shared:
            raise Unfit
        inner, stores = first.inner, first.stores
    later = _forwarded(second.stores + second.inner, inner)
    stores, inner = stores + later[: len(second.stores)], inner + later[len(second.stores) :]
    return replace(second, stores=stores, inner=inner, after=first.after | second.after)


def _forwarded(roots: list[Expr], stores: list[Expr]) -> list[Expr]:
    """`roots`, using the values that `stores` write instead of loading them back."""
    values = {expr.view: expr.args[0] for expr in stores}
    return rebuild(roots, lambda expr, _: values.get(expr.view) if expr.op == "load" else None)


def _alignment(sources: list[View], targets: list[View]) -> Callable[[View], View]:
    """The rearrangement that turns one of `sources` into one of `targets`, where two visit the same memory once."""
    for target in targets:
        for source in sources:
            if source.buffer is not target.buffer or source.offset != target.offset:
                continue
            if not source.footprint == target.footprint == math.prod(source.shape) == math.prod(target.shape):
                continue
            if source == target:
                return lambda view: view
            move = _through_memory_order(source, target)
            if move(source) == target:
                return move
    raise Unfit


def _through_memory_order(source: View, target: View) -> Callable[[View], View]:
    def sorted_runs(view: View) -> tuple[list[int], list[int]]:
        runs = view.runs
        return [run.size for run in runs], sorted(range(len(runs)), key=lambda place: -runs[place].stride)

    (sizes, order), (new_sizes, new_order) = sorted_runs(source), sorted_runs(target)
    in_memory, back = [new_sizes[place] for place in new_order], [new_order.index(p) for p in range(len(new_order))]
    return lambda view: view.reshape(sizes).permute(order).reshape(in_memory).permute(back).reshape(target.shape)


def _check_lanes(first: Kernel, epilogue: Kernel) -> None:
    """Refuse a merge that would break the vectors of either kernel."""
    if math.prod(first.shape) <= _TINY and not first.is_product:
        return
    if first.lane is not None and first.lane >= len(first.shape):  # Its epilogue is scalar code.
        if math.prod(first.shape) * len(epilogue.outside) > 64 * _TINY:
            raise Unfit
        return
    if not first.stores:
        raise Unfit
    own = _view(first.stores[0])
    lane = own.inner if first.lane is None else first.lane
    if lane is None:
        return
    loads = _accesses(epilogue.outside, "load", "gather") if not first.is_elementwise else []
    for view in _accesses(epilogue.stores, "store") + loads:
        run = view.axes[lane][-1]
        if run.stride not in (0, 1) or (run.size < own.axes[lane][-1].size and run.size % 16):
            raise Unfit
