"""Python numbers that a compiled function reads afresh on every call, such as a learning rate."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

_REALS = (int, float, np.integer, np.floating)


class Formulas:
    """The arithmetic that was done on such numbers while tracing, to be redone in Python on each call."""

    def __init__(self) -> None:
        self._steps: dict[Hashable, int] = {}  # (operation, *earlier steps), ("input", position) or ("fixed", ...).
        self._assumed: dict[int, Any] = {}
        self._inputs = 0

    def _step(self, *step: Any) -> int:
        return self._steps.setdefault(step, len(self._steps))

    def input(self, value: Any) -> Number:
        self._inputs += 1
        return Number(value, self._step("input", self._inputs - 1), self)

    def derive(self, operation: Callable[..., Any], *operands: Any) -> Number:
        steps = [x.step if type(x) is Number else self._step("fixed", x, type(x)) for x in operands]
        value = operation(*[x.value if type(x) is Number else x for x in operands])
        return Number(value, self._step(operation, *steps), self)

    def assume(self, number: Number) -> None:
        self._assumed[number.step] = repr(number.value)  # As text, NaN equals itself.

    def evaluate(self, inputs: Sequence[Any]) -> list[Any] | None:
        """The value of each step, or None if one differs from what the trace assumed of it."""
        values: list[Any] = []
        step: Any
        for position, step in enumerate(self._steps):
            if step[0] in ("input", "fixed"):
                values.append(inputs[step[1]] if step[0] == "input" else step[1])
            else:
                values.append(step[0](*[values[earlier] for earlier in step[1:]]))
            if position in self._assumed and repr(values[-1]) != self._assumed[position]:
                return None
        return values


def _derived(operation: Callable[..., Any], reflected: bool = False, decides: bool = False) -> Callable[..., Any]:
    def method(self: Number, *others: Any) -> Any:
        if not all(isinstance(other, _REALS) for other in others):
            return NotImplemented
        result = self.formulas.derive(operation, *((*others, self) if reflected else (self, *others)))
        return result.fixed() if decides else result

    return method


def _both_ways(operation: Callable[..., Any], decides: bool = False) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _derived(operation, decides=decides), _derived(operation, reflected=True, decides=decides)


def _on_value(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: operation(self.fixed(), *args, **kwargs)


class Number:
    """Stands in for a float or int, Python's or NumPy's, while tracing.

    Whatever needs an actual answer, such as an `if`, gets today's, and the trace then holds only while that answer
    stays the same. It is not a subclass of float, or `math.exp` could read its value unnoticed.
    """

    def __init__(self, value: Any, step: int, formulas: Formulas) -> None:
        self.value, self.step, self.formulas = value, step, formulas

    def fixed(self) -> Any:
        self.formulas.assume(self)
        return self.value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Never NumPy's type, since code that meets one of its scalars asks for the value."""
        return type(self.value.item() if isinstance(self.value, np.generic) else self.value)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.fixed(), name)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method != "__call__" or kwargs or ufunc.nout > 1 or not all(isinstance(x, _REALS) for x in inputs):
            return getattr(ufunc, method)(*map(plain, inputs), **kwargs)
        result = self.formulas.derive(ufunc, *inputs)
        return result if isinstance(result.value, _REALS) else result.fixed()

    def __deepcopy__(self, memo: object = None) -> Number:
        return self

    __copy__ = __deepcopy__
    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __divmod__, __rdivmod__ = _both_ways(divmod, decides=True)
    __neg__, __pos__ = _derived(operator.neg), _derived(operator.pos)
    __abs__, __invert__ = _derived(abs), _derived(operator.invert)
    __lt__, __gt__ = _both_ways(operator.lt, decides=True)
    __le__, __ge__ = _both_ways(operator.le, decides=True)
    __eq__, __ne__ = _derived(operator.eq, decides=True), _derived(operator.ne, decides=True)
    __bool__ = _derived(bool, decides=True)
    __float__, __int__, __index__ = _on_value(float), _on_value(int), _on_value(operator.index)
    __trunc__, __floor__, __ceil__ = _on_value(math.trunc), _on_value(math.floor), _on_value(math.ceil)
    __round__, __array__ = _on_value(round), _on_value(np.array)
    __hash__, __repr__, __format__ = _on_value(hash), _on_value(repr), _on_value(format)


def is_real(value: Any) -> bool:
    """Whether a `Number` can stand in for `value`."""
    return isinstance(value, _REALS) and type(value) not in (bool, Number)


def plain(number: Any) -> Any:
    """`number` as an ordinary Python value, for uses that cannot vary from call to call."""
    return number.fixed() if type(number) is Number else number
