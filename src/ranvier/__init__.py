"""Ranvier: neural networks for the computer you already have."""

# Everything imported here is the public interface.
# ruff: noqa: F401
# mypy: implicit-reexport

import importlib
from math import e, inf, nan, pi
from typing import TYPE_CHECKING, Any

from numpy import dtype, finfo, iinfo

from ranvier import accelerator, autograd, cuda, linalg
from ranvier.backends import mps
from ranvier.core import executor as _executor
from ranvier.core import random
from ranvier.core.context import enable_grad, inference_mode, is_grad_enabled, no_grad, set_grad_enabled
from ranvier.core.devices import device, use_deterministic_algorithms
from ranvier.core.dispatch import is_tensor
from ranvier.core.dtypes import bool_, float32, float64, get_default_dtype, int8, int16, int32, int64, uint8
from ranvier.core.errors import GradientError, ShapeError, TraceError
from ranvier.core.gradcheck import gradcheck
from ranvier.core.methods import with_out as _with_out
from ranvier.core.ops.angles import acos, asin, atan, atan2
from ranvier.core.ops.arrangement import (
    broadcast_tensors,
    chunk,
    diag,
    diagonal,
    hstack,
    meshgrid,
    repeat_interleave,
    roll,
    split,
    tile,
    trace,
    tril,
    triu,
    unbind,
    vstack,
)
from ranvier.core.ops.creation import (
    BoolTensor,
    ByteTensor,
    DoubleTensor,
    FloatTensor,
    IntTensor,
    LongTensor,
    Size,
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
from ranvier.core.ops.cumulative import cumprod, cumsum, prod
from ranvier.core.ops.einsum import einsum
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
    atanh,
    ceil,
    clamp_max,
    clamp_min,
    cosh,
    fmod,
    isclose,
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
    logit,
    masked_fill,
    nan_to_num,
    reciprocal,
    rsqrt,
    sinh,
    square,
    tan,
    trunc,
)
from ranvier.core.ops.inspection import (
    allclose,
    argwhere,
    bincount,
    equal,
    histc,
    histogram,
    masked_select,
    nonzero,
    unique,
)
from ranvier.core.ops.matmul import addmm, bmm, dot, matmul, mm, mv, outer
from ranvier.core.ops.matrices import det
from ranvier.core.ops.matrices import inv as inverse
from ranvier.core.ops.movement import (
    cat,
    flatten,
    flip,
    movedim,
    narrow,
    permute,
    reshape,
    squeeze,
    stack,
    t,
    transpose,
    unflatten,
    unsqueeze,
)
from ranvier.core.ops.ordering import argsort, median, quantile, searchsorted, sort, topk
from ranvier.core.ops.reduction import all, amax, amin, any, argmax, argmin, count_nonzero, mean, sum
from ranvier.core.ops.selection import gather, index_add, index_fill, index_select, scatter, scatter_add, select, take
from ranvier.core.ops.shorthands import column_stack, diag_embed, diff, dist, isin, logspace, ravel, rot90
from ranvier.core.ops.statistics import (
    cdist,
    log_softmax,
    logsumexp,
    max,
    min,
    norm,
    softmax,
    std,
    std_mean,
    var,
    var_mean,
)
from ranvier.core.printing import set_printoptions
from ranvier.core.random import (
    Generator,
    bernoulli,
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    multinomial,
    normal,
    rand,
    rand_like,
    randint,
    randint_like,
    randn,
    randn_like,
    randperm,
    seed,
    set_rng_state,
)
from ranvier.core.tensor import Tensor
from ranvier.settings import (
    get_default_device,
    get_num_threads,
    set_default_device,
    set_default_dtype,
    set_default_tensor_type,
    set_float32_matmul_precision,
    set_num_threads,
)

if TYPE_CHECKING:
    from ranvier import backends, classic, data, distributions, estimators, io, nn, optim, training, utils, vision
    from ranvier.io import load, save
    from ranvier.runtime import compile
    from ranvier.training import fit, mc_dropout, predict, summary

add, sub, mul, div = _with_out(add), _with_out(sub), _with_out(mul), _with_out(div)
matmul, mm = _with_out(matmul), _with_out(mm)

# PyTorch's other names for the same things.
float, double, long, int, short, bool = float32, float64, int64, int32, int16, bool_
concat = concatenate = cat
arccos, arcsin, arctan, arctan2 = acos, asin, atan, atan2
xpu = mps
absolute, clip, divide, multiply, subtract, swapaxes = abs, clamp, div, mul, sub, transpose
broadcast_to, detach, is_floating_point, numel = Tensor.expand, Tensor.detach, Tensor.is_floating_point, Tensor.numel

_executor.install(lambda: importlib.import_module("ranvier.runtime.eager").execute)

# These load on first use, so that `import ranvier` costs little more than NumPy.
_PACKAGES = {name: name for name in ("backends", "data", "distributions", "io", "nn", "optim", "training", "utils")}
_PACKAGES |= {name: name for name in ("classic", "estimators", "studies", "vision")} | {"onnx": "io.onnx"}
_HOMES = {"compile": "runtime", "save": "io", "load": "io"} | dict.fromkeys(
    ["fit", "mc_dropout", "predict", "summary"], "training"
)


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"ranvier.{_PACKAGES[name]}")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("ranvier")
    if name not in _HOMES:
        raise AttributeError(f"ranvier has no {name!r}.")
    value = globals()[name] = getattr(importlib.import_module(f"ranvier.{_HOMES[name]}"), name)
    return value
