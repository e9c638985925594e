"""Running an optimizer's update as one native call, in a loop that is not compiled."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

from ranvier.core.errors import TraceError
from ranvier.core.executor import is_heavy

if TYPE_CHECKING:
    from ranvier.optim.optimizer import Optimizer

# An update that has to be recorded this often, as when other weights get gradients at each step, is better off plain.
MOST_RECORDINGS = 16


class _Update:
    """The compiled update of a twin that shares an optimizer's groups and state, so that the optimizer can die."""

    def __init__(self, optimizer: Optimizer) -> None:
        from ranvier.runtime import Compiled  # Loads LLVM.

        self.twin = object.__new__(type(optimizer))
        self.compiled, self.is_refused = Compiled(self.twin._update_all, device="cpu"), False

    def run(self, optimizer: Optimizer) -> bool:
        if self.is_refused or self.compiled.recordings >= MOST_RECORDINGS:
            return False
        self.twin.param_groups, self.twin.state = optimizer.param_groups, optimizer.state
        try:
            self.compiled()
        except TraceError:  # A group or a hook holds something that cannot be guarded. Nothing has been updated.
            self.is_refused = True
        return not self.is_refused


# Kept here and not on the optimizer, so that no pickle or copy has them.
_updates: weakref.WeakKeyDictionary[Optimizer, _Update] = weakref.WeakKeyDictionary()


def update_natively(optimizer: Optimizer) -> bool:
    """Make one update in native code if that pays, and say whether it did. A rule of the user's own is never traced."""
    is_ours = type(optimizer).__module__.startswith(f"{__package__}.") and "update" not in vars(optimizer)
    if not is_ours or not is_heavy(optimizer._parameters()):
        return False
    update = _updates.get(optimizer) or _updates.setdefault(optimizer, _Update(optimizer))
    return update.run(optimizer)
