"""A routine as one LLVM function: `routine(addresses, slots, first tile, last tile)`."""

from __future__ import annotations

from typing import NamedTuple

from ranvier.backends.cpu.builder import POINTER, Builder, Value
from ranvier.backends.cpu.contraction import Contraction
from ranvier.backends.cpu.cursor import Cursor
from ranvier.backends.cpu.loops import Loops
from ranvier.backends.cpu.machine import Machine
from ranvier.core.dtypes import int64
from ranvier.passes.nests import Nest, Routine


class Source(NamedTuple):
    text: str
    tiles: int  # How many independent parts the work has.
    cycles: int  # A rough estimate, for all of them.


def write_routine(routine: Routine, name: str, machine: Machine) -> Source:
    code = Builder()
    generators = [(Contraction if nest.is_product else Loops)(nest, machine) for nest in routine.nests]
    tiles, cycles = generators[0].tiles, sum(generator.cycles for generator in generators)
    with code.function(name, POINTER, POINTER, int64, int64) as (addresses, slots, first, last):
        # Buffers are found through a table, so the code does not depend on the program that it is part of.
        pointers = [addresses.at(slots.at(n, int64).load(int64), POINTER).load(POINTER) for n in range(routine.slots)]
        if not routine.sweep:
            generators[0].write(_start(code, routine.nests[0], pointers), (first, last))
        else:
            tiles, steps = routine.sweep
            cycles *= tiles * steps
            with code.loop(first, last) as block, code.loop(0, steps) as step:
                for generator in generators:
                    cursor = _start(code, generator.nest, pointers)
                    for level, index in enumerate((block, step)):
                        cursor = cursor.advanced([access.sweep[level] for access in generator.nest.accesses], index)
                    generator.write(cursor, (0, generator.tiles))
    return Source(str(code), tiles, int(cycles))


def _start(code: Builder, nest: Nest, pointers: list[Value]) -> Cursor:
    bases = (code.constant(0, int64) if access.slot is None else pointers[access.slot] for access in nest.accesses)
    return Cursor(code, nest, tuple(bases), tuple(access.offset for access in nest.accesses))
