"""What a recorded function did to things that outlive it: tensors, gradients, flags and its own arguments."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ranvier.core import cell
from ranvier.core.context import no_grad
from ranvier.core.errors import TraceError
from ranvier.core.graph import INPUT, Array, Node
from ranvier.core.tensor import Tensor
from ranvier.core.trace import Capture
from ranvier.runtime.arguments import Arguments
from ranvier.runtime.places import Place
from ranvier.runtime.recording import Recording


def _is_changed(capture: Capture) -> bool:
    value = capture.stand_in._value
    if (value.shape, value.dtype) != (capture.node.shape, capture.node.dtype):
        raise TraceError("The compiled function changes the shape or type of a tensor through .data. Do that outside.")
    return value is not capture.node


def _refuse_if_computed(tensor: Tensor) -> None:
    if tensor._origin is not None:
        raise TraceError(
            "backward() inside the compiled function reaches a tensor that was computed outside it.\n"
            "Compute that tensor inside the function too, or detach() it."
        )


class Effects:
    """State comes as tensors that are only read, then from `first_written` on those that get `new_values`.

    Gradients are state that is found through its owner on every call, since the tensor that holds one comes and goes.
    """

    def __init__(self, recording: Recording, arguments: Arguments) -> None:
        trace = recording.trace
        self._flags = list(recording.flags)
        self._without_grad: list[Tensor] = []
        self._cleared: list[Tensor] = []
        self._replaced: list[Tensor] = []
        read_grads: list[tuple[Tensor, Capture]] = []
        new_grads: list[tuple[Tensor, Node]] = []
        for real, stand_in in trace.reached():
            if stand_in._origin is None and stand_in._requires_grad != real._requires_grad:
                self._flags.append((Place(real, "_requires_grad", ""), stand_in._requires_grad))
            self._replaced += [real] if stand_in._replaced else []
            if id(stand_in) in trace.unread_grads:
                continue
            old = trace.read_grads.get(id(stand_in))
            if old is not None:
                read_grads.append((real, old))
            elif id(stand_in) in trace.read_grads:
                self._without_grad.append(real)
            if stand_in._grad is None:
                self._cleared.append(real)
            elif old is None or stand_in._grad is not old.stand_in:
                _refuse_if_computed(real)
                new_grads.append((real, cell.lend(stand_in._grad)))

        captures = list(trace.captures.values())
        read, written = ([c for c in captures if _is_changed(c) == changed] for changed in (False, True))
        looked_at, added_to = ([g for g in read_grads if _is_changed(g[1]) == changed] for changed in (False, True))
        self._read, self._written = [c.real for c in read], [c.real for c in written]
        self._looked_at, self._added_to = [owner for owner, _ in looked_at], [owner for owner, _ in added_to]
        self._given_grads = [owner for owner, _ in new_grads]
        self._read_and_replaced = [owner for owner, _ in read_grads if any(owner is o for o in self._given_grads)]
        self.reads_gradients = bool(self._without_grad or read_grads)
        changed = [*written, *(capture for _, capture in added_to)]
        self.first_written = len(read) + len(looked_at)
        self.nodes = [c.node for c in (*read, *(capture for _, capture in looked_at), *changed)]
        self.nodes += [Node(INPUT, shape=node.shape, dtype=node.dtype) for _, node in new_grads]
        self.new_values = [*(c.stand_in._value for c in changed), *(node for _, node in new_grads)]

        self._captured = set(trace.captures)
        if not self._captured.isdisjoint(self.gradients_added_to()):
            raise TraceError(
                "The compiled function changes a gradient that it also knows by another name. Use only .grad."
            )

        self._flagged_arguments = [
            n
            for n, (capture, array) in enumerate(zip(recording.arguments, arguments.arrays))
            if isinstance(array, Tensor)
            and capture.stand_in._origin is None
            and capture.stand_in._requires_grad != array._requires_grad
        ]
        self._written_arguments = [n for n, c in enumerate(recording.arguments) if _is_changed(c)]
        self._graded_arguments = [
            n
            for n, c in enumerate(recording.arguments)
            if c.stand_in._grad is not None and isinstance(arguments.arrays[n], Tensor)
        ]
        self.outputs = [recording.arguments[n].stand_in._value for n in self._written_arguments]
        self.outputs += [cell.lend(recording.arguments[n].stand_in._grad) for n in self._graded_arguments]  # type: ignore[arg-type]
        # An argument that is one of these has two names, and what is done under one must show under the other.
        self.entangled = {id(c.real) for c in captures if self.outputs or c.real._requires_grad or _is_changed(c)}
        self.has_after = any([self.new_values, self._cleared, self._flags, self._flagged_arguments, self.outputs])
        for n in self._graded_arguments:
            _refuse_if_computed(arguments.arrays[n])

    def hold(self) -> bool:
        """Whether the same gradients exist as when the function was recorded."""
        if any(owner._grad is not None for owner in self._without_grad):
            return False
        exist = all(owner._grad is not None for owner in (*self._looked_at, *self._added_to))
        return exist and self._captured.isdisjoint(self.gradients_added_to())

    def gradients_added_to(self) -> set[int]:
        """The ids of the cells that hold them."""
        return {id(cell.root(owner._grad)) for owner in self._added_to if owner._grad is not None}

    def before(self) -> list[Tensor]:
        """Get ready for a call, and give its `tensors`."""
        for tensor in self._replaced:
            cell.release_views(tensor)
        for owner in self._read_and_replaced:
            owner._spare_grad = None  # It may be the old gradient, which the program reads.
        return self.tensors()

    def tensors(self) -> list[Tensor]:
        fresh = []
        for owner in self._given_grads:
            spare = owner._spare_grad
            fresh.append(_spare_grad(owner) if spare is None else spare)
        if not (self._looked_at or self._added_to):
            return self._read + self._written + fresh
        return [*self._read, *map(_old_grad, self._looked_at), *self._written, *map(_old_grad, self._added_to), *fresh]

    def after(self, arguments: Arguments, state: list[Tensor], outputs: Sequence[Array]) -> None:
        """`state` is what `tensors` gave for this call."""
        for position, owner in enumerate(self._added_to, self.first_written + len(self._written)):
            if owner._grad is not None and owner._grad is not state[position]:
                owner._grad.detach().copy_(state[position])
        for n in self._flagged_arguments:
            arguments.arrays[n]._requires_grad ^= True
        for owner in self._given_grads:
            owner._grad = owner._spare_grad
        for owner in self._cleared:
            owner._grad = None
        for place, flag in self._flags:
            place.set(flag)
        if self.outputs:
            with no_grad():
                for n, value in zip(self._written_arguments, outputs):
                    arguments.arrays[n][...] = value
            for n, value in zip(self._graded_arguments, outputs[len(self._written_arguments) :]):
                arguments.arrays[n].grad = cell.wrap(value)


def _spare_grad(owner: Tensor) -> Tensor:
    spare = owner._spare_grad = cell.wrap(np.zeros(owner.shape, owner.dtype))
    return spare


def _old_grad(owner: Tensor) -> Tensor:
    gradient = owner._grad
    assert gradient is not None
    return gradient if gradient._base is None else cell.snapshot(gradient)  # State is never a view.
