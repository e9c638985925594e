"""`rv.save` and `rv.load`."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from ranvier.core import cell
from ranvier.core.devices import Device, checked
from ranvier.core.dtypes import as_dtype, float32
from ranvier.core.graph import Array
from ranvier.core.tensor import Tensor
from ranvier.io.atomic import replacing
from ranvier.io.container import pack, unpack
from ranvier.io.modules import SavedModule
from ranvier.io.values import Reader, Writer
from ranvier.nn.module import Module

File = str | os.PathLike[str] | IO[bytes]


def save(obj: Any, f: File) -> None:
    """Write a model, or tensors, arrays, numbers and text in nested dicts, lists and tuples, as one safetensors file.

    An earlier file of that name is replaced only once the new one is complete.
    """
    if not isinstance(f, str | os.PathLike) and not hasattr(f, "write"):
        raise TypeError(f"save takes the object and then a path, but the second argument is a {type(f).__name__}.")
    writer = Writer()
    try:
        description = json.dumps(writer.describe(obj), separators=(",", ":"))
    except RecursionError:
        raise ValueError("Cannot save a list or dict that contains itself, or is nested hundreds deep.") from None
    data = pack(description, writer.arrays)
    if isinstance(f, str | os.PathLike):
        with replacing(f) as temporary:
            temporary.write_bytes(data)
    else:
        f.write(data)


def load(
    f: File,
    map_location: Any = None,
    *,
    weights_only: bool | None = None,
    module: Module | Callable[[], Module] | None = None,
) -> Any:
    """Read what `save` wrote, or any other safetensors file as a dict of tensors. No code from the file is run.

    `module`, a model or a class that needs no arguments, is filled with the weights in the file and is returned in
    their place. If anything is wrong with the file, it is left as it was.
    """
    if isinstance(map_location, Device):  # A dict or a function maps from devices that our files never name.
        checked(map_location)
    if isinstance(f, str | os.PathLike):
        description, arrays = unpack(Path(f).expanduser().read_bytes(), str(f))
    else:
        description, arrays = unpack(f.read(), "The file")

    def read(restore: Callable[[SavedModule], Any]) -> Any:
        if description is None:
            return {name: _foreign_tensor(array) for name, array in sorted(arrays.items())}
        return Reader(arrays, restore).make(json.loads(description))

    if module is None:
        return read(SavedModule.rebuilt)
    model = module if isinstance(module, Module) else module()
    states: list[Mapping[str, Any]] = []

    def claim(saved: SavedModule) -> Module:
        states.append(saved.state)
        return model

    contents = read(claim)
    if len(states) > 1:
        raise ValueError(f"module= fills one model, but the file has {len(states)}. Save their .state_dict() instead.")
    if not states and not _is_state_dict(contents):
        held = f"a dict of {list(contents)}" if isinstance(contents, Mapping) else f"a {type(contents).__name__}"
        raise ValueError(
            f"module= needs a file with a model or a state dict, but this one has {held}.\n"
            "Load it without module=, and give the right part to model.load_state_dict."
        )
    model.load_state_dict(states[0] if states else contents)
    return contents if states else model


def _is_state_dict(contents: Any) -> bool:
    return isinstance(contents, Mapping) and all(isinstance(x, Tensor | np.ndarray) for x in contents.values())


def _foreign_tensor(array: Array) -> Tensor:
    dtype = float32 if array.dtype == np.float16 else as_dtype(array.dtype)
    return cell.wrap(array.astype(dtype, copy=False))
