"""`rv.save` and `rv.load`."""

import io
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ranvier.core import cell
from ranvier.core.devices import Device, checked
from ranvier.core.dtypes import SUPPORTED, DType, float32, int32
from ranvier.core.graph import Array
from ranvier.core.tensor import Tensor
from ranvier.io.atomic import File, write
from ranvier.io.container import FormatError, pack, unpack
from ranvier.io.modules import SavedModule, WeightsOnlyError
from ranvier.io.values import Reader, Writer
from ranvier.nn.module import Module

_WIDER: dict[DType, DType] = {np.dtype(np.float16): float32, np.dtype(np.uint16): int32}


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
    write(pack(description, writer.arrays), f)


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
    is_path = isinstance(f, str | os.PathLike)
    if not is_path and (not hasattr(f, "read") or isinstance(f, io.TextIOBase)):
        raise TypeError(f'load takes a path, or a file opened with "rb", but got a {type(f).__name__}.')
    source = str(f) if is_path else "The file"
    description, arrays = unpack(_contents(f), source)

    def read(restore: Callable[[SavedModule], Any]) -> Any:
        if description is None:
            return {name: _foreign_tensor(array, source) for name, array in sorted(arrays.items())}
        try:
            return Reader(arrays, restore).make(json.loads(description))
        except (FormatError, WeightsOnlyError, ImportError):
            raise
        except Exception as error:  # A description reaches many constructors, each with its own ways to fail.
            raise FormatError.damaged(source, error) from error

    if module is None:
        return read(SavedModule.rebuilt)
    model = module if isinstance(module, Module) else module()
    states: list[Mapping[str, Any]] = []

    def claim(saved: SavedModule) -> Module:
        states.append({key: cell.snapshot(tensor) for key, tensor in saved.state.items()})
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


def _contents(f: File) -> bytes:
    return Path(f).expanduser().read_bytes() if isinstance(f, str | os.PathLike) else f.read()


def _is_state_dict(contents: Any) -> bool:
    return isinstance(contents, Mapping) and all(isinstance(x, Tensor | np.ndarray) for x in contents.values())


def _foreign_tensor(array: Array, source: str) -> Tensor:
    dtype = _WIDER.get(array.dtype, array.dtype)
    if dtype not in SUPPORTED:
        raise FormatError(f"{source} holds values of type {dtype}, which a tensor cannot. Save them as float32.")
    return cell.wrap(array.astype(dtype, copy=False))
