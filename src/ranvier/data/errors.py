"""The error for data that cannot be found or read."""


class DataError(OSError, RuntimeError):
    """Data that is missing or damaged. It is also each of the errors that torchvision code would catch."""
