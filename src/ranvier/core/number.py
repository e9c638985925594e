"""Python numbers that a compiled function reads afresh on every call, such as a learning rate."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

# How to compute a number from a call's live numbers: (operation, *recipes), ("live", position) or ("fixed", ...).
Recipe = tuple[Any, ...]


def follow(recipe: Recipe, live: Sequence[Any]) -> Any:
    operation = recipe[0]
    if operation == "live":
        return live[recipe[1]]
    if operation == "fixed":
        return recipe[1]
    return operation(*[follow(part, live) for part in recipe[1:]])


def _derived(operation: Callable[..., Any], reflected: bool = False, decides: bool = False) -> Callable[..., Any]:
    def method(self: Number, *others: Any) -> Any:
        if not all(isinstance(other, int | float) for other in others):
            return NotImplemented
        operands = (*others, self) if reflected else (self, *others)
        recipes = [x.recipe if type(x) is Number else ("fixed", x, type(x)) for x in operands]
        values = [x.value if type(x) is Number else x for x in operands]
        result = Number(operation(*values), (operation, *recipes), self.assumptions)
        return result.fixed() if decides else result

    return method


def _on_value(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: operation(self.fixed(), *args, **kwargs)


class Number:
    """Stands in for a float or int while tracing.

    Arithmetic is remembered and redone in Python on each call. Whatever needs an actual answer, such as an `if`,
    gets today's, and notes in `assumptions` that the trace holds only while that answer stays the same.
    It is not a subclass of float, or `math.exp` could read its value unnoticed.
    """

    def __init__(self, value: Any, recipe: Recipe, assumptions: dict[Recipe, Any]) -> None:
        self.value, self.recipe, self.assumptions = value, recipe, assumptions

    def fixed(self) -> Any:
        self.assumptions[self.recipe] = self.value
        return self.value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.fixed(), name)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return getattr(ufunc, method)(*map(plain, inputs), **kwargs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.fixed(), dtype)

    __add__, __radd__ = _derived(operator.add), _derived(operator.add, reflected=True)
    __sub__, __rsub__ = _derived(operator.sub), _derived(operator.sub, reflected=True)
    __mul__, __rmul__ = _derived(operator.mul), _derived(operator.mul, reflected=True)
    __truediv__, __rtruediv__ = _derived(operator.truediv), _derived(operator.truediv, reflected=True)
    __floordiv__, __rfloordiv__ = _derived(operator.floordiv), _derived(operator.floordiv, reflected=True)
    __mod__, __rmod__ = _derived(operator.mod), _derived(operator.mod, reflected=True)
    __pow__, __rpow__ = _derived(operator.pow), _derived(operator.pow, reflected=True)
    __neg__, __pos__, __abs__ = _derived(operator.neg), _derived(operator.pos), _derived(abs)
    __lt__, __le__ = _derived(operator.lt, decides=True), _derived(operator.le, decides=True)
    __gt__, __ge__ = _derived(operator.gt, decides=True), _derived(operator.ge, decides=True)
    __eq__, __ne__ = _derived(operator.eq, decides=True), _derived(operator.ne, decides=True)
    __bool__ = _derived(bool, decides=True)
    __float__, __int__, __index__ = _on_value(float), _on_value(int), _on_value(operator.index)
    __round__, __hash__ = _on_value(round), _on_value(hash)
    __repr__, __format__ = _on_value(repr), _on_value(format)


def plain(number: Any) -> Any:
    """`number` as an ordinary Python value, for uses that cannot vary from call to call."""
    return number.fixed() if type(number) is Number else number
