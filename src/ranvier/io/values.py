"""Between Python values and a JSON description with named arrays. Only the kinds here can be made from a file."""

import argparse
import base64
import math
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from ranvier.core import cell
from ranvier.core.devices import device
from ranvier.core.dtypes import as_dtype
from ranvier.core.graph import Array
from ranvier.core.tensor import Tensor
from ranvier.io.container import FormatError
from ranvier.io.kinds import OBJECTS, class_of, kind_of
from ranvier.io.modules import SavedModule
from ranvier.nn.module import Module
from ranvier.nn.parameter import Parameter

# Kinds that are saved as one simpler value: the class, the way to that value, and the way back.
_SIMPLE: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),  # JSON has no infinity or NaN.
    "tuple": (tuple, list, tuple),
    "set": (set, list, set),
    "bytes": (bytes, lambda value: base64.b64encode(value).decode(), base64.b64decode),
    "path": (PurePath, PurePath.as_posix, Path),
    "dtype": (np.dtype, str, np.dtype),
    "device": (device, str, device),
    "namespace": (argparse.Namespace, vars, lambda fields: argparse.Namespace(**fields)),
}
_DICTS = {"dict": dict, "ordered dict": OrderedDict}
_SPARSE = ("csr_matrix", "csr_array", "csc_matrix", "csc_array")
_RESERVED = "__metadata__"

Place = tuple[Any, ...]  # The keys that lead to a value.


class Writer:
    """Describes values, and collects their arrays under dotted names, so that a state dict keeps its own."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}

    def describe(self, value: Any, place: Place = ()) -> Any:
        if isinstance(value, Tensor):
            key = self._keep(cell.peek(value, "Saving"), place)
            kind = "parameter" if isinstance(value, Parameter) else "tensor"
            return {"kind": kind, "name": key, "requires_grad": value.requires_grad}
        if isinstance(value, str | int | None) or (type(value) is float and math.isfinite(value)):
            return value
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf" and value.itemsize <= 8:
            if isinstance(value, np.generic):
                return {"kind": "scalar", "dtype": value.dtype.name, "value": self.describe(value.item())}
            if not np.ma.isMaskedArray(value):
                return {"kind": "array", "name": self._keep(value, place)}
        if type(value) is np.ndarray and value.dtype.kind in "UO":
            items = self.describe(value.reshape(-1).tolist(), place)
            return {"kind": "object array", "dtype": value.dtype.str, "shape": value.shape, "items": items}
        if isinstance(value, list):
            return [self.describe(item, (*place, index)) for index, item in enumerate(value)]
        if isinstance(value, Mapping):
            kind = "ordered dict" if isinstance(value, OrderedDict) else "dict"
            return {"kind": kind, "items": self._pairs(value.items(), place)}
        if isinstance(value, Module):
            # The state takes the module's own place, so that the file is also a state dict for other libraries.
            return {"kind": "module"} | {k: self.describe(v, place) for k, v in vars(SavedModule.of(value)).items()}
        if name := kind_of(type(value), OBJECTS):
            return {"kind": "object", "class": name, "state": self.describe(value.__getstate__(), place)}
        if type(value).__name__ in _SPARSE and type(value).__module__.startswith("scipy.sparse"):
            parts = {part: getattr(value, part) for part in ("data", "indices", "indptr", "shape")}
            return {"kind": "sparse", "class": type(value).__name__, "parts": self.describe(parts, place)}
        for kind, (cls, simplified, _) in _SIMPLE.items():
            if isinstance(value, cls):
                return {"kind": kind, "value": self.describe(simplified(value), place)}
        what = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else f"a {type(value).__name__}"
        repair = "Save its .state_dict()" if hasattr(value, "state_dict") else "Convert it to tensors, dicts or lists"
        raise TypeError(f"Cannot save obj{''.join(f'[{key!r}]' for key in place)}, which is {what}.\n{repair}.")

    def _pairs(self, items: Iterable[tuple[Any, Any]], place: Place) -> list[list[Any]]:
        return [[self.describe(key, place), self.describe(item, (*place, key))] for key, item in items]

    def _keep(self, array: Array, place: Place) -> str:
        name = ".".join(map(str, place)).encode(errors="replace").decode() or "value"
        while name in self.arrays or name == _RESERVED:
            name += "'"
        self.arrays[name] = array
        return name


class Reader:
    """Makes the values that a description stands for. `restore` is what turns a saved module into a live one."""

    def __init__(self, arrays: Mapping[str, Array], restore: Callable[[SavedModule], Any]) -> None:
        self.arrays, self.restore = arrays, restore

    def make(self, node: Any) -> Any:
        match node:
            case list():
                return [self.make(item) for item in node]
            case {"kind": "tensor" | "parameter" as kind, "name": name, "requires_grad": requires_grad}:
                as_dtype(self.arrays[name].dtype)
                tensor = cell.wrap(self.arrays[name])
                return (Parameter(tensor, False) if kind == "parameter" else tensor).requires_grad_(requires_grad)
            case {"kind": "array", "name": name}:
                return self.arrays[name]
            case {"kind": "scalar", "dtype": dtype, "value": value} if np.dtype(dtype).kind in "biuf":
                return np.dtype(dtype).type(self.make(value))
            case {"kind": "object array", "dtype": dtype, "shape": shape, "items": items}:
                return np.fromiter(self.make(items), object).astype(dtype).reshape(shape)
            case {"kind": kind, "items": items} if kind in _DICTS:
                return _DICTS[kind](self.make(items))
            case {"kind": "module", **fields}:
                return self.restore(SavedModule(**{str(name): self.make(field) for name, field in fields.items()}))
            case {"kind": "object", "class": name, "state": state}:
                return _revived(class_of(name, OBJECTS), self.make(state))
            case {"kind": "sparse", "class": name, "parts": parts} if name in _SPARSE:
                return _sparse(name, **self.make(parts))
            case {"kind": kind, "value": value} if kind in _SIMPLE:
                return _SIMPLE[kind][2](self.make(value))
            case dict():
                raise FormatError.unknown(f"a value of kind {node.get('kind')!r}")
        return node


def _revived(cls: type, state: dict[str, Any]) -> Any:
    made: Any = object.__new__(cls)
    getattr(made, "__setstate__", vars(made).update)(state)
    return made


def _sparse(name: str, data: Array, indices: Array, indptr: Array, shape: tuple[int, int]) -> Any:
    import scipy.sparse

    matrix = getattr(scipy.sparse, name)((data, indices, indptr), shape=shape)
    matrix.check_format()  # Native code trusts these indices.
    return matrix
