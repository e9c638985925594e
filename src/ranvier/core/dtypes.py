"""Element types, which are NumPy's, and PyTorch's rules for mixing them."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

DType = np.dtype[Any]

float32: DType = np.dtype(np.float32)
float64: DType = np.dtype(np.float64)
int8: DType = np.dtype(np.int8)
int16: DType = np.dtype(np.int16)
int32: DType = np.dtype(np.int32)
int64: DType = np.dtype(np.int64)
uint8: DType = np.dtype(np.uint8)
uint32: DType = np.dtype(np.uint32)
uint64: DType = np.dtype(np.uint64)
bool_: DType = np.dtype(np.bool_)

SUPPORTED = frozenset({float32, float64, int8, int16, int32, int64, uint8, uint32, uint64, bool_})
_RANK = {"b": 0, "u": 1, "i": 1, "f": 2}


def as_dtype(dtype: Any) -> DType:
    """Check that `dtype` names a type that tensors can hold."""
    resolved = np.dtype(dtype)
    if resolved not in SUPPORTED:
        raise TypeError(
            f"A tensor cannot hold {resolved} values. Convert them to one of {', '.join(sorted(map(str, SUPPORTED)))}."
        )
    return resolved


def dtype_of_number(number: Any) -> DType:
    """The type that a bare Python number takes when nothing else decides."""
    return bool_ if isinstance(number, bool | np.bool_) else int64 if isinstance(number, int | np.integer) else float32


def can_hold(target: DType, source: DType) -> bool:
    """Whether `target` is of the same kind as `source` or a richer one: booleans, integers, floats."""
    return _RANK[target.kind] >= _RANK[source.kind]


@cache
def promote(first: DType, second: DType) -> DType:
    """The richer kind wins whatever its width, so int64 with float32 is float32."""
    if _RANK[first.kind] != _RANK[second.kind]:
        return first if can_hold(first, second) else second
    return np.promote_types(first, second)


def result_dtype(operands: Iterable[tuple[int, DType]]) -> DType:
    """Mix (weight, type) pairs: a lighter operand counts only if it is of a richer kind.

    Tensors with dimensions weigh 2, those without 1, and Python numbers 0.
    """
    (weight, result), *rest = sorted(operands, key=lambda operand: -operand[0])
    for other_weight, other in rest:
        if other_weight == weight:
            result = promote(result, other)
        elif not can_hold(result, other):
            weight, result = other_weight, other
    return result


def get_default_dtype() -> DType:
    """The type of Python floats and of new tensors, which is always float32."""
    return float32
