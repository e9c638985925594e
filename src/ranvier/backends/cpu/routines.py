"""A routine as one LLVM function: `routine(addresses, slots, first tile, last tile, thread)`.

`slots` has the place of each of its buffers among `addresses`, and then the bytes between threads' private memory.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from ranvier.backends.cpu.builder import POINTER, Builder, Value
from ranvier.backends.cpu.contraction import Contraction
from ranvier.backends.cpu.cursor import Cursor
from ranvier.backends.cpu.loops import Loops
from ranvier.backends.cpu.machine import Machine
from ranvier.backends.cpu.prefetch import Stretch, stretches
from ranvier.core.dtypes import int64, uint8
from ranvier.passes.nests import Nest, Routine


class Source(NamedTuple):
    text: str
    tiles: int  # How many independent parts the work has.
    cycles: int  # A rough estimate, for all of them.


def write_routine(routine: Routine, name: str, machine: Machine) -> Source:
    code = Builder(machine)
    generators = [(Contraction if nest.is_product else Loops)(nest, machine) for nest in routine.nests]
    cycles = sum(generator.cycles for generator in generators) * math.prod(routine.sweep)
    blocks, steps = routine.sweep[: routine.independent], routine.sweep[routine.independent :]
    with code.function(name, POINTER, POINTER, int64, int64, int64) as (addresses, slots, first, last, thread):
        # Buffers are found through a table, so the code does not depend on the program that it is part of.
        *numbers, share = (slots.at(slot, int64).load(int64) for slot in range(len(routine.private) + 1))
        pointers = [
            addresses.at(number, POINTER).load(POINTER).at(thread * share if is_private else 0, uint8)
            for number, is_private in zip(numbers, routine.private)
        ]
        if not routine.sweep:
            generators[0].write(_start(code, routine.nests[0], pointers), (first, last))
        else:
            with ExitStack() as loops:
                block = loops.enter_context(code.loop(first, last))
                indices = [block // math.prod(blocks[n + 1 :]) % size for n, size in enumerate(blocks)]
                indices += [loops.enter_context(code.loop(0, size)) for size in steps]
                _write_step(routine, generators, [_start(code, nest, pointers, indices) for nest in routine.nests])
    return Source(str(code), math.prod(blocks) if routine.sweep else generators[0].tiles, int(cycles))


def _start(code: Builder, nest: Nest, pointers: list[Value], indices: Sequence[int | Value] = ()) -> Cursor:
    bases = (code.constant(0, int64) if access.slot is None else pointers[access.slot] for access in nest.accesses)
    cursor = Cursor(code, nest, tuple(bases), tuple(access.offset for access in nest.accesses))
    for level, index in enumerate(indices):
        cursor = cursor.advanced([access.sweep[level] for access in nest.accesses], index)
    return cursor


def _write_step(routine: Routine, generators: list[Contraction | Loops], cursors: list[Cursor]) -> None:
    """One step of a sweep. Its product needs little memory, so that is the time to fetch what the other nests will."""
    middle = next(n for n, generator in enumerate(generators) if isinstance(generator, Contraction))
    fastest = max((level for level, size in enumerate(routine.sweep) if size > 1), default=0)
    soon: list[Stretch] = []
    for n, cursor in enumerate(cursors):
        steps = [access.sweep[fastest] for access in cursor.nest.accesses]
        moving = [number for number, step in enumerate(steps) if step and n != middle]
        soon += stretches(cursor.advanced(steps, int(n < middle)), moving)
    for generator, cursor in zip(generators, cursors):
        if isinstance(generator, Contraction):
            generator.write(cursor, (0, generator.tiles), soon)
        else:
            generator.write(cursor, (0, generator.tiles))
