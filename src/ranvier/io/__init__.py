"""Saving and loading, without pickle."""

from ranvier.io.container import FormatError
from ranvier.io.files import load, save

__all__ = ["FormatError", "load", "save"]
