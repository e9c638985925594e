"""The functions of `ops` as methods and operators of Tensor."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from ranvier.core import cell, dtypes
from ranvier.core.context import Function
from ranvier.core.errors import ShapeError
from ranvier.core.ops import (
    angles,
    arrangement,
    cumulative,
    elementwise,
    formulas,
    indexing,
    inspection,
    matrices,
    movement,
    ordering,
    reduction,
    selection,
    shorthands,
    statistics,
)
from ranvier.core.ops import matmul as products

if TYPE_CHECKING:
    from ranvier.core.dispatch import Operand
    from ranvier.core.tensor import Tensor


def _reflected(function: Callable[[Any, Any], Tensor]) -> Callable[[Tensor, Operand], Tensor]:
    return lambda self, other: function(other, self)


def _converter(dtype: dtypes.DType) -> Callable[[Tensor], Tensor]:
    return lambda self: elementwise.cast(self, dtype)


def _in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = function(self, *args, **kwargs)
        if result._value.shape != self._value.shape:
            raise ShapeError(f"A result of shape {result.shape} cannot be written in place into shape {self.shape}.")
        if result.dtype is not self.dtype:
            if not dtypes.can_hold(self.dtype, result.dtype):
                raise TypeError(
                    f"A {result.dtype} result cannot be written in place into {self.dtype}. Write x = x + y."
                )
            result = elementwise.cast(result, self.dtype)
        cell.assign(self, result)
        return self

    method.__doc__ = f"{function.__doc__} In place."
    return method


def _scale_may_lead(method: Callable[..., Tensor], keyword: str, operands: int) -> Callable[..., Tensor]:
    """Also take the order of older scripts, in which `p.add_(-lr, g)` is `p.add_(g, alpha=-lr)`."""

    def either(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if len(args) > operands:
            return method(self, *args[1:], **{keyword: args[0]}, **kwargs)
        return method(self, *args, **kwargs)

    either.__doc__ = method.__doc__
    return either


def with_out(function: Function) -> Function:
    """Let `function` write its result into the tensor given as `out=`."""

    @functools.wraps(function)
    def writing(*args: Any, out: Tensor | None = None, **kwargs: Any) -> Tensor:
        result = function(*args, **kwargs)
        return result if out is None else _in_place(lambda _: result)(out)

    return cast(Function, writing)


def _rearranging(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        cell.rearrange(self, function(self, *args, **kwargs))
        return self

    return method


class Methods:
    """The part of Tensor that is only a list of names."""

    # Types

    float = _converter(dtypes.float32)
    double = _converter(dtypes.float64)
    long = _converter(dtypes.int64)
    int = _converter(dtypes.int32)
    short = _converter(dtypes.int16)
    char = _converter(dtypes.int8)
    byte = _converter(dtypes.uint8)
    bool = _converter(dtypes.bool_)

    # Shapes

    view = reshape = movement.reshape
    permute = movement.permute
    swapaxes = transpose = movement.transpose
    t = movement.t
    movedim = movement.movedim
    broadcast_to = expand = movement.expand
    flatten = movement.flatten
    unflatten = movement.unflatten
    squeeze = movement.squeeze
    unsqueeze = movement.unsqueeze
    narrow = movement.narrow
    unfold = movement.unfold
    flip = movement.flip
    contiguous = movement.contiguous
    is_contiguous = movement.is_contiguous
    chunk = arrangement.chunk
    unbind = arrangement.unbind
    repeat = arrangement.repeat
    tile = arrangement.tile
    repeat_interleave = arrangement.repeat_interleave
    roll = arrangement.roll
    tril = arrangement.tril
    triu = arrangement.triu
    diagonal = arrangement.diagonal
    diag = arrangement.diag
    diag_embed = shorthands.diag_embed
    diff = shorthands.diff
    dist = shorthands.dist
    ravel = shorthands.ravel
    rot90 = shorthands.rot90
    trace = arrangement.trace

    # Indices

    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem
    gather = selection.gather
    scatter = selection.scatter
    scatter_add = selection.scatter_add
    take = selection.take
    select = selection.select
    index_select = selection.index_select
    index_add = selection.index_add
    index_fill = selection.index_fill
    sort = ordering.sort
    argsort = ordering.argsort
    topk = ordering.topk
    median = ordering.median
    quantile = ordering.quantile
    histc = inspection.histc
    histogram = inspection.histogram
    nonzero = inspection.nonzero
    argwhere = inspection.argwhere
    masked_select = inspection.masked_select
    unique = inspection.unique
    bincount = inspection.bincount
    equal = inspection.equal
    allclose = inspection.allclose

    # Operators

    __add__ = add = elementwise.add
    __sub__ = sub = elementwise.sub
    __mul__ = mul = elementwise.mul
    __truediv__ = div = elementwise.div
    __floordiv__ = floor_divide = elementwise.floor_divide
    __mod__ = remainder = elementwise.remainder
    __pow__ = pow = elementwise.pow
    __pos__ = clone = elementwise.clone
    __neg__ = neg = elementwise.neg
    __abs__ = abs = elementwise.abs
    __and__ = __rand__ = bitwise_and = elementwise.bitwise_and
    __or__ = __ror__ = bitwise_or = elementwise.bitwise_or
    __xor__ = __rxor__ = bitwise_xor = elementwise.bitwise_xor
    __rshift__ = bitwise_right_shift = elementwise.bitwise_right_shift
    __invert__ = bitwise_not = elementwise.bitwise_not
    __lt__ = lt = elementwise.lt
    __le__ = le = elementwise.le
    __gt__ = gt = elementwise.gt
    __ge__ = ge = elementwise.ge
    eq = elementwise.eq
    ne = elementwise.ne
    __matmul__ = matmul = products.matmul
    __radd__ = _reflected(add)
    __rsub__ = _reflected(sub)
    __rmul__ = _reflected(mul)
    __rtruediv__ = _reflected(div)
    __rfloordiv__ = _reflected(floor_divide)
    __rmod__ = _reflected(remainder)
    __rpow__ = _reflected(pow)
    __rmatmul__ = _reflected(matmul)

    # Elementwise functions

    sqrt = elementwise.sqrt
    exp = elementwise.exp
    expm1 = elementwise.expm1
    log = elementwise.log
    log1p = elementwise.log1p
    sin = elementwise.sin
    cos = elementwise.cos
    erf = elementwise.erf
    tanh = elementwise.tanh
    sigmoid = elementwise.sigmoid
    relu = elementwise.relu
    floor = elementwise.floor
    round = elementwise.round
    sign = elementwise.sign
    maximum = elementwise.maximum
    minimum = elementwise.minimum
    clip = clamp = elementwise.clamp
    isfinite = elementwise.isfinite
    square = formulas.square
    reciprocal = formulas.reciprocal
    rsqrt = formulas.rsqrt
    lerp = formulas.lerp
    addcmul = formulas.addcmul
    addcdiv = formulas.addcdiv
    clamp_min = formulas.clamp_min
    clamp_max = formulas.clamp_max
    masked_fill = formulas.masked_fill
    isnan = formulas.isnan
    isinf = formulas.isinf
    isclose = formulas.isclose
    nan_to_num = formulas.nan_to_num
    logical_not = formulas.logical_not
    logical_and = formulas.logical_and
    logical_or = formulas.logical_or
    logical_xor = formulas.logical_xor
    ceil = formulas.ceil
    trunc = formulas.trunc
    fmod = formulas.fmod
    log2 = formulas.log2
    log10 = formulas.log10
    tan = formulas.tan
    sinh = formulas.sinh
    cosh = formulas.cosh
    atanh = formulas.atanh
    asin = angles.asin
    acos = angles.acos
    atan = angles.atan
    atan2 = angles.atan2
    logit = formulas.logit
    logaddexp = formulas.logaddexp

    # Reductions and products

    sum = reduction.sum
    sum_to_size = reduction.sum_to_size
    mean = reduction.mean
    amax = reduction.amax
    amin = reduction.amin
    argmax = reduction.argmax
    argmin = reduction.argmin
    any = reduction.any
    all = reduction.all
    count_nonzero = reduction.count_nonzero
    max = statistics.max
    min = statistics.min
    var = statistics.var
    std = statistics.std
    norm = statistics.norm
    softmax = statistics.softmax
    log_softmax = statistics.log_softmax
    logsumexp = statistics.logsumexp
    cumsum = cumulative.cumsum
    cumprod = cumulative.cumprod
    prod = cumulative.prod
    dot = products.dot
    mv = products.mv
    mm = products.mm
    bmm = products.bmm
    addmm = products.addmm
    outer = products.outer
    inverse = matrices.inv
    det = matrices.det

    # In place

    __iadd__ = _in_place(add)
    __isub__ = _in_place(sub)
    add_ = _scale_may_lead(__iadd__, "alpha", 1)
    sub_ = _scale_may_lead(__isub__, "alpha", 1)
    __imul__ = mul_ = _in_place(mul)
    __itruediv__ = div_ = _in_place(div)
    __ifloordiv__ = floor_divide_ = _in_place(floor_divide)
    __imod__ = remainder_ = _in_place(remainder)
    __ipow__ = pow_ = _in_place(pow)
    __iand__ = bitwise_and_ = _in_place(bitwise_and)
    __ior__ = bitwise_or_ = _in_place(bitwise_or)
    __ixor__ = bitwise_xor_ = _in_place(bitwise_xor)
    lerp_ = _in_place(lerp)
    addcmul_ = _scale_may_lead(_in_place(addcmul), "value", 2)
    addcdiv_ = _scale_may_lead(_in_place(addcdiv), "value", 2)
    masked_fill_ = _in_place(masked_fill)
    scatter_ = _in_place(scatter)
    scatter_add_ = _in_place(scatter_add)
    index_add_ = _in_place(index_add)
    index_fill_ = _in_place(index_fill)
    clamp_ = _in_place(clamp)
    clip_ = _in_place(clip)
    clamp_min_ = _in_place(clamp_min)
    clamp_max_ = _in_place(clamp_max)
    neg_ = _in_place(neg)
    abs_ = _in_place(abs)
    sign_ = _in_place(sign)
    sqrt_ = _in_place(sqrt)
    rsqrt_ = _in_place(rsqrt)
    square_ = _in_place(square)
    reciprocal_ = _in_place(reciprocal)
    exp_ = _in_place(exp)
    log_ = _in_place(log)
    log1p_ = _in_place(log1p)
    erf_ = _in_place(erf)
    sigmoid_ = _in_place(sigmoid)
    tanh_ = _in_place(tanh)
    relu_ = _in_place(relu)
    floor_ = _in_place(floor)
    ceil_ = _in_place(ceil)
    round_ = _in_place(round)
    nan_to_num_ = _in_place(nan_to_num)
    tril_ = _in_place(tril)
    triu_ = _in_place(triu)
    eq_ = _in_place(eq)
    ne_ = _in_place(ne)
    lt_ = _in_place(lt)
    le_ = _in_place(le)
    gt_ = _in_place(gt)
    ge_ = _in_place(ge)
    squeeze_ = _rearranging(squeeze)
    unsqueeze_ = _rearranging(unsqueeze)
    transpose_ = _rearranging(transpose)
    t_ = _rearranging(t)
