"""Tools around a training loop."""

from ranvier.utils import data

__all__ = ["data"]
