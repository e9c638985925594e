"""Rows of an embedding table as values in Numba code, so that `v + g * h` is a few vector instructions.

A table is an array of records, whose type tells the compiler how wide a row is.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from ranvier.core.graph import Array

LINE = 16  # Floats in a cache line.
_VECTOR = ir.VectorType(ir.FloatType(), LINE)
_MAY_FUSE = ("contract",)


def as_table(matrix: Array) -> Array:
    """A copy whose rows are padded with zeros to whole cache lines. `table["row"]` is its matrix."""
    count, size = matrix.shape
    width = -(-size // LINE) * LINE
    memory = np.zeros(count * width + LINE, np.float32)
    table = memory[-memory.ctypes.data // 4 % LINE :][: count * width].view([("row", np.float32, (width,))])
    table["row"][:, :size] = matrix
    return table


class Row(types.Type):
    """An array of vectors, one for each cache line. LLVM makes poor code of a single vector of odd length."""

    def __init__(self, lines: int) -> None:
        super().__init__(f"Row({lines})")
        self.lines, self.layout = lines, ir.ArrayType(_VECTOR, lines)


register_model(Row)(lambda manager, row: models.PrimitiveModel(manager, row, row.layout))


def _row_of(table: Any) -> Row:
    return Row(table.dtype.size // (4 * LINE))


def _addresses(context: Any, builder: Any, table: Any, arguments: Any) -> list[Any]:
    data = context.make_array(table)(context, builder, arguments[0]).data
    first = builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())
    return [builder.gep(first, [cgutils.int32_t(line)]) for line in range(_row_of(table).lines)]


def _lines(builder: Any, rows: Any) -> Any:
    return zip(*(cgutils.unpack_tuple(builder, row) for row in rows))


def _pick(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(cgutils.int32_t, len(lanes))(list(lanes)))


def _products(builder: Any, factor: Any, row: Any) -> list[Any]:
    factors = _pick(builder, builder.insert_element(_VECTOR(None), factor, cgutils.int32_t(0)), [0] * LINE)
    return [builder.fmul(factors, line, flags=_MAY_FUSE) for line in cgutils.unpack_tuple(builder, row)]


@intrinsic
def load(_: Any, table: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses(context, builder, table, arguments)
        return cgutils.pack_array(builder, [builder.load(address, align=4) for address in addresses])

    return _row_of(table)(table, types.intp), generate


@intrinsic
def store(_: Any, table: Any, place: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for line, address in enumerate(_addresses(context, builder, table, arguments)):
            builder.store(builder.extract_value(arguments[2], line), address, align=4)

    return types.void(table, types.intp, row), generate


@intrinsic
def add(_: Any, table: Any, place: Any, factor: Any, row: Any) -> Any:
    """table[place] += factor * row, a line at a time, so that it needs no registers for a second row."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for address, line in zip(_addresses(context, builder, table, arguments), _products(builder, *arguments[2:])):
            builder.store(builder.fadd(builder.load(address, align=4), line, flags=_MAY_FUSE), address, align=4)

    return types.void(table, types.intp, types.float32, row), generate


@intrinsic
def zeros(_: Any, table: Any) -> Any:
    return _row_of(table)(table), lambda *_: _row_of(table).layout(None)


@intrinsic
def dot(_: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, *products = (builder.fmul(*pair, flags=_MAY_FUSE) for pair in _lines(builder, arguments))
        for product in products:
            total = builder.fadd(total, product, flags=_MAY_FUSE)
        for half in (8, 4, 2, 1):
            total = builder.fadd(_pick(builder, total, range(half)), _pick(builder, total, range(half, 2 * half)))
        return builder.extract_element(total, cgutils.int32_t(0))

    return types.float32(first, second), generate


@intrinsic
def _added(_: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = [builder.fadd(*pair, flags=_MAY_FUSE) for pair in _lines(builder, arguments)]
        return cgutils.pack_array(builder, sums)

    return first(first, second), generate


@intrinsic
def _scaled(_: Any, factor: Any, row: Any) -> Any:
    return row(types.float32, row), lambda _, builder, __, given: cgutils.pack_array(
        builder, _products(builder, *given)
    )


overload(operator.add)(lambda a, b: (lambda a, b: _added(a, b)) if isinstance(a, Row) else None)
overload(operator.mul)(lambda a, b: (lambda a, b: _scaled(a, b)) if isinstance(b, Row) else None)
