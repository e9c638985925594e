"""Putting an ONNX graph together."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ranvier.core.dtypes import DType
from ranvier.core.extras import require
from ranvier.core.graph import Array
from ranvier.io.atomic import File, write
from ranvier.io.onnx.errors import ExportError

OPSET = 18

Value = str | Array  # The name of what a node computes, or a constant.
Axes = Sequence[int | str | None]  # Each is a size, the name of one that varies, or unknown.


class Writer:
    """The nodes and constants of one graph. A graph inside another shares its `numbers`, which keep names apart."""

    def __init__(self, numbers: Iterator[int] | None = None) -> None:
        self.onnx, self.numbers = require("onnx", "onnx"), numbers or itertools.count()
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []
        self._nodes: list[Any] = []
        self._constants: dict[int, tuple[Array, str]] = {}  # By the id of the array, which this keeps alive.

    def fresh(self, stem: str) -> str:
        return f"/{stem}_{next(self.numbers)}"

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and name its result. An input is a `Value`, a NumPy scalar, or whole numbers."""
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, results: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        names = [self.fresh(operator) for _ in range(results)]
        self._nodes.append(self.onnx.helper.make_node(operator, [*map(self._name, inputs)], names, **attributes))
        return names

    def cast(self, value: Value, dtype: Any) -> str:
        return self("Cast", value, to=self._type(dtype))

    def input(self, name: str, dtype: DType, axes: Axes | None = None) -> str:
        self.inputs.append(self.onnx.helper.make_tensor_value_info(name, self._type(dtype), axes))
        return name

    def output(self, name: str, value: Value, dtype: DType, axes: Axes | None = None) -> None:
        self._nodes.append(self.onnx.helper.make_node("Identity", [self._name(value)], [name]))
        self.outputs.append(self.onnx.helper.make_tensor_value_info(name, self._type(dtype), axes))

    def graph(self, name: str) -> Any:
        constants = [self.onnx.numpy_helper.from_array(*named) for named in self._constants.values()]
        return self.onnx.helper.make_graph(self._nodes, name, self.inputs, self.outputs, constants)

    def model(self, name: str, notes: Mapping[str, str] | None = None) -> Any:
        """The whole model, with `notes` as its metadata."""
        size = sum(array.nbytes for array, _ in self._constants.values())
        if size > self.onnx.checker.MAXIMUM_PROTOBUF:
            raise ExportError(f"An ONNX file holds at most 2 GB, but this model's weights take {size / 1e9:.1f} GB.")
        if not all(isinstance(text, str) for entry in (notes or {}).items() for text in entry):
            raise TypeError(f"ONNX's metadata is text, but got {notes!r:.80}. Convert values with json.dumps.")
        helper, versions = self.onnx.helper, {"": OPSET, "ai.onnx.ml": 3}
        opsets = [helper.make_opsetid(d, versions[d]) for d in sorted({"", *(node.domain for node in self._nodes)})]
        model = helper.make_model_gen_version(self.graph(name), opset_imports=opsets, producer_name="Ranvier")
        helper.set_model_props(model, dict(notes or {}))
        return model

    def _type(self, dtype: Any) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value, None if hasattr(value, "dtype") else np.int64)
        return self._constants.setdefault(id(array), (array, self.fresh("constant")))[1]


def save(model: Any, f: File) -> None:
    write(model.SerializeToString(), f)
