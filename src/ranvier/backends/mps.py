"""What PyTorch scripts ask before choosing Apple's GPU, which Ranvier does not use."""


def is_available() -> bool:
    return False


is_built = is_available
