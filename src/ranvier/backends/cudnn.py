"""Settings that PyTorch scripts make. None can change a result here, so they are accepted and ignored."""

benchmark = False
deterministic = True
enabled = False


def is_available() -> bool:
    return False
