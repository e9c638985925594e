"""The questions that scripts ask `torch.cuda`. Tensors here are always on the CPU."""


def is_available() -> bool:
    return False


def device_count() -> int:
    return 0


def manual_seed(seed: int) -> None:
    """There is no GPU stream to seed, so as in PyTorch without a GPU this does nothing."""


def empty_cache() -> None:
    """There is no GPU memory to free."""


manual_seed_all = manual_seed
