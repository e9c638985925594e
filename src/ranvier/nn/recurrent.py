"""Recurrent layers. Each kind is one formula, which both its single-step cell and its whole-sequence layer use.

A formula takes, gate by gate, the hidden state's product with its weights, the input's product with the biases
added, and the states; it returns the new states.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from ranvier.core.dtypes import DType
from ranvier.core.errors import ShapeError
from ranvier.core.executor import heavy
from ranvier.core.graph import Shape
from ranvier.core.ops.elementwise import relu, sigmoid, tanh, where
from ranvier.core.ops.movement import cat, stack
from ranvier.core.ops.recurrence import recur
from ranvier.core.tensor import Tensor
from ranvier.nn import init
from ranvier.nn.arguments import Input, check_choice, check_fraction, floats
from ranvier.nn.dropout import dropout
from ranvier.nn.linear import linear
from ranvier.nn.module import Module
from ranvier.nn.parameter import blank
from ranvier.nn.utils.rnn import Lengths, PackedSequence, checked_lengths, within

Formula = Callable[[list[Tensor], list[Tensor], list[Tensor]], Sequence[Tensor]]

_LEAST_HEAVY_STEP = 1024  # A step is dozens of small operations, and a loop repeats it.


def _elman_tanh(hidden: list[Tensor], inputs: list[Tensor], states: list[Tensor]) -> list[Tensor]:
    return [tanh(hidden[0] + inputs[0])]


def _elman_relu(hidden: list[Tensor], inputs: list[Tensor], states: list[Tensor]) -> list[Tensor]:
    return [relu(hidden[0] + inputs[0])]


def _lstm(hidden: list[Tensor], inputs: list[Tensor], states: list[Tensor]) -> list[Tensor]:
    i, f, g, o = (h + x for h, x in zip(hidden, inputs))
    c = sigmoid(f) * states[1] + sigmoid(i) * tanh(g)
    return [sigmoid(o) * tanh(c), c]


def _gru(hidden: list[Tensor], inputs: list[Tensor], states: list[Tensor]) -> list[Tensor]:
    (h_r, h_z, h_n), (x_r, x_z, x_n, bias_n) = hidden, inputs
    r, z = sigmoid(h_r + x_r), sigmoid(h_z + x_z)
    n = tanh(x_n + r * (h_n + bias_n))
    return [n + z * (states[0] - n)]


@functools.cache
def _skipping_padding(formula: Formula) -> Formula:
    """`formula` with one more input, which is 0 at the steps where the states must stay as they are."""

    def masked(hidden: list[Tensor], inputs: list[Tensor], states: list[Tensor]) -> list[Tensor]:
        return [where(inputs[-1] > 0, new, old) for new, old in zip(formula(hidden, inputs[:-1], states), states)]

    return masked


class _Kind(NamedTuple):
    formula: Formula
    gates: int
    states: int


_KINDS = {
    "tanh": _Kind(_elman_tanh, gates=1, states=1),
    "relu": _Kind(_elman_relu, gates=1, states=1),
    "lstm": _Kind(_lstm, gates=4, states=2),
    "gru": _Kind(_gru, gates=3, states=1),
}


def _gate_inputs(x: Tensor, weight: Tensor, bias: Any, hidden_bias: Any, kind: _Kind) -> list[Tensor]:
    """Everything that the gates get apart from the hidden state, in groups of shape (..., members, hidden size)."""
    width, apart = len(weight) // kind.gates, []
    if kind.formula is _gru:  # The reset gate scales the candidate's hidden bias, so that cannot join the others.
        zeros = weight.new_zeros(width)
        apart = [(zeros if bias is None else hidden_bias[2 * width :]).reshape(*[1] * x.ndim, width)]
        hidden_bias = None if bias is None else cat([hidden_bias[: 2 * width], zeros])
    projected = linear(x, weight, None if bias is None else bias + hidden_bias)
    return [projected.reshape(*x.shape[:-1], kind.gates, width), *apart]


@heavy(_LEAST_HEAVY_STEP)
def _step(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    hidden_weight: Tensor,
    hidden_bias: Tensor | None,
    *states: Tensor,
    kind: _Kind,
) -> tuple[Tensor, ...]:
    """The states after one step."""
    hidden = linear(states[0], hidden_weight).chunk(kind.gates, -1)
    inputs = [member for group in _gate_inputs(x, weight, bias, hidden_bias, kind) for member in group.unbind(-2)]
    return tuple(kind.formula(list(hidden), inputs, list(states)))


@heavy()
def _scan(
    x: Tensor,
    present: Tensor | None,
    weight: Tensor,
    bias: Tensor | None,
    hidden_weight: Tensor,
    hidden_bias: Tensor | None,
    *start: Tensor,
    kind: _Kind,
    backwards: bool,
) -> tuple[Tensor, ...]:
    """One layer in one direction: its output at every step, then its final states."""
    formula, inputs = kind.formula, _gate_inputs(x, weight, bias, hidden_bias, kind)
    if present is not None:
        formula, inputs = _skipping_padding(formula), [*inputs, present.unsqueeze(3)]
    inputs = [group.flip(0) for group in inputs] if backwards else inputs
    histories = recur(formula, hidden_weight.T, inputs, [s.reshape(x.shape[1], hidden_weight.shape[1]) for s in start])
    return histories[0].flip(0) if backwards else histories[0], *(history[-1] for history in histories)


class _Recurrent(Module):
    """What cells and layers share. One set of weights is four attributes whose names end in the same suffix."""

    family: ClassVar[str | None] = None
    nonlinearity: str

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias

    @property
    def _kind(self) -> _Kind:
        return _KINDS[self.family or self.nonlinearity]

    def _add_weights(self, suffix: str, inputs: int, device: Any, dtype: DType | None) -> None:
        rows = self._kind.gates * self.hidden_size
        self.register_parameter("weight_ih" + suffix, blank((rows, inputs), device, dtype))
        self.register_parameter("weight_hh" + suffix, blank((rows, self.hidden_size), device, dtype))
        for name in ("bias_ih", "bias_hh"):
            self.register_parameter(name + suffix, blank((rows,), device, dtype) if self.bias else None)

    def reset_parameters(self) -> None:
        init.reset_uniformly(self.hidden_size, *self.parameters())

    def _weights(self, suffix: str) -> list[Any]:
        """The input's weight and bias, then the hidden state's."""
        return [getattr(self, name + suffix) for name in ("weight_ih", "bias_ih", "weight_hh", "bias_hh")]

    def _initial_states(self, hx: Any, shape: Shape, x: Tensor) -> list[Tensor]:
        count = self._kind.states
        if hx is None:
            return [x.new_zeros(shape)] * count
        if isinstance(hx, tuple | list) != (count > 1) or (count > 1 and len(hx) != count):
            wanted = "a pair of tensors, (h, c)" if count > 1 else "one tensor"
            raise TypeError(f"The state of {type(self).__name__} is {wanted}, but got {type(hx).__name__}.")
        states = [floats(state, x) for state in (hx if count > 1 else [hx])]
        for state in states:
            if state.shape != shape:
                raise ShapeError(
                    f"recurrence expects a state of shape {shape}, but got {state.shape}.\n"
                    "Start a batch of another size from None. A state is never batch-first."
                )
        return states


def _as_result(states: Sequence[Tensor]) -> Any:
    return tuple(states) if len(states) > 1 else states[0]


class _Cell(_Recurrent):
    weight_hh: Tensor

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None, dtype: DType | None = None
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._add_weights("", input_size, device, dtype)
        self.reset_parameters()

    def forward(self, input: Input, hx: Any = None) -> Any:
        x = floats(input, self.weight_hh)
        if x.ndim not in (1, 2):
            raise ShapeError(f"cell expects one step, (batch, {self.input_size}), but got shape {x.shape}.")
        states = self._initial_states(hx, (*x.shape[:-1], self.hidden_size), x)
        return _as_result(_step(x, *self._weights(""), *states, kind=self._kind))


class _Layer(_Recurrent):
    weight_hh_l0: Tensor

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        check_fraction("dropout", dropout)
        if num_layers < 1 or hidden_size < 1:
            raise ValueError(f"A recurrent layer needs units and layers, but got {hidden_size=} and {num_layers=}.")
        self.num_layers, self.batch_first, self.dropout = num_layers, batch_first, dropout
        self.bidirectional = bidirectional
        for layer in range(num_layers):
            for direction in self._directions:
                inputs = hidden_size * len(self._directions) if layer else input_size
                self._add_weights(f"_l{layer}{direction}", inputs, device, dtype)
        self.reset_parameters()

    @property
    def _directions(self) -> list[str]:
        return ["", "_reverse"] if self.bidirectional else [""]

    def flatten_parameters(self) -> None:
        """Nothing: the compiler chooses how weights lie in memory. PyTorch scripts call it."""

    def forward(self, input: Input | PackedSequence, hx: Any = None, lengths: Lengths | None = None) -> tuple[Any, Any]:
        """The last layer's output at every step, and every layer's final state. Steps beyond `lengths` are skipped."""
        if isinstance(input, PackedSequence):
            if lengths is not None:
                raise ValueError("A packed sequence has its own lengths. Leave out lengths=.")
            output, states = self._run(self._checked(input.padded), hx, input.lengths)
            return PackedSequence(output, input.lengths), states
        x = self._checked(input)
        if not (self.batch_first and x.ndim == 3):
            return self._run(x, hx, lengths)
        output, states = self._run(x.transpose(0, 1), hx, lengths)
        return output.transpose(0, 1), states

    def _checked(self, input: Input) -> Tensor:
        x = floats(input, self.weight_hh_l0)
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size:
            order = "batch, steps" if self.batch_first else "steps, batch"
            raise ShapeError(f"recurrence expects ({order}, {self.input_size}), but got shape {x.shape}.")
        return x

    def _run(self, x: Tensor, hx: Any, lengths: Lengths | None) -> tuple[Tensor, Any]:
        """`forward` for (steps, batch, features), or for (steps, features)."""
        shape = (self.num_layers * len(self._directions), *x.shape[1:-1], self.hidden_size)
        initial, is_batch = self._initial_states(hx, shape, x), x.ndim == 3
        x = x if is_batch else x.unsqueeze(1)
        present = None if lengths is None else within(checked_lengths(lengths, *x.shape[:2]), len(x)).unsqueeze(2)
        if present is not None:
            x = where(present, x, 0)  # Padding may be NaN, which would survive a gradient of zero.
        finals: list[list[Tensor]] = []
        for layer in range(self.num_layers):
            x = dropout(x, self.dropout, self.training) if layer else x
            outputs = []
            for direction in self._directions:
                weights, start = self._weights(f"_l{layer}{direction}"), [state[len(finals)] for state in initial]
                output, *final = _scan(x, present, *weights, *start, kind=self._kind, backwards=bool(direction))
                outputs.append(output)
                finals.append(final)
            x = cat(outputs, 2) if self.bidirectional else outputs[0]
        x = x if present is None else where(present, x, 0)
        return x if is_batch else x.squeeze(1), _as_result([stack(states).reshape(shape) for states in zip(*finals)])


class RNN(_Layer):
    """h = tanh(W x + U h + b) over (steps, batch, features), or ReLU in place of tanh. Elman, 1990."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        check_choice("nonlinearity", nonlinearity, ["tanh", "relu"])
        self.nonlinearity = nonlinearity
        sizes = input_size, hidden_size, num_layers
        super().__init__(*sizes, bias, batch_first, dropout, bidirectional, device=device, dtype=dtype)


class LSTM(_Layer):
    """Long short-term memory over (steps, batch, features), with state (h, c). Hochreiter and Schmidhuber, 1997."""

    family = "lstm"


class GRU(_Layer):
    """Gated recurrent units over (steps, batch, features). Cho et al., 2014."""

    family = "gru"


class RNNCell(_Cell):
    """One step of `RNN`, on (batch, features)."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        check_choice("nonlinearity", nonlinearity, ["tanh", "relu"])
        self.nonlinearity = nonlinearity
        super().__init__(input_size, hidden_size, bias, device, dtype)


class LSTMCell(_Cell):
    """One step of `LSTM`, on (batch, features)."""

    family = "lstm"


class GRUCell(_Cell):
    """One step of `GRU`, on (batch, features)."""

    family = "gru"
