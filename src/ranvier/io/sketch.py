"""Building a module with shapes but no values, so that no weights are drawn only to be thrown away.

The constructor runs under a trace, as in `rv.compile`. That takes no memory for tensors, whatever sizes a file names,
and leaves the stream of random numbers where it was.
"""

from collections.abc import Callable, Mapping

from ranvier.core import cell
from ranvier.core.context import tracing
from ranvier.core.errors import TraceError
from ranvier.core.graph import Array, Graph, Node
from ranvier.core.random import default_generator
from ranvier.core.tensor import Tensor
from ranvier.core.trace import Trace
from ranvier.nn.module import Module

_CONSTANTS_A_TENSOR = 300  # Several times what it takes to make a weight and draw its values.


class Sketch(Trace):
    """The module that `build` makes, which is to have about as many tensors as `state`."""

    def __init__(self, build: Callable[[], Module], state: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.state, self._constants_left = state, _CONSTANTS_A_TENSOR * (1 + len(state))
        try:
            with tracing(self):
                self.module = build()
            self._unsaved = list(set(self.module.buffers()).difference(self.module.state_dict(keep_vars=True).values()))
        except TraceError:  # The constructor needs values, as one does that draws its weights with NumPy.
            stream = default_generator.get_state()
            try:
                self.module, self._unsaved = build(), []
            finally:
                default_generator.set_state(stream)

    def constant(self, array: Array) -> Node:
        """Every new tensor begins as a constant, so this is where a loop over a billion layers is stopped."""
        self._constants_left -= 1
        if self._constants_left < 0:
            raise ValueError("the model has more layers than there are weights for")
        return super().constant(array)

    def filled(self) -> Module:
        """The module, with the values, types and `requires_grad` of `state`."""
        own = self.module.state_dict(keep_vars=True)
        for key in sorted({*own, *self.state}):
            wanted, found = (tensors[key].shape if key in tensors else None for tensors in (own, self.state))
            if wanted != found:
                raise ValueError(f"{key} has shape {found}, and the model needs {wanted}")
        self._work_out(self._unsaved)
        for key, tensor in own.items():
            cell.store(tensor, cell.lend(self.state[key]), shared=True)
            tensor.requires_grad_(self.state[key].requires_grad)
        return self.module

    def _work_out(self, unsaved: list[Tensor]) -> None:
        """These follow from the constructor's arguments. Floats take the type that the saved ones have."""
        with tracing(self):
            for buffer in unsaved:
                dtype = next((x.dtype for x in self.state.values() if x.dtype.kind == buffer.dtype.kind == "f"), None)
                buffer.data = buffer.to(dtype or buffer.dtype, copy=True)
            graph = Graph(tuple(self.constants), tuple(map(cell.lend, unsaved)))
        for buffer, value in zip(unsaved, graph.evaluate(list(self.constants.values()))):
            cell.store(buffer, value, shared=True)
