"""Finding out how a function depends on the sizes of its inputs.

A trace has every size built in. So the function is traced at several, the traces are laid side by side, and whatever
differs between them is later written as a formula of the sizes.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from ranvier.core import cell
from ranvier.core.context import no_grad, tracing
from ranvier.core.errors import TraceError
from ranvier.core.graph import INPUT, LITERAL, Array, Graph, Node
from ranvier.core.ops.elementwise import CLONE
from ranvier.core.ops.movement import PERMUTE, RESHAPE
from ranvier.core.random import default_generator
from ranvier.core.tensor import Tensor
from ranvier.io.onnx.errors import ExportError
from ranvier.io.onnx.pooling import with_pools
from ranvier.runtime.arguments import Arguments
from ranvier.runtime.recording import record

Dynamic = Sequence[Mapping[int, str]]  # For each input, the name of each axis whose size may vary.

_SIZES_AN_AXIS = 3  # Two fix a straight line, and the third tests it.
_UNLIKE = "it does other operations at other sizes, as a Python loop over an axis does"


@dataclass(frozen=True)
class Traced:
    graph: Graph
    constants: dict[Node, Array]
    keys: tuple[Any, ...] | None  # Of the results, if they came as a plain dict.


@dataclass(eq=False)
class Step:
    """The same node in each of the traces."""

    nodes: tuple[Node, ...]
    inputs: list[Step] = field(default_factory=list)
    constants: list[Array] | None = None  # Its value in each trace, if it is a weight or a number.

    @property
    def node(self) -> Node:
        return self.nodes[0]

    def varies(self, read: Callable[[Node], Any]) -> bool:
        return any(read(node) != read(self.node) for node in self.nodes)

    def fixed(self, read: Callable[[Node], Any]) -> Any:
        """Something that ONNX must be told in advance."""
        if self.varies(read):
            raise ExportError.varying(f"the settings of a {self.node.primitive} depend on the size")
        return read(self.node)


@dataclass(frozen=True)
class Probes:
    sizes: dict[str, Array]  # The size of each named axis in each trace.
    inputs: list[Step]
    steps: list[Step]  # Each after its own inputs.
    outputs: list[Step]
    keys: tuple[Any, ...] | None


# These hold at every size. The compiler's own rules also drop a step that only happens to be idle at this one.


def _without_copies(node: Node, inputs: tuple[Node, ...]) -> Node | None:
    is_idle = node.primitive is CLONE or (node.primitive is PERMUTE and node.ndim < 2)
    return inputs[0] if is_idle else None


def _reshaped_once(node: Node, inputs: tuple[Node, ...]) -> Node:
    is_second = node.primitive is RESHAPE and inputs[0].primitive is RESHAPE
    return Node(node.primitive, *(inputs[0].inputs if is_second else inputs), **node.attrs)


def _trace(function: Callable[..., Any], arrays: Sequence[Array]) -> Traced:
    try:
        with no_grad():
            recording = record(function, Arguments(tuple(arrays), {}, ()), ())
    except TraceError as error:
        raise ExportError(f"Exporting records a model as rv.compile does, and that failed.\n{error}") from error
    captures = recording.trace.captures.values()
    if changed := [capture.real for capture in captures if capture.stand_in._value is not capture.node]:
        is_random = any(real is default_generator._state for real in changed)
        deed = "draws random numbers" if is_random else "changes a tensor of its own"
        raise ExportError(f"The model {deed} even in evaluation mode. Make that tensor one of its inputs instead.")
    results = [result for result in recording.results if result is not None]
    if not results or not all(isinstance(result, Tensor) for result in results):
        raise ExportError("A model must return tensors, alone or in tuples, lists and dicts.")
    with tracing(recording.trace):
        outputs = tuple(cell.lend(result) for result in results)
    constants = recording.trace.constants | {capture.node: capture.real.detach().numpy() for capture in captures}
    graph = Graph((*(capture.node for capture in recording.arguments), *constants), outputs)
    _, keys, _ = recording.structure or (None, None, None)
    return Traced(
        with_pools(graph.rewrite(_without_copies)).rewrite(_reshaped_once),
        constants,
        keys if keys and len(keys) == len(outputs) else None,
    )


def probe(function: Callable[..., Any], examples: Sequence[Array], dynamic: Dynamic) -> Probes:
    own = {name: example.shape[axis] for example, axes in zip(examples, dynamic) for axis, name in axes.items()}

    @cache
    def traced(*sizes: int) -> Traced:
        size_of = dict(zip(own, sizes))
        shapes = [
            [size_of[axes[a]] if a in axes else n for a, n in enumerate(x.shape)] for x, axes in zip(examples, dynamic)
        ]
        return _trace(function, [np.broadcast_to(np.zeros((), x.dtype), shape) for x, shape in zip(examples, shapes)])

    def accepts(name: str, size: int) -> bool:
        try:
            traced(*(own | {name: size}).values())
        except (ValueError, IndexError, RuntimeError, AssertionError):
            return False
        return True

    traced(*own.values())  # A fault that has nothing to do with sizes is raised as it is.
    tried = []
    for name, n in own.items():
        # Never 1, which squeezes and broadcasts. The later ones are for a model that needs a length near the example's.
        sizes = (s for s in dict.fromkeys([2, 1009, 7, n, n + 1, n - 1, 2 * n, n // 2]) if s > 1 and accepts(name, s))
        tried.append(list(itertools.islice(sizes, _SIZES_AN_AXIS)))
        if len(tried[-1]) < _SIZES_AN_AXIS:
            raise ExportError.varying(f"it fails when the {name!r} axis has other sizes than {n}")
    grid = list(itertools.product(*tried))
    traces = [traced(*sizes) for sizes in grid]
    return Probes(dict(zip(own, np.array(grid).T)), *side_by_side(traces, len(examples)), traces[0].keys)


def side_by_side(traces: Sequence[Traced], count: int) -> tuple[list[Step], list[Step], list[Step]]:
    """The first `count` inputs, the steps that follow, and the outputs."""
    known: dict[tuple[Node, ...], Step] = {}
    pending: list[Step] = []

    def paired(lists: Iterable[Sequence[Node]]) -> list[Step]:
        rows = list(lists)
        if len(set(map(len, rows))) > 1:
            raise ExportError.varying(_UNLIKE)
        for nodes in zip(*rows):
            if nodes not in known:
                known[nodes] = Step(nodes)
                pending.append(known[nodes])
        return [known[nodes] for nodes in zip(*rows)]

    inputs = paired(trace.graph.inputs[:count] for trace in traces)
    pending.clear()
    outputs = paired(trace.graph.outputs for trace in traces)
    while pending:
        step = pending.pop()
        values = [_constant(node, trace) for node, trace in zip(step.nodes, traces)]
        if len(constants := [value for value in values if value is not None]) == len(values):
            step.constants = constants
        elif step.varies(lambda node: (node.primitive, node.ndim, node.dtype)) or step.node.primitive is INPUT:
            raise ExportError.varying(_UNLIKE)
        else:
            step.inputs = paired(node.inputs for node in step.nodes)
    steps = sorted((step for step in known.values() if step not in inputs), key=lambda step: step.node.serial)
    return inputs, steps, outputs


def _constant(node: Node, trace: Traced) -> Array | None:
    return LITERAL.compute(**node.attrs) if node.primitive is LITERAL else trace.constants.get(node)
