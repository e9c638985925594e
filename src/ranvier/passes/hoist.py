"""Move to the front the work that depends on weights alone, so that later calls can skip it.

This is how prediction folds batch norm and packs or transforms its filters only once.
"""

from __future__ import annotations

from ranvier.passes.kernels import HostCall, Task
from ranvier.passes.views import Buffer


def hoist(tasks: list[Task], steady: set[Buffer], status: Buffer | None) -> tuple[list[Task], list[Task]]:
    """The tasks that fill scratch from `steady` buffers and from each other's results, and the others."""
    early: list[Task] = [task for task in tasks if steady and not isinstance(task, HostCall)]
    early = [task for task in early if all(b.argument is None and b is not status for b in task.writes)]
    while True:
        chosen = set(early)
        late = [task for task in tasks if task not in chosen]
        changing = set().union(*(task.writes for task in late))
        known = steady.union(*(task.writes for task in early)) - changing
        kept = [task for task in early if task.reads | task.writes | task.after <= known]
        if len(kept) == len(early):
            return early, late
        early = kept
