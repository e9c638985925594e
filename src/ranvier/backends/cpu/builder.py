"""Write LLVM IR with Python operators. It is written as text, which is several times faster than building objects."""

from __future__ import annotations

import copy
import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ranvier.backends.cpu.machine import Machine
from ranvier.core.dtypes import DType, bool_, int32, int64

# NumPy has neither, so two types that no tensor has stand for them.
POINTER: DType = np.dtype(object)
BFLOAT16: DType = np.dtype("V2")


class Type(NamedTuple):
    dtype: DType
    width: int = 0  # The number of lanes, or 0 for a scalar.

    @property
    def element(self) -> str:
        return _spelled(self.dtype, 0)

    @property
    def suffix(self) -> str:
        """The name of this type in the name of an intrinsic."""
        element = {"float": "f32", "double": "f64", "ptr": "p0"}.get(self.element, self.element)
        return f"v{self.width}{element}" if self.width else element

    def __str__(self) -> str:
        return _spelled(*self)


@cache
def _spelled(dtype: DType, width: int) -> str:
    bits = 8 * dtype.itemsize
    element = {"b": "i1", "O": "ptr", "V": "bfloat", "f": "float" if bits == 32 else "double"}.get(
        dtype.kind, f"i{bits}"
    )
    return f"<{width} x {element}>" if width else element


def _operator(floating: str, signed: str, unsigned: str = "", reflected: bool = False) -> Callable[[Value, Any], Value]:
    def method(self: Value, other: Any) -> Value:
        a, b = self.code.alike(self, other)[:: -1 if reflected else 1]
        opcode = {"f": floating, "i": signed}.get(a.dtype.kind, unsigned or signed)
        return self.code.emit(Type(bool_, a.width) if "cmp" in opcode else a.type, f"{opcode} {a}, {b.name}")

    return method


class Value:
    """A register or a constant. Scalars and Python numbers are spread over the lanes of any vector that they meet."""

    __slots__ = ("code", "name", "type")

    def __init__(self, code: Builder, type: Type, name: str) -> None:
        self.code, self.type, self.name = code, type, name

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def width(self) -> int:
        return self.type.width

    def __str__(self) -> str:
        return f"{_spelled(*self.type)} {self.name}"

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", reflected=True)
    __truediv__ = __floordiv__ = _operator("fdiv", "sdiv", "udiv")  # Integers round towards zero.
    __rtruediv__ = _operator("fdiv", "sdiv", "udiv", reflected=True)
    __mod__ = _operator("frem", "srem", "urem")
    __and__, __or__, __xor__ = _operator("", "and"), _operator("", "or"), _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "ashr", "lshr")
    __lt__, __le__ = _operator("fcmp olt", "icmp slt", "icmp ult"), _operator("fcmp ole", "icmp sle", "icmp ule")
    __gt__, __ge__ = _operator("fcmp ogt", "icmp sgt", "icmp ugt"), _operator("fcmp oge", "icmp sge", "icmp uge")
    equals, differs = _operator("fcmp oeq", "icmp eq"), _operator("fcmp une", "icmp ne")

    def __neg__(self) -> Value:
        return self.code.emit(self.type, f"fneg {self}") if self.dtype.kind == "f" else 0 - self

    def where(self, chosen: Any, otherwise: Any) -> Value:
        a, b = self.code.alike(chosen, otherwise, width=self.width)
        return self.code.emit(a.type, f"select {self}, {a}, {b}")

    def to(self, dtype: DType) -> Value:
        """The same number in another type."""
        old, new, result = self.dtype, dtype, Type(dtype, self.width)
        if new == bool_ and old != bool_:
            return self.differs(0)
        if result.element == self.type.element:
            return Value(self.code, result, self.name)
        if old.kind == "f" and new.kind != "f":
            if new.itemsize < 4:  # Through int32, as NumPy does.
                return self.to(int32).to(new)
            # A plain conversion of NaN or a huge number would be poison, which must not reach an address.
            converted = self.code.emit(result, f"fpto{'s' if new.kind == 'i' else 'u'}i {self} to {result}")
            return self.code.emit(result, f"freeze {converted}")
        grows = new.itemsize > old.itemsize or old == bool_
        if old.kind == "f":
            opcode = "fpext" if grows else "fptrunc"
        elif new.kind == "f":
            opcode = "sitofp" if old.kind == "i" else "uitofp"
        else:
            opcode = "trunc" if not grows else "sext" if old.kind == "i" else "zext"
        return self.code.emit(result, f"{opcode} {self} to {result}")

    def bits_as(self, dtype: DType) -> Value:
        return self.code.emit(Type(dtype, self.width), f"bitcast {self} to {Type(dtype, self.width)}")

    def spread(self, width: int) -> Value:
        if self.width == width:
            return self
        vector = Type(self.dtype, width)
        first = self.code.emit(vector, f"insertelement {vector} poison, {self}, i32 0")
        return self.code.emit(vector, f"shufflevector {first}, {vector} poison, <{width} x i32> zeroinitializer")

    def shuffle(self, other: Value, lanes: Sequence[int]) -> Value:
        result = Type(self.dtype, len(lanes))
        return self.code.emit(result, f"shufflevector {self}, {other}, {self.code.vector(lanes, int32)}")

    def at(self, offset: int | Value, dtype: DType) -> Value:
        """This pointer, moved by `offset` elements."""
        if isinstance(offset, int):
            if not offset:
                return self
            offset = self.code.constant(offset, int64)
        element = "i8" if dtype == bool_ else Type(dtype).element
        return self.code.emit(Type(POINTER, offset.width or self.width), f"getelementptr {element}, {self}, {offset}")

    def load(self, dtype: DType, width: int = 0) -> Value:
        return self.code.emit(Type(dtype, width), f"load {Type(dtype, width)}, {self}, align {dtype.itemsize}")

    def store(self, value: Value) -> None:
        self.code.line(f"store {value}, {self}, align {value.dtype.itemsize}")


class Variable:
    """A value that changes in a loop, or a row of them. LLVM keeps a single one in a register."""

    def __init__(self, start: Value, count: int = 1) -> None:
        self.type, self.place = start.type, start.code.stack(start.type, count)
        with start.code.loop(0, count) as index:
            self.at(index).value = start

    @classmethod
    def holding(cls, values: Sequence[Value]) -> Variable:
        """A row of `values`, for a loop to pick from."""
        row = cls.__new__(cls)
        row.type, row.place = values[0].type, values[0].code.stack(values[0].type, len(values))
        for index, value in enumerate(values):
            row.at(index).value = value
        return row

    def at(self, index: int | Value) -> Variable:
        """One of the row."""
        if isinstance(index, int) and not index:
            return self
        other, code = copy.copy(self), self.place.code
        step = code.constant(index, int64) if isinstance(index, int) else index
        other.place = code.emit(self.place.type, f"getelementptr {self.type}, {self.place}, {step}")
        return other

    @property
    def value(self) -> Value:
        return self.place.code.emit(self.type, f"load {self.type}, {self.place}")

    @value.setter
    def value(self, new: Value) -> None:
        self.place.code.line(f"store {new.spread(self.type.width)}, {self.place}")


class Builder:
    """One LLVM module, written a function at a time."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._lines: list[str] = []
        self._stack: list[str] = []
        self._declarations: dict[str, str] = {}
        self._names = itertools.count()

    def __str__(self) -> str:
        return "\n".join([*self._lines, *self._declarations.values()])

    def line(self, text: str) -> None:
        self._lines.append(text)

    def emit(self, type: Type, text: str) -> Value:
        name = f"%v{next(self._names)}"
        self._lines.append(f"{name} = {text}")
        return Value(self, type, name)

    def constant(self, number: Any, dtype: DType, width: int = 0) -> Value:
        text = _number(number, dtype)
        return Value(self, Type(dtype, width), f"splat ({Type(dtype)} {text})" if width else text)

    def vector(self, numbers: Sequence[Any], dtype: DType) -> Value:
        element = Type(dtype).element
        items = ", ".join(f"{element} {_number(number, dtype)}" for number in numbers)
        return Value(self, Type(dtype, len(numbers)), f"<{items}>")

    def alike(self, *operands: Any, width: int = 0) -> list[Value]:
        """The operands as values of one width, with Python numbers in the type of the others."""
        values = [operand for operand in operands if isinstance(operand, Value)]
        dtype, width = values[0].dtype, max(width, *(value.width for value in values))
        return [x.spread(width) if isinstance(x, Value) else self.constant(x, dtype, width) for x in operands]

    def call(self, callee: str | Value, result: Type | None, *args: Value, flags: str = "") -> Any:
        if isinstance(callee, str) and callee.startswith("llvm."):
            signature = ", ".join(str(arg.type) for arg in args)
            self._declarations[callee] = f"declare {result or 'void'} @{callee}({signature})"
        name = callee.name if isinstance(callee, Value) else f"@{callee}"
        text = f"call {flags} {result or 'void'} {name}({', '.join(map(str, args))})"
        return self.emit(result, text) if result else self.line(text)

    def intrinsic(self, name: str, *operands: Any) -> Value:
        """Call an LLVM intrinsic whose arguments and result all have one type."""
        args = self.alike(*operands)
        return self.call(f"llvm.{name}.{args[0].type.suffix}", args[0].type, *args)

    def library(self, name: str, *operands: Value) -> Value:
        """Call a function of the C maths library on each lane."""
        args = self.alike(*operands)
        result, scalar = args[0], Type(args[0].dtype)
        name += "f" if scalar.element == "float" else ""
        self._declarations[name] = f"declare {scalar} @{name}({', '.join([str(scalar)] * len(args))})"
        if not result.width:
            return self.call(name, scalar, *args)
        places = [self.stack(scalar, result.width) for _ in args]
        for place, arg in zip(places, args):
            place.store(arg)
        with self.loop(0, result.width) as lane:
            value = self.call(name, scalar, *(place.at(lane, scalar.dtype).load(scalar.dtype) for place in places))
            places[0].at(lane, scalar.dtype).store(value)
        return places[0].load(scalar.dtype, result.width)

    def stack(self, type: Type, count: int = 1) -> Value:
        name = f"%v{next(self._names)}"
        self._stack.append(f"{name} = alloca [{count} x {type}]" if count > 1 else f"{name} = alloca {type}")
        return Value(self, Type(POINTER), name)

    @contextmanager
    def function(self, name: str, *parameters: DType) -> Iterator[list[Value]]:
        """A function that returns an int64, which is 0 unless the body calls `give_back`."""
        args = [Value(self, Type(dtype), f"%p{number}") for number, dtype in enumerate(parameters)]
        self.line(f"define i64 @{name}({', '.join(map(str, args))}) nounwind {{")
        entry = len(self._lines)
        yield args
        self._lines[entry:entry], self._stack = self._stack, []
        self.line("ret i64 0\n}")

    def give_back(self, result: Value) -> None:
        self.line(f"ret {result}")
        self.line(f"{self._label()}:")

    def _label(self) -> str:
        return f"b{next(self._names)}"

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        body, after = self._label(), self._label()
        self.line(f"br {condition}, label %{body}, label %{after}\n{body}:")
        yield
        self.line(f"br label %{after}\n{after}:")

    @contextmanager
    def repeat(self) -> Iterator[Callable[[Value], None]]:
        """An endless loop. It yields a function that leaves the loop if its argument is true."""
        start, after = self._label(), self._label()

        def leave_if(condition: Value) -> None:
            rest = self._label()
            self.line(f"br {condition}, label %{after}, label %{rest}\n{rest}:")

        self.line(f"br label %{start}\n{start}:")
        yield leave_if
        self.line(f"br label %{start}\n{after}:")

    @contextmanager
    def loop(self, start: int | Value, stop: int | Value) -> Iterator[int | Value]:
        """Count from `start` up to `stop`. Fixed bounds must not be empty."""
        if isinstance(start, int) and isinstance(stop, int):
            if stop == start + 1:
                yield start
            else:
                yield from self._count(self.constant(start, int64), stop)
            return
        first, last = self.alike(start, stop)
        with self.when(first < last):
            yield from self._count(first, last)

    def _count(self, start: Value, stop: int | Value) -> Iterator[Value]:
        counter, body, after = Variable(start), self._label(), self._label()
        self.line(f"br label %{body}\n{body}:")
        index = counter.value
        yield index
        counter.value = following = self.emit(index.type, f"add nsw {index}, 1")
        # One branch ends the body. Given a test and then a jump, as in `repeat`, LLVM would keep both.
        self.line(f"br {following.equals(stop)}, label %{after}, label %{body}\n{after}:")


def _number(number: Any, dtype: DType) -> str:
    if dtype.kind == "f":  # LLVM spells both float types as the bits of a double.
        return "0x" + struct.pack(">d", dtype.type(number)).hex()
    if dtype == bool_:
        return "true" if number else "false"
    half = 1 << (8 * dtype.itemsize - 1)
    return str((int(number) + half) % (2 * half) - half)
