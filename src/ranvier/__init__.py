"""Ranvier: neural networks for the computer you already have."""

# Everything imported here is the public interface.
# ruff: noqa: F401
# mypy: implicit-reexport

import importlib
from typing import TYPE_CHECKING, Any

from ranvier.core import autograd
from ranvier.core.context import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from ranvier.core.devices import device
from ranvier.core.dispatch import is_tensor
from ranvier.core.dtypes import bool_ as bool
from ranvier.core.dtypes import float32, float64, int8, int16, int32, int64, uint8
from ranvier.core.dtypes import float32 as float
from ranvier.core.dtypes import float64 as double
from ranvier.core.dtypes import int32 as int
from ranvier.core.dtypes import int64 as long
from ranvier.core.errors import GradientError, ShapeError, TraceError
from ranvier.core.ops.arrangement import chunk, split, unbind
from ranvier.core.ops.creation import (
    arange,
    as_tensor,
    empty,
    empty_like,
    eye,
    from_numpy,
    full,
    full_like,
    linspace,
    ones,
    ones_like,
    tensor,
    zeros,
    zeros_like,
)
from ranvier.core.ops.elementwise import (
    abs,
    add,
    bitwise_and,
    bitwise_not,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    broadcast_shapes,
    clamp,
    clone,
    cos,
    div,
    eq,
    erf,
    exp,
    expm1,
    floor,
    floor_divide,
    ge,
    gt,
    isfinite,
    le,
    log,
    log1p,
    lt,
    maximum,
    minimum,
    mul,
    ne,
    neg,
    pow,
    relu,
    remainder,
    round,
    sigmoid,
    sign,
    sin,
    sqrt,
    sub,
    tanh,
    where,
)
from ranvier.core.ops.formulas import (
    addcdiv,
    addcmul,
    ceil,
    clamp_max,
    clamp_min,
    isinf,
    isnan,
    lerp,
    log2,
    log10,
    logaddexp,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    masked_fill,
    reciprocal,
    rsqrt,
    square,
    tan,
)
from ranvier.core.ops.matmul import matmul
from ranvier.core.ops.movement import cat, flatten, flip, narrow, permute, reshape, squeeze, stack, transpose, unsqueeze
from ranvier.core.ops.ordering import argsort
from ranvier.core.ops.reduction import all, amax, amin, any, argmax, argmin, mean, sum
from ranvier.core.ops.selection import gather, scatter, scatter_add
from ranvier.core.ops.statistics import log_softmax, logsumexp, max, min, norm, softmax, std, var
from ranvier.core.random import (
    Generator,
    bernoulli,
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    normal,
    rand,
    rand_like,
    randint,
    randint_like,
    randn,
    randn_like,
    randperm,
    set_rng_state,
)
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
