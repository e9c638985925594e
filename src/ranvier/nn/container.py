"""Modules that hold other modules, or parameters."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, Generic, Self, TypeVar

from ranvier.core.errors import ShapeError
from ranvier.core.tensor import Tensor
from ranvier.nn.arguments import Input, floats
from ranvier.nn.module import Module
from ranvier.nn.parameter import Parameter

Part = TypeVar("Part")


class _Container(Module, Generic[Part]):
    """Parts kept as attributes, in order, so that `Module` finds them like any others."""

    _kind: ClassVar[Any] = Module

    def _parts(self) -> dict[str, Part]:
        return {name: part for name, part in vars(self).items() if isinstance(part, self._kind)}

    def _put(self, name: str, part: Any) -> None:
        if self._kind is Parameter and type(part) is Tensor:
            part = Parameter(part)
        if not isinstance(part, self._kind):
            hint = " Unpack a list with *." if isinstance(part, list) else ""
            raise TypeError(f"{type(self).__name__} holds {self._kind.__name__} objects, but got {part!r}.{hint}")
        self._add(name, part, self._kind)

    def __len__(self) -> int:
        return len(self._parts())


class _List(_Container[Part]):
    def _refill(self, parts: Iterable[Part]) -> None:
        for name in self._parts():
            delattr(self, name)
        self.extend(parts)

    def __iter__(self) -> Iterator[Part]:
        return iter(self._parts().values())

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return list(self)[operator.index(index)]
        chosen = self._empty()
        for name, part in list(self._parts().items())[index]:
            chosen._put(name if isinstance(chosen, Sequential) else str(len(chosen)), part)
        return chosen

    def _empty(self) -> _List[Any]:
        """A container of this family. A subclass's own constructor may need arguments."""
        return next(kind for kind in (Sequential, ModuleList, ParameterList) if isinstance(self, kind))()

    def __setitem__(self, index: int, part: Part) -> None:
        self._put(list(self._parts())[index], part)

    def __delitem__(self, index: int | slice) -> None:
        parts = list(self)
        del parts[index]
        self._refill(parts)

    def append(self, part: Part) -> Self:
        number = len(self)
        while str(number) in vars(self):  # A slice keeps its names, so they may start above 0.
            number += 1
        self._put(str(number), part)
        return self

    def extend(self, parts: Iterable[Part]) -> Self:
        for part in list(parts):
            self.append(part)
        return self

    def insert(self, index: int, part: Part) -> Self:
        *parts, added = self.append(part)
        parts.insert(index, added)
        self._refill(parts)
        return self

    def pop(self, index: int) -> Any:
        part = self[index]
        del self[index]
        return part

    __iadd__ = extend

    def __add__(self, other: Iterable[Part]) -> Any:
        return self._empty().extend(self).extend(other)


class _Dict(_Container[Part]):
    def __iter__(self) -> Iterator[str]:
        return iter(self._parts())

    def __getitem__(self, key: str) -> Part:
        return self._parts()[key]

    def __setitem__(self, key: str, part: Part) -> None:
        self._put(key, part)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def keys(self) -> Iterable[str]:
        return self._parts().keys()

    def values(self) -> Iterable[Part]:
        return self._parts().values()

    def items(self) -> Iterable[tuple[str, Part]]:
        return self._parts().items()

    def pop(self, key: str) -> Part:
        part = self[key]
        delattr(self, key)
        return part

    def update(self, parts: Mapping[str, Part] | Iterable[tuple[str, Part]]) -> None:
        for key, part in dict(parts).items():
            self[key] = part


class Sequential(_List[Module]):
    """Layers applied one after another, given one by one or as one dict of names to layers."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        named = layers[0].items() if len(layers) == 1 and isinstance(layers[0], Mapping) else enumerate(layers)
        for name, layer in named:
            self._put(str(name), layer)

    def forward(self, input: Any) -> Any:
        for layer in self:
            input = layer(input)
        return input


class ModuleList(_List[Module]):
    """A list of layers. A plain list is trained and saved in the same way."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(modules or ())


class ModuleDict(_Dict[Module]):
    """Layers by name. A plain dict is trained and saved in the same way."""

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None) -> None:
        super().__init__()
        self.update(modules or ())


class ParameterList(_List[Parameter]):
    """A list of parameters."""

    _kind = Parameter

    def __init__(self, values: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        self.extend(values or ())


class ParameterDict(_Dict[Parameter]):
    """Parameters by name."""

    _kind = Parameter

    def __init__(self, parameters: Mapping[str, Parameter] | Iterable[tuple[str, Parameter]] | None = None) -> None:
        super().__init__()
        self.update(parameters or ())


class Residual(Module):
    """body(x) + shortcut(x), where the shortcut is x itself unless a layer is given. He et al., 2016."""

    def __init__(self, body: Callable[[Tensor], Tensor], shortcut: Callable[[Tensor], Tensor] | None = None) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut

    def forward(self, input: Input) -> Tensor:
        x = floats(input)
        change = self.body(x)
        carried = x if self.shortcut is None else self.shortcut(x)
        if change.shape != carried.shape:
            raise ShapeError(
                f"residual expects both paths to give one shape, but the body gave {change.shape} and the shortcut "
                f"{carried.shape}.\nPass a shortcut that changes the shape, such as a 1x1 convolution."
            )
        return change + carried.to(change.dtype)
