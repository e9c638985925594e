"""Which back end runs a graph."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Hashable
from typing import Protocol

from ranvier.backends.cpu.machine import host
from ranvier.backends.cpu.program import Program
from ranvier.backends.interpreter import Interpreter
from ranvier.backends.memory import Layout
from ranvier.core.dtypes import float64
from ranvier.core.graph import Array, Graph
from ranvier.core.ops.recurrence import RECURRENCE
from ranvier.passes.decompose import PRODUCTS


class Runnable(Protocol):
    # For each argument whose layout the graph leaves open and the back end has chosen, that layout.
    layouts: dict[int, Layout]

    def run(self, arrays: tuple[Array, ...], stamp: object = None) -> bool:
        """Given the graph's inputs and then arrays for its outputs, fill the outputs and update the state.

        If the graph's condition fails, return False with the state as it was. A `stamp` equal to the last call's
        promises that the graph's steady inputs have not changed.
        """


_programs: weakref.WeakValueDictionary[Hashable, Runnable] = weakref.WeakValueDictionary()
# Kept alive for the next equal model, as in the folds of a search, where planning would take longer than training.
_recent: deque[Runnable] = deque(maxlen=16)
_SMALL_ARENA = 4 * 2**20


def suits_native_code(graph: Graph) -> bool:
    """Float64 networks are for checking, so they run on the reference. So do empty tensors, which need no speed."""
    heavy = {*PRODUCTS, RECURRENCE}
    return not any(
        0 in node.shape or (node.dtype == float64 and node.primitive in heavy) for node in (*graph.inputs, *graph.nodes)
    )


def existing_program(graph: Graph) -> Runnable | None:
    """A program in use that was built for an equal graph."""
    return _programs.get((graph.structure, host()))


def build(graph: Graph) -> Runnable:
    if graph.device == "cpu" and not suits_native_code(graph):
        return Interpreter(graph)
    program = _programs[graph.structure, host()] = existing_program(graph) or _compiled(graph)
    if isinstance(program, Program) and len(program.arena) <= _SMALL_ARENA:
        _recent.append(program)
    return program


def _compiled(graph: Graph) -> Runnable:
    if graph.device == "cpu":
        return Program(graph, host(), graph.precision == "bfloat16")
    from ranvier.backends.xla.program import XlaProgram  # Loads JAX.

    return XlaProgram(graph)
