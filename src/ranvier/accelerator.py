"""The questions that scripts ask `torch.accelerator`."""

from ranvier.core.devices import device
from ranvier.cuda import device_count, is_available

__all__ = ["current_accelerator", "device_count", "is_available"]


def current_accelerator(check_available: bool = False) -> device | None:
    return device("cuda") if is_available() else None
