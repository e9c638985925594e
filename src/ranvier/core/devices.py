"""Devices. Every tensor is on the CPU; this is here so that code which says so runs unchanged."""

from __future__ import annotations

from typing import Any

from ranvier.core.dtypes import DType, as_dtype

_KINDS = ("cpu", "cuda", "mps", "xpu", "meta")


class device:
    """The name of a place for tensors, such as "cpu" or "cuda:0". Only the CPU can hold one."""

    def __init__(self, type: str | device, index: int | None = None) -> None:
        self.type, _, number = str(type).partition(":")
        if self.type not in _KINDS or (number and not number.isdecimal()):
            raise ValueError(f"{type!r} does not name a device. Use 'cpu'.")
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


def require_cpu(wanted: Device) -> None:
    """Refuse any device but the CPU. A bare number means a GPU, as in PyTorch."""
    if wanted is not None and (isinstance(wanted, int) or device(wanted).type != "cpu"):
        raise RuntimeError(
            f"Device {str(wanted)!r} was asked for, but Ranvier keeps all tensors on the CPU.\n"
            "Write device = 'cuda' if rv.cuda.is_available() else 'cpu'."
        )


def requested_dtype(
    *targets: Any, device: Device = None, dtype: Any = None, non_blocking: bool = False
) -> DType | None:
    """The type, if any, that the arguments of `.to()` ask for: a device, a type, both, or a tensor to match."""
    require_cpu(device)
    for target in targets:
        if isinstance(target, bool):  # non_blocking, which means nothing on one device.
            continue
        if isinstance(target, Device):
            require_cpu(target)
        else:
            dtype = target if isinstance(target, type) else getattr(target, "dtype", target)
    return None if dtype is None else as_dtype(dtype)


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Every operation is deterministic already, so there is nothing to turn on."""
