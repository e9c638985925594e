"""The questions that scripts ask `torch.cuda`."""

from ranvier.core.devices import gpus


def is_available() -> bool:
    return bool(gpus())


def device_count() -> int:
    return len(gpus())


def manual_seed(seed: int) -> None:
    """Every device draws from the one stream that `rv.manual_seed` seeds, so this does nothing."""


def empty_cache() -> None:
    """XLA manages the device's memory itself."""


def synchronize(device: object = None) -> None:
    """A compiled call returns with its results, so there is nothing to wait for."""


manual_seed_all = manual_seed
