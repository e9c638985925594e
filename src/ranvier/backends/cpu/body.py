"""The instructions of a nest at one place in its loops: loads, arithmetic and stores on one vector."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import numpy as np

from ranvier.backends.cpu.builder import Type, Value
from ranvier.backends.cpu.cursor import Cursor, Lanes
from ranvier.backends.cpu.functions import FUNCTIONS
from ranvier.core.dtypes import DType, bool_, int32, int64, uint8
from ranvier.passes.kernels import TOTALS
from ranvier.passes.nests import Instruction

# Up to this stride, loading everything in between and picking from it is faster than gathering.
LONGEST_SHUFFLED_STRIDE = 4


def run(cursor: Cursor, lanes: Lanes, numbers: Iterable[int], values: dict[int, Value]) -> dict[int, Value]:
    """Write the numbered instructions, except those that `values` already holds, and return all values.

    A value that is the same in every lane stays a scalar.
    """
    values = dict(values)
    for number in numbers:
        if number not in values:
            instruction = cursor.nest.code[number]
            result = _instruction(cursor, lanes, instruction, [values[arg] for arg in instruction.args])
            if result is not None:
                values[number] = result
    return values


def invariants(cursor: Cursor, numbers: Iterable[int], axes: Collection[int]) -> dict[int, Value]:
    """Write those of the instructions whose values stay the same along `axes`, ahead of the loops over them.

    LLVM would load such a value again after every store, which might have changed it for all that it knows.
    """
    nest, found = cursor.nest, list[int]()
    for number in numbers:
        op, _, args, access, _ = nest.code[number]
        moves = access is not None and (op != "load" or any(nest.accesses[access].strides[axis] for axis in axes))
        if not moves and op not in TOTALS and all(arg in found for arg in args):
            found.append(number)
    return run(cursor, Lanes(), found, {})


def _instruction(cursor: Cursor, lanes: Lanes, instruction: Instruction, args: list[Value]) -> Value | None:
    op, dtype, code = instruction.op, np.dtype(instruction.dtype), cursor.code
    if op == "literal":
        return code.constant(np.frombuffer(instruction.detail, dtype)[0], dtype)
    if op == "cast":
        return args[0].to(dtype)
    if op == "div" and args[1].width and lanes.active < lanes.width:
        # LLVM takes 0 / 0 in idle lanes for 0, and then drops the mask that keeps the NaN out of a sum.
        return args[0] / lanes.mask(code).where(args[1], 1)
    if instruction.access is None:
        return FUNCTIONS[op](*args)
    place = cursor.place(instruction.access)
    stride = 0 if lanes.axis is None else cursor.nest.accesses[instruction.access].strides[lanes.axis]
    if op == "position":
        return place.to(dtype) + _steps(place, lanes, stride, dtype) if stride else place.to(dtype)
    if op in ("gather", "scatter", "scatter_add"):
        rows, row_stride = instruction.detail
        place = place.at(code.intrinsic("smax", code.intrinsic("smin", args[-1], rows - 1), 0) * row_stride, dtype)
    if op in ("load", "gather"):
        return load(place, dtype, stride, lanes)
    value = FUNCTIONS["add"](load(place, dtype, stride, lanes), args[0]) if op == "scatter_add" else args[0]
    store(place, value, stride, lanes)
    return None


def _steps(place: Value, lanes: Lanes, stride: int, dtype: DType = int64) -> Value:
    return place.code.vector([stride * lane for lane in range(lanes.width)], dtype)


def _masked(name: str, type: Type, place: Value, lanes: Lanes, value: Value | None = None) -> Value:
    code = place.code
    name = f"llvm.masked.{name}.{type.suffix}.{place.type.suffix}"
    where = place, code.constant(type.dtype.itemsize, int32), lanes.mask(code)
    if value is None:
        return code.call(name, type, *where, code.constant(0, type.dtype, type.width))
    return code.call(name, None, value, *where)


def load(place: Value, dtype: DType, stride: int, lanes: Lanes) -> Value:
    """Read one element for each active lane, and zero for the others, touching nothing beyond them."""
    if dtype == bool_:
        return load(place, uint8, stride, lanes).to(bool_)
    type = Type(dtype, lanes.width)
    if place.width or abs(stride) > LONGEST_SHUFFLED_STRIDE:
        return _masked("gather", type, place.at(_steps(place, lanes, stride), dtype), lanes)
    if stride == 0:
        return place.load(dtype)
    if stride == 1:
        return place.load(dtype, lanes.width) if lanes.active == lanes.width else _masked("load", type, place, lanes)
    reach = (lanes.active - 1) * abs(stride)
    first, width = reach if stride < 0 else 0, max(2, 1 << reach.bit_length())
    span = load(place.at(-first, dtype), dtype, 1, Lanes(lanes.axis, width, reach + 1))
    picked = [first + lane * stride if lane < lanes.active else width for lane in range(lanes.width)]
    return span.shuffle(place.code.constant(0, dtype, width), picked)


def store(place: Value, value: Value, stride: int, lanes: Lanes) -> None:
    value = (value.to(uint8) if value.dtype == bool_ else value).spread(lanes.width if stride else 0)
    if stride not in (0, 1):
        _masked("scatter", value.type, place.at(_steps(place, lanes, stride), value.dtype), lanes, value)
    elif not stride or lanes.active == lanes.width:
        place.store(value)
    elif place.code.machine.has_masks:
        _masked("store", value.type, place, lanes, value)
    else:  # LLVM stores a short vector in pieces, which on AMD's cores is many times faster than AVX's masked store.
        place.store(value.shuffle(value, range(lanes.active)))


def across_lanes(op: str, vector: Value) -> Value:
    """The sum or the maximum of the lanes of a vector."""
    code, dtype = vector.code, vector.dtype
    if op != "max" and dtype.kind == "f":
        name = f"llvm.vector.reduce.fadd.{vector.type.suffix}"
        return code.call(name, Type(dtype), code.constant(-0.0, dtype), vector, flags="reassoc")
    name = "add" if op != "max" else {"f": "fmaximum", "i": "smax"}.get(dtype.kind, "umax")
    return code.call(f"llvm.vector.reduce.{name}.{vector.type.suffix}", Type(dtype), vector)
