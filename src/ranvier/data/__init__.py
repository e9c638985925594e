"""Public data sets as NumPy arrays: `ranvier.data.load("mnist")`."""

from ranvier.data.catalog import NAMES, LabelledImages, load
from ranvier.data.errors import DataError

__all__ = ["NAMES", "DataError", "LabelledImages", "load"]
