"""The global settings that PyTorch scripts begin with."""

import os
from typing import Any

from ranvier.core.devices import CPU, Device, checked, device, placement
from ranvier.core.dtypes import float32

# `threads` is imported late, since it loads the compiler.


def get_num_threads() -> int:
    """How many threads compiled code runs on."""
    from ranvier.backends.cpu.threads import available_threads, team

    return team().threads if team.cache_info().currsize else available_threads()


def set_num_threads(count: int) -> None:
    """Set RANVIER_THREADS. The threads start when native code first runs, and their number is fixed from then on."""
    if not isinstance(count, int) or count < 1:
        raise ValueError(f"The number of threads must be a positive whole number, but got {count!r}.")
    os.environ["RANVIER_THREADS"] = str(count)


def get_default_device() -> device:
    return placement.default


def set_default_device(device: Device) -> None:
    """Where compiled functions run if neither they nor their tensors name a device."""
    placement.default, placement.changes = checked(device) or CPU, object()


def set_default_dtype(d: Any) -> None:
    """Accept float32 or `FloatTensor`, which is the default already, and refuse any other."""
    if getattr(d, "dtype", d) != float32:
        raise ValueError(f"The default type is always float32, but got {d}. Use dtype= and model.double().")


def set_float32_matmul_precision(precision: str) -> None:
    """Each choice permits full float32, which is what is used. For less, see `precision` in `rv.compile`."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"precision must be 'highest', 'high' or 'medium', but got {precision!r}.")


set_default_tensor_type = set_default_dtype
