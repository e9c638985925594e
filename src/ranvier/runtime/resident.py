"""Replaying on a device. State stays there between calls, and comes back to the host only when it is read."""

from __future__ import annotations

import threading
from collections import deque
from operator import is_
from typing import Any

import numpy as np

from ranvier.backends.choice import Runnable
from ranvier.backends.xla.program import Outcome, XlaProgram
from ranvier.core import cell
from ranvier.core.cell import Resident
from ranvier.core.graph import Array, Node
from ranvier.core.tensor import Tensor
from ranvier.runtime.arguments import Arguments
from ranvier.runtime.replay import Numbers, Replay
from ranvier.runtime.state import Stale


class DeviceReplay(Replay):
    """Each written tensor holds a `Resident` that points into the latest outcome, so a call rebinds all at once."""

    def _use(self, program: Runnable) -> None:
        super()._use(program)
        self._latest: deque[Outcome] = deque([Outcome([])], maxlen=1)
        self._residents: list[Resident] = []
        self._numbers_sent: tuple[list[Array], list[Any]] = [], []
        self._lock = threading.Lock()

    def _run_afresh(self, arguments: Arguments, numbers: Numbers) -> tuple[Array, ...]:
        program, effects = self.program, self.effects
        if not isinstance(program, XlaProgram):
            return super()._run_afresh(arguments, numbers)
        with self._lock:
            tensors = effects.before()
            read, written = tensors[: effects.first_written], tensors[effects.first_written :]
            given = [x._value if isinstance(x, Tensor) else x for x in arguments.arrays]
            others = [_buffer(program, *pair) for pair in zip(read, effects.nodes)] + given
            others += self._sent(program, numbers.arrays)
            self._take_over(program, written)
            program.launch(self._latest[0].state, others, self._latest)
            _, outputs, holds = self._latest[0]
        if not holds:
            raise self._failure((*(cell.current(tensor)._value for tensor in tensors), *given, *numbers.arrays))
        for tensor, resident in zip(written, self._residents):
            if tensor._foreign:
                cell.store(tensor, np.array(resident.buffer))
        results = list(map(np.array, outputs))
        effects.after(arguments, tensors, results[self._count :])
        state = [(cell.current(tensor) if self._backward else tensor)._value for tensor in read]
        return *state, *(tensor._value for tensor in written), *given, *numbers.arrays, *results

    def _sent(self, program: XlaProgram, arrays: list[Array]) -> list[Any]:
        earlier, buffers = self._numbers_sent
        if arrays is not earlier:
            kept = dict(zip(map(id, earlier), buffers))
            self._numbers_sent = arrays, [kept[id(x)] if id(x) in kept else program.put(x) for x in arrays]
        return self._numbers_sent[1]

    def _take_over(self, program: XlaProgram, written: list[Tensor]) -> None:
        """Make the latest outcome hold the present value of each written tensor."""
        for tensor in written:
            tensor._version += 1
        if len(written) == len(self._residents) and all(map(is_, (x._value for x in written), self._residents)):
            return
        nodes = self.effects.nodes[self.effects.first_written :]
        buffers = [_buffer(program, *pair) for pair in zip(written, nodes)]
        # Tensors that are no longer ours, such as a gradient that the user kept, stay with the old outcome.
        self._latest = deque([Outcome(buffers)], maxlen=1)
        self._residents = [Resident(self._latest, place, node.shape, node.dtype) for place, node in enumerate(nodes)]
        for tensor, resident in zip(written, self._residents):
            tensor._mirror = None
            if not tensor._foreign:
                cell.store(tensor, resident)


def _buffer(program: XlaProgram, tensor: Tensor, node: Node) -> Any:
    """The tensor's value on the program's device."""
    value = tensor._value
    if value.shape != node.shape or value.dtype != node.dtype:
        raise Stale
    if type(value) is Resident and value.buffer.device == program.hardware:
        return value.buffer
    value, mirror = cell.current(tensor)._value, tensor._mirror
    if tensor._foreign:  # The user may have changed it.
        return program.put(value)
    if mirror is None or mirror[0] is not value or mirror[1].device != program.hardware:
        # Once lent, the array is never changed in place, so the copy is good for as long as the tensor holds it.
        mirror = tensor._mirror = cell.lend(tensor), program.put(value)
    return mirror[1]
