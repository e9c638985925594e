"""A fitted table model as one ONNX graph, from raw columns to answers."""

import json
from typing import Any

import numpy as np

import ranvier as rv
from ranvier import Tensor, nn
from ranvier.core.graph import Array
from ranvier.estimators.columns import BLANK, CYCLES, FIRST_CATEGORY, OTHER, Column
from ranvier.estimators.encoder import CLIP, FARTHEST, TableEncoder
from ranvier.estimators.network import TableNetwork
from ranvier.estimators.targets import Amounts, Classes, Targets
from ranvier.io.onnx.translation import inline
from ranvier.io.onnx.writer import Value, Writer, save
from ranvier.training.probe import in_mode

_SECONDS_A_DAY = np.float64(86_400)


def export(encoder: TableEncoder, network: nn.Module, targets: Targets, path: Any) -> None:
    onnx = Writer()
    is_matrix = not hasattr(encoder, "feature_names_in_") and not any(
        column.kind in ("category", "date") for column in encoder.columns_
    )
    amounts, codes = _matrix_input(onnx, encoder) if is_matrix else _column_inputs(onnx, encoder)
    inputs, examples = [_scaled(onnx, amounts, encoder)], [np.zeros((2, len(encoder.scales_) or 1), np.float32)]
    if codes:
        inputs.append(onnx("Concat", *codes, axis=1))
        examples.append(np.zeros((2, len(codes)), np.int64))
    counts = encoder.category_counts

    def forward(numbers: Tensor, *codes: Tensor) -> Tensor:
        if isinstance(network, TableNetwork):
            return network(numbers, *codes)
        flags = [(codes[0][:, column, None] == rv.arange(count)).float() for column, count in enumerate(counts)]
        return network(rv.cat([numbers, *flags], 1)).reshape(-1, targets.outputs)

    with in_mode(network, training=False):
        (outputs,) = inline(onnx, forward, inputs, examples)
    notes = {}
    if isinstance(targets, Amounts):
        _amount_outputs(onnx, outputs, targets)
    else:
        _class_outputs(onnx, outputs, targets)
        notes["classes"] = json.dumps([labels.tolist() for labels in targets.labels], default=str)
    save(onnx.model("table model", notes), path)


def _matrix_input(onnx: Writer, encoder: TableEncoder) -> tuple[Value, list[str]]:
    """One input for a table of numbers whose columns have no names."""
    matrix = onnx.input("X", np.dtype(np.float64), ["batch", encoder.n_features_in_])
    if encoder.is_sparse_:
        return matrix, []
    with_flags = onnx("Concat", matrix, onnx.cast(onnx("IsNaN", matrix), np.float64), axis=1)
    chosen = [
        position + part * encoder.n_features_in_
        for position, column in enumerate(encoder.columns_)
        for part in range(len(column.number_names))
    ]
    return onnx("Gather", with_flags, chosen or [0], axis=1), []


def _column_inputs(onnx: Writer, encoder: TableEncoder) -> tuple[Value, list[str]]:
    """An input for each column that is used: text for categories, and otherwise float64."""
    amounts, codes = [], []
    used = [(position, column) for position, column in enumerate(encoder.columns_) if column.kind != "ignored"]
    if not used:
        raise ValueError("The model uses none of the table's columns, so an ONNX graph would have no input.")
    for position, column in used:
        dtype = np.dtype(object if column.kind == "category" else np.float64)
        values = onnx("Unsqueeze", onnx.input(column.name or f"x{position}", dtype, ["batch"]), [1])
        if column.kind == "category":
            codes.append(_codes(onnx, values, column))
        else:
            amounts += _numbers(onnx, values, column)
    return onnx("Concat", *amounts, axis=1) if amounts else onnx.cast(codes[0], np.float64), codes


def _codes(onnx: Writer, values: str, column: Column) -> str:
    codes = [BLANK if column.blanks else OTHER, *range(FIRST_CATEGORY, FIRST_CATEGORY + len(column.categories))]
    lookup = {"keys_strings": ["", *column.categories], "values_int64s": codes, "default_int64": OTHER}
    return onnx("LabelEncoder", values, domain="ai.onnx.ml", **lookup)


def _numbers(onnx: Writer, values: str, column: Column) -> list[str]:
    parts = [onnx("Div", values, _SECONDS_A_DAY) if column.kind == "date" else values]
    for length in (np.float64(CYCLES[cycle]) for cycle in column.cycles):
        parts.append(onnx("Sub", parts[0], onnx("Mul", onnx("Floor", onnx("Div", parts[0], length)), length)))
    return [*parts, onnx.cast(onnx("IsNaN", values), np.float64)] if column.blanks else parts


def _scaled(onnx: Writer, amounts: Value, encoder: TableEncoder) -> str:
    # A table with no numbers gives its network one zero, which an infinite scale makes of anything.
    centres, scales = (encoder.centres_, encoder.scales_) if len(encoder.scales_) else (np.zeros(1), np.full(1, np.inf))
    z = onnx("Div", onnx("Sub", amounts, centres), scales)
    z = onnx("Clip", onnx("Where", onnx("IsNaN", z), np.float64(0), z), np.float64(-FARTHEST), np.float64(FARTHEST))
    softening = onnx("Sqrt", onnx("Add", onnx("Div", onnx("Mul", z, z), np.float64(CLIP**2)), np.float64(1)))
    return onnx.cast(onnx("Div", z, softening), np.float32)


def _output(onnx: Writer, name: str, value: str, dtype: Any, *sizes: int) -> None:
    while any(name == taken.name for taken in onnx.inputs):
        name += "_"
    onnx.output(name, value, np.dtype(dtype), ["batch", *sizes])


def _amount_outputs(onnx: Writer, outputs: Value, targets: Amounts) -> None:
    amounts = onnx("Add", onnx("Mul", onnx.cast(outputs, np.float64), targets.scales), targets.means)
    if targets.outputs == 1:
        _output(onnx, "prediction", onnx("Squeeze", amounts, [1]), np.float64)
    else:
        _output(onnx, "prediction", amounts, np.float64, targets.outputs)


def _class_outputs(onnx: Writer, outputs: Value, targets: Classes) -> None:
    if targets.are_flags:
        _output(onnx, "prediction", onnx.cast(onnx("Greater", outputs, np.float32(0)), np.int64), int, targets.count)
        _output(onnx, "probabilities", onnx("Sigmoid", outputs), np.float32, targets.count)
        return
    logits = onnx("Reshape", outputs, [-1, targets.count, targets.outputs // targets.count])
    if targets.most <= 2:
        logits = onnx("Pad", logits, [0, 0, 1, 0, 0, 0])  # The first class's logit is 0.
    for number, labels in enumerate(map(_storable, targets.labels)):
        own = onnx("Slice", onnx("Gather", logits, number, axis=1), [0], [len(labels)], [1])
        suffix = f"_{number}" if targets.count > 1 else ""
        best = onnx("Gather", labels, onnx("ArgMax", own, axis=1, keepdims=0))
        _output(onnx, f"prediction{suffix}", best, labels.dtype)
        _output(onnx, f"probabilities{suffix}", onnx("Softmax", own, axis=1), np.float32, len(labels))


def _storable(labels: Array) -> Array:
    plain = np.array(labels.tolist())
    return plain if plain.dtype.kind in "biuf" else np.array([str(label) for label in labels], object)
