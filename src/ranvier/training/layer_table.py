"""Shapes, parameters and connections, layer by layer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ranvier import nn
from ranvier.core.context import no_grad
from ranvier.core.dtypes import DType, int64
from ranvier.core.errors import ShapeError
from ranvier.core.graph import Shape
from ranvier.core.ops.creation import zeros
from ranvier.core.tensor import Tensor
from ranvier.report.table import Table, Tabular
from ranvier.training.probe import Call, Snapshot, check_model, float_type, in_mode, layers_of, watching


class LayerCounts(NamedTuple):
    name: str
    kind: str
    output_shape: Shape | None  # For one example. None if the layer was not used.
    parameters: int  # Those that no earlier layer shares.
    connections: int | None  # None for a layer with parameters that does not say how it uses them.


@dataclass(frozen=True, repr=False)
class Summary(Tabular):
    """The layers of a model in the order in which they run. Prints as a table."""

    input_shape: Shape
    layers: list[LayerCounts]
    trainable: int

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)

    @property
    def connections(self) -> int:
        """The total of the layers whose connections are known."""
        return sum(layer.connections or 0 for layer in self.layers)

    @property
    def table(self) -> Table:
        rows = [
            (name, kind, _spelt(shape), f"{parameters:,}", "?" if connections is None else f"{connections:,}")
            for name, kind, shape, parameters, connections in self.layers
        ]
        is_complete = all(layer.connections is not None for layer in self.layers)
        notes = [] if self.trainable == self.parameters else [f"{self.trainable:,} of the parameters are trainable."]
        notes += [] if is_complete else ["A layer marked ? can define count_connections(self, input, output)."]
        return Table(
            "Layers",
            ("Layer", "Kind", "Output", "Parameters", "Connections"),
            [("input", "", _spelt(self.input_shape), "", ""), *rows],
            ("Total", "", "", f"{self.parameters:,}", f"{'' if is_complete else 'at least '}{self.connections:,}"),
            " ".join(notes),
            text_columns=3,
        )


def _spelt(shape: Shape | None) -> str:
    return "not used" if shape is None else " x ".join(map(str, shape)) or "1"


def _connections(layer: Any, input: Tensor | None, output: Tensor | None) -> int | None:
    """How many times a weight or bias is used for one example."""
    if hasattr(layer, "count_connections"):
        return int(layer.count_connections(input, output))
    size = sum(parameter.numel() for parameter in layer.parameters(recurse=False))
    if not size:
        return 0
    if input is None or output is None:  # The layer was called with keywords, or returns no tensor.
        return None
    weight: Any = getattr(layer, "weight", None)
    if isinstance(layer, nn.ConvTranspose2d):  # Each input value is spread through the filters of its channel.
        return input.numel() * math.prod(weight.shape[1:]) + (0 if layer.bias is None else output.numel())
    if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d | nn.BatchNorm1d | nn.BatchNorm2d):
        return size * output.numel() // len(weight)
    if isinstance(layer, nn.LayerNorm):
        return size * output.numel() // weight.numel()
    if isinstance(layer, nn.Embedding):
        return output.numel()
    if isinstance(layer, nn.RNN | nn.LSTM | nn.GRU | nn.RNNCell | nn.LSTMCell | nn.GRUCell):
        return size * input.numel() // layer.input_size
    return None


def _shape_of_one(call: Call) -> Shape:
    shape = list(() if call.output is None else call.output.shape)
    if 1 in shape[:2]:  # Sequences may have the batch second.
        shape.remove(1)
    return tuple(shape)


def summary(model: nn.Module, input_shape: int | Sequence[int], dtype: DType | None = None) -> Summary:
    """Each layer's output shape, parameters and connections, for one example of `input_shape` (with no batch).

    A connection is one use of a weight or bias, so shared weights have more connections than parameters. A layer of
    your own states its count in a method `count_connections(self, input, output)`, which gets a batch of one, and
    which includes any layers inside it. The input is float unless the first layer is an embedding or `dtype` says.
    """
    check_model(model)
    sizes = np.atleast_1d(input_shape)
    if sizes.ndim != 1 or sizes.dtype.kind not in "iu" or (sizes < 1).any():
        raise ValueError(f"input_shape is the shape of one example, such as (1, 28, 28), but got {input_shape!r:.80}.")
    shape = tuple(sizes.tolist())
    wholes = [module for module in model.modules() if hasattr(module, "count_connections")]
    parts = {id(part) for whole in wholes for part in whole.modules() if part is not whole}
    layers = [(name, layer) for name, layer in layers_of(model) if id(layer) not in parts]
    if dtype is None:
        dtype = int64 if isinstance(layers[0][1], nn.Embedding) else float_type(model)
    with in_mode(model, training=False), no_grad(), Snapshot(model.buffers()), watching(layers) as calls:
        try:
            model(zeros(1, *shape, dtype=dtype))
        except ShapeError as error:
            error.add_note(f"summary ran the model on shape {(1, *shape)}: input_shape leaves out the batch.")
            raise

    counted: set[int] = set()

    def new_parameters(layer: nn.Module) -> int:
        own = layer.parameters(recurse=hasattr(layer, "count_connections"))
        sizes = {id(parameter): parameter.numel() for parameter in own if id(parameter) not in counted}
        counted.update(sizes)
        return sum(sizes.values())

    rows: dict[tuple[str, Shape | None], LayerCounts] = {}
    for call in calls:
        kind, output_shape = type(call.layer).__name__, _shape_of_one(call)
        row = LayerCounts(call.name, kind, output_shape, new_parameters(call.layer), _connections(*call[1:]))
        # A layer that runs many times, as a cell in a loop does, keeps one row.
        if (earlier := rows.get((call.name, output_shape))) and earlier.connections is not None:
            row = earlier._replace(connections=earlier.connections + (row.connections or 0))
        elif earlier:
            row = earlier
        rows[call.name, output_shape] = row
    for name, layer in layers:
        if unused := new_parameters(layer):
            rows[name, None] = LayerCounts(name, type(layer).__name__, None, unused, None)
    return Summary(shape, list(rows.values()), sum(p.numel() for p in model.parameters() if p.requires_grad))
