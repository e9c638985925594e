"""Ranvier: neural networks for the computer you already have."""

import importlib
from typing import TYPE_CHECKING, Any

from ranvier.core import autograd
from ranvier.core.context import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from ranvier.core.dtypes import float32, float64, int32, int64, uint8
from ranvier.core.errors import GradientError, ShapeError, TraceError
from ranvier.core.ops.creation import arange, from_numpy, full, ones, tensor, zeros
from ranvier.core.ops.elementwise import exp, log, relu, sigmoid, tanh, where
from ranvier.core.ops.matmul import matmul
from ranvier.core.ops.movement import cat, stack
from ranvier.core.random import Generator, manual_seed, rand, randn
from ranvier.core.tensor import Tensor

if TYPE_CHECKING:
    from ranvier import distributions, nn, optim, utils, vision
    from ranvier.io import load, save
    from ranvier.runtime import compile
    from ranvier.training import fit, mc_dropout, predict, summary

# These load on first use, so that `import ranvier` costs little more than NumPy.
_PACKAGES = {"distributions", "nn", "optim", "utils", "vision"}
_HOMES = {"compile": "runtime", "save": "io", "load": "io"} | dict.fromkeys(
    ["fit", "mc_dropout", "predict", "summary"], "training"
)


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"ranvier.{name}")
    if name not in _HOMES:
        raise AttributeError(f"ranvier has no {name!r}.")
    value = globals()[name] = getattr(importlib.import_module(f"ranvier.{_HOMES[name]}"), name)
    return value
