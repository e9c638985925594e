"""What a recorded function did to things that outlive it: tensors, gradients, flags and its own arguments."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ranvier.core import cell
from ranvier.core.context import no_grad
from ranvier.core.errors import TraceError
from ranvier.core.graph import INPUT, Array, Node
from ranvier.core.tensor import Tensor
from ranvier.core.trace import Capture, Trace
from ranvier.runtime.arguments import Arguments
from ranvier.runtime.places import Place
from ranvier.runtime.recording import Recording


def _is_changed(capture: Capture) -> bool:
    value = capture.stand_in._value
    if (value.shape, value.dtype) != (capture.node.shape, capture.node.dtype):
        raise TraceError("The compiled function changes the shape or type of a tensor through .data. Do that outside.")
    return value is not capture.node


def _is_toggled(stand_in: Tensor, real: Tensor) -> bool:
    return stand_in._origin is None and stand_in._requires_grad != real._requires_grad


def _new_gradient(owner: Tensor, gradient: Tensor) -> Node:
    if owner._origin is not None:
        raise TraceError(
            "backward() inside the compiled function reaches a tensor that was computed outside it.\n"
            "Compute that tensor inside the function too, or detach() it."
        )
    return cell.lend(gradient)


class Gradients:
    """Gradients are found through their owners on every call, since the tensors that hold them come and go."""

    def __init__(self, trace: Trace) -> None:
        self.absent: list[Tensor] = []  # Owners that the function saw to have no gradient.
        self.looked_at: dict[Tensor, Capture] = {}
        self.added_to: dict[Tensor, Capture] = {}
        self.given: dict[Tensor, Node] = {}
        self.cleared: list[Tensor] = []
        for owner, stand_in in trace.reached():
            if id(stand_in) in trace.unread_grads:
                continue
            old = trace.read_grads.get(id(stand_in))
            if old is not None:
                (self.added_to if _is_changed(old) else self.looked_at)[owner] = old
            elif id(stand_in) in trace.read_grads:
                self.absent.append(owner)
            if stand_in._grad is None:
                self.cleared.append(owner)
            elif old is None or stand_in._grad is not old.stand_in:
                self.given[owner] = _new_gradient(owner, stand_in._grad)
        self.read = self.looked_at | self.added_to
        self.are_read = bool(self.absent or self.read)
        self._named_otherwise = set(trace.captures)
        if not self._named_otherwise.isdisjoint(self.cells_added_to()):
            raise TraceError("The compiled function changes a gradient that it also knows by another name. Use .grad.")

    def cells_added_to(self) -> set[int]:
        return {id(cell.root(owner._grad)) for owner in self.added_to if owner._grad is not None}

    def hold(self) -> bool:
        """Whether the same gradients exist as when the function was recorded."""
        if any(owner._grad is not None for owner in self.absent) or any(owner._grad is None for owner in self.read):
            return False
        return self._named_otherwise.isdisjoint(self.cells_added_to())

    def old(self, owner: Tensor) -> Tensor:
        gradient = owner._grad
        assert gradient is not None
        return gradient if gradient._base is None else cell.snapshot(gradient)  # State is never a view.

    def spare(self, owner: Tensor) -> Tensor:
        """Where a new gradient goes: the last one's tensor, unless somebody has asked for it or the call reads it."""
        if owner._spare_grad is None or (owner in self.read and owner._spare_grad is owner._grad):
            owner._spare_grad = cell.wrap(np.zeros(owner.shape, owner.dtype))
        return owner._spare_grad

    def finish(self, totals: Sequence[Tensor]) -> None:
        """`totals` are the tensors that `old` gave for `added_to`."""
        for owner, total in zip(self.added_to, totals):
            if owner._grad is not None and owner._grad is not total:
                owner._grad.detach().copy_(total)
        for owner in self.given:
            owner._grad = owner._spare_grad
        for owner in self.cleared:
            owner._grad = None


class ArgumentEffects:
    """An argument is another object on each call, so what was done to it comes back among the program's outputs."""

    def __init__(self, placeholders: list[Capture], given: list[Tensor | Array]) -> None:
        tensors = {n: (placeholders[n].stand_in, real) for n, real in enumerate(given) if isinstance(real, Tensor)}
        self._written = {n: capture.stand_in._value for n, capture in enumerate(placeholders) if _is_changed(capture)}
        self._graded = {n: _new_gradient(real, x._grad) for n, (x, real) in tensors.items() if x._grad is not None}
        self._toggled = [n for n, pair in tensors.items() if _is_toggled(*pair)]
        self.outputs = [*self._written.values(), *self._graded.values()]
        self.exist = bool(self.outputs or self._toggled)

    def finish(self, arguments: Arguments, outputs: Sequence[Array]) -> None:
        with no_grad():
            for n, value in zip(self._written, outputs):
                arguments.arrays[n][...] = value
        for n, value in zip(self._graded, outputs[len(self._written) :]):
            arguments.arrays[n].grad = cell.wrap(value)
        for n in self._toggled:
            arguments.arrays[n]._requires_grad ^= True


class Effects:
    """State comes as tensors that are only read, then from `first_written` on those that get `new_values`."""

    def __init__(self, recording: Recording, arguments: Arguments) -> None:
        trace = recording.trace
        self.gradients = gradients = Gradients(trace)
        self.arguments = ArgumentEffects(recording.arguments, arguments.arrays)
        toggled = [(real, stand_in) for real, stand_in in trace.reached() if _is_toggled(stand_in, real)]
        self._flags = recording.flags + [(Place(real, "_requires_grad", ""), x._requires_grad) for real, x in toggled]
        self._replaced = [real for real, stand_in in trace.reached() if stand_in._replaced]

        captures = list(trace.captures.values())
        read, written = ([c for c in captures if _is_changed(c) == changed] for changed in (False, True))
        self._read, self._written = [c.real for c in read], [c.real for c in written]
        changed = [*written, *gradients.added_to.values()]
        self.first_written = len(read) + len(gradients.looked_at)
        self.nodes = [capture.node for capture in (*read, *gradients.looked_at.values(), *changed)]
        self.nodes += [Node(INPUT, shape=node.shape, dtype=node.dtype) for node in gradients.given.values()]
        self.new_values = [*(capture.stand_in._value for capture in changed), *gradients.given.values()]

        # An argument that is one of these has two names, and what is done under one must show under the other.
        matter = (c for c in captures if self.arguments.exist or c.real._requires_grad or _is_changed(c))
        self.entangled = {id(capture.real) for capture in matter}
        # Whether `before` and `after` do nothing new once a call has been made and nobody has touched the state.
        self.can_settle = not (self._flags or self._replaced or gradients.read or self.arguments.exist)

    def before(self) -> list[Tensor]:
        """Get ready for a call, and give its `tensors`."""
        for tensor in self._replaced:
            cell.release_views(cell.current(tensor))
        return self.tensors()

    def tensors(self) -> list[Tensor]:
        gradients = self.gradients
        looked_at, added_to = map(gradients.old, gradients.looked_at), map(gradients.old, gradients.added_to)
        return [*self._read, *looked_at, *self._written, *added_to, *map(gradients.spare, gradients.given)]

    def after(self, arguments: Arguments, state: list[Tensor], outputs: Sequence[Array]) -> None:
        """`state` is what `before` gave for this call."""
        self.gradients.finish(state[self.first_written + len(self._written) :])
        for place, flag in self._flags:
            place.set(flag)
        if self.arguments.exist:
            self.arguments.finish(arguments, outputs)
