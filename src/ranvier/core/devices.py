"""Devices. A tensor's device says where compiled functions that use it run; eager code always runs on the CPU."""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import numpy as np

from ranvier.core.dtypes import DType, as_dtype
from ranvier.core.extras import require

_KINDS = ("cpu", "cuda", "xla", "mps", "xpu", "meta")


class device:
    """The name of a place for tensors, such as "cpu", "cuda:0", or "xla" for whatever JAX has."""

    def __init__(self, type: str | device, index: int | None = None) -> None:
        self.type, _, number = str(type).partition(":")
        if self.type not in _KINDS or (number and not number.isdecimal()):
            raise ValueError(f"{type!r} does not name a device. Use 'cpu', 'cuda' or 'xla'.")
        self.index = int(number) if number else index

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}{'' if self.index is None else f', index={self.index}'})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


Device = device | str | int | None
CPU = device("cpu")


class DeviceError(RuntimeError, ValueError):
    """A device that this computer does not have."""


# `changes` is replaced whenever a function that was compiled for one device may now belong on another.
placement = SimpleNamespace(default=CPU, changes=object())


@cache
def gpus() -> list[Any]:
    """JAX's CUDA devices. It is slow to import, so it is asked only if it has a plugin."""
    if find_spec("jax_plugins"):
        with suppress(RuntimeError):
            return require("jax", "gpu").devices("cuda")
    return []


def hardware(place: device) -> Any:
    """The JAX device that `place` stands for."""
    found = require("jax", "xla").devices() if place.type == "xla" else gpus() if place.type == "cuda" else []
    if (place.index or 0) >= len(found):
        advice = 'It needs an NVIDIA GPU and pip install ".[gpu]". ' if place.type == "cuda" and not found else ""
        raise DeviceError(
            f"Device {str(place)!r} was asked for, but Ranvier finds none on this computer.\n"
            f"{advice}To use a GPU only where there is one: device = 'cuda' if rv.cuda.is_available() else 'cpu'."
        )
    return found[place.index or 0]


def checked(wanted: Device) -> device | None:
    """The device that was asked for, if any, once it is known to exist. A bare number means a GPU, as in PyTorch."""
    if wanted is None or wanted is CPU:
        return wanted
    place = device("cuda", wanted) if isinstance(wanted, int) else device(wanted)
    if place.type == "cpu":
        return CPU
    hardware(place)
    return place


def requested(
    *targets: Any, device: Device = None, dtype: Any = None, non_blocking: bool = False
) -> tuple[device | None, DType | None]:
    """What the arguments of `.to()` ask for: a device, a type, both, or a tensor to match."""
    for target in targets:
        if isinstance(target, bool):  # non_blocking, which changes no result.
            continue
        if isinstance(target, Device):
            device = target
        elif isinstance(target, type | np.dtype):
            dtype = target
        else:
            device, dtype = getattr(target, "device", device), getattr(target, "dtype", target)
    return checked(device), None if dtype is None else as_dtype(dtype)


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Every operation is deterministic already, so there is nothing to turn on."""
