"""Running totals, and products."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ranvier.core.autograd import linear
from ranvier.core.dispatch import apply
from ranvier.core.dtypes import DType, float64
from ranvier.core.graph import Primitive
from ranvier.core.ops.movement import along, as_dim, cat, embed, flatten, flip, narrow, numpy_names, squeeze
from ranvier.core.ops.reduction import widened

if TYPE_CHECKING:
    from ranvier.core.tensor import Tensor

# A compiled function hands this to NumPy. A float32 running total would drift.
CUMSUM = Primitive(
    "cumsum",
    lambda x, dim: (x.shape, x.dtype),
    lambda x, dim: x.cumsum(dim, float64 if x.dtype.kind == "f" else x.dtype).astype(x.dtype, copy=False),
    lambda _, g, out, x, dim: flip(cumsum(flip(g, dim), dim), dim),
)
linear(CUMSUM)


@numpy_names
def cumsum(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """The running total along `dim`."""
    x, dim = widened(input, dtype), as_dim(dim, input.ndim)
    return apply(CUMSUM, x, dim=dim) if x.ndim else x.clone()


# Both products take log n rounds of plain multiplication, so their gradients need no division and survive zeros.


@numpy_names
def cumprod(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """The running product along `dim`."""
    x, dim = widened(input, dtype).clone(), as_dim(dim, input.ndim)
    size, reach = x.shape[dim] if x.ndim else 1, 1
    while reach < size:
        x = x * embed(narrow(x, dim, 0, size - reach), x.shape, along(x.shape, dim, range(reach, size)), fill=1)
        reach *= 2
    return x


@numpy_names
def prod(input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    """The product."""
    if dim is None or not input.ndim:
        return prod(flatten(input), 0, dtype=dtype)
    x, dim = widened(input, dtype).clone(), as_dim(dim, input.ndim)
    while (size := x.shape[dim]) != 1:
        if size % 2 or not size:
            x = cat([x, x.new_ones(*x.shape[:dim], 1, *x.shape[dim + 1 :])], dim)
        else:
            first, second = x.chunk(2, dim)
            x = first * second
    return x if keepdim else squeeze(x, dim)
