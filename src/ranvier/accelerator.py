"""The questions that scripts ask `torch.accelerator`. Tensors here are always on the CPU."""

from ranvier.cuda import device_count, is_available

__all__ = ["current_accelerator", "device_count", "is_available"]


def current_accelerator(check_available: bool = False) -> None:
    return None
