"""Libraries that only some features need."""

import importlib
from typing import Any


class MissingExtraError(ImportError):
    """A feature needs a library that is not installed."""


def require(module: str, extra: str) -> Any:
    """Import a module, or say in one line which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        message = f'This needs {error.name}. In a clone of Ranvier, run: pip install ".[{extra}]"'
        raise MissingExtraError(message) from None
