"""The function that `rv.compile` returns: it finds a recording that holds for this call, or makes one."""

from __future__ import annotations

import functools
import os
import sys
import threading
import types
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import TYPE_CHECKING, Any, overload

from ranvier.core.context import context
from ranvier.core.devices import CPU, Device, checked, placement
from ranvier.core.errors import TraceError
from ranvier.core.tensor import Tensor
from ranvier.runtime.arguments import Arguments
from ranvier.runtime.effects import Effects
from ranvier.runtime.places import Place, same
from ranvier.runtime.reach import Wrapper
from ranvier.runtime.recording import is_setting, record
from ranvier.runtime.replay import Numbers, Replay
from ranvier.runtime.state import Stale

if TYPE_CHECKING:
    from ranvier.runtime.explain import Explanation

MOST_SIGNATURES, MOST_RECORDINGS = 32, 6  # Kept for a function, and for each signature.
# Past this many signatures, a new one runs on NumPy until it has come often enough to be worth compiling.
EAGERLY_COMPILED, INTERPRETED_CALLS = 8, 4

# Recording puts stand-ins for numbers into the user's objects, so only one thread records at a time.
_recording = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_recording.acquire, after_in_parent=_recording.release, after_in_child=_recording.release
    )


class Compiled(Wrapper):
    """A function that is recorded on its first call and replayed as native code from then on."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], precision: str = "float32", device: Device = None) -> None:
        functools.update_wrapper(self, function, updated=())
        self.precision, self.device = precision, checked(device)
        self.recordings = 0  # How often the function has been traced.
        self._replays: dict[Hashable, list[Replay]] = {}
        self._signatures = 0
        self._varying_places: dict[Hashable, Place] = {}
        self._varying_arguments: set[int] = set()
        self._last: tuple[Replay, Arguments, Numbers] | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if context.trace is not None:
            return self.__wrapped__(*args, **kwargs)
        if self._last is not None and not kwargs:
            replay, last, _ = self._last
            if last.signature[0] is context.grad_enabled and (result := replay.repeat(args, last)) is not None:
                return result
        return self._call(Arguments(args, kwargs, self._varying_arguments))

    def _call(self, arguments: Arguments) -> Any:
        for replay in self._replays.get(arguments.signature, ()):
            if (numbers := replay.numbers(arguments)) is not None:
                break
        else:
            arguments, replay, numbers = self._new_replay(arguments)
        effects = replay.effects
        is_subtle = effects.arguments.exist or effects.gradients.added_to
        may_alias = is_subtle or not effects.entangled.isdisjoint(arguments.roots.values())
        if may_alias and (pinned := _aliases(arguments, effects)):
            return self._call(arguments.again(self._varying_arguments, pinned))
        self._last = replay, arguments, numbers
        try:
            return replay(arguments, numbers)
        except Stale:
            self._replays[arguments.signature].remove(replay)
            return self._call(arguments)

    def _new_replay(self, arguments: Arguments) -> tuple[Arguments, Replay, Numbers]:
        with _recording:
            if self._learn_what_varies(arguments):
                arguments = arguments.again(self._varying_arguments)
            replay = self._record(arguments)
            numbers = replay.numbers(arguments)
        if numbers is None:
            raise TraceError("Something that the compiled function reads changed while it was being recorded.")
        return arguments, replay, numbers

    def _learn_what_varies(self, arguments: Arguments) -> bool:
        """Note the numbers that differ from the last call's, so that their next change needs no new recording."""
        if self._last is None:
            return False
        replay, earlier, _ = self._last
        for place, value in zip(replay.guard.places, replay.guard.values):
            if is_setting(value) and is_setting(place.get()) and not same(value, place.get()):
                self._varying_places[place.identity] = place
        pairs = enumerate(zip(earlier.roles, arguments.roles))
        changed = {n for n, (old, new) in pairs if old[:2] == new[:2] == ("value", int) and old != new}
        self._varying_arguments |= changed
        return bool(changed)

    def _record(self, arguments: Arguments) -> Replay:
        recording = record(self.__wrapped__, arguments, self._varying_places)
        self.recordings += 1
        self._signatures += arguments.signature not in self._replays
        is_unusual = (
            self._signatures > EAGERLY_COMPILED or len(self._replays.get(arguments.signature, ())) >= MOST_RECORDINGS
        )
        tensors = [*(real for real, _ in recording.trace.reached()), *arguments.arrays]
        named = (x.device for x in tensors if isinstance(x, Tensor))
        device = self.device or next((place for place in named if place != CPU), placement.default)
        replay = _replay_class(device)(
            recording, arguments, str(device), self.precision, INTERPRETED_CALLS if is_unusual else 0
        )
        others = self._replays.pop(arguments.signature, [])
        self._replays[arguments.signature] = [replay, *others[: MOST_RECORDINGS - 1]]
        if len(self._replays) > MOST_SIGNATURES:
            # A stream of shapes that each come once must not push out those that were compiled.
            on_trial = [key for key, some in self._replays.items() if all(r.interpreted_calls for r in some)]
            del self._replays[next(iter(on_trial if len(on_trial) > MOST_SIGNATURES // 2 else self._replays))]
        return replay

    def explain(self) -> Explanation:
        """The kernels of the last call, each with its time and share of peak. No state is changed."""
        from ranvier.runtime.explain import explain

        if self._last is None:
            raise RuntimeError("There is nothing to explain yet. Call the compiled function first.")
        return explain(*self._last)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        """Compiled code stays out of pickles and copies. A decorated function pickles by name, as any function does."""
        is_decorated = getattr(sys.modules.get(self.__module__), getattr(self, "__qualname__", ""), None) is self
        return self.__qualname__ if is_decorated else (Compiled, (self.__wrapped__, self.precision, self.device))  # type: ignore[attr-defined]


def _replay_class(place: Device) -> type[Replay]:
    if checked(place) is CPU:
        return Replay
    from ranvier.runtime.resident import DeviceReplay  # Loads JAX.

    return DeviceReplay


def _aliases(arguments: Arguments, effects: Effects) -> set[int]:
    """The tensors among the arguments that the function also knows by another name, where that could matter."""
    names = Counter(arguments.roots.values() if effects.arguments.exist else ())
    entangled = effects.entangled | effects.gradients.cells_added_to() if arguments.roots else set()
    return {position for position, root in arguments.roots.items() if root in entangled or names[root] > 1}


class CompiledModule(Wrapper):
    """A module whose calls are compiled. In every other way it is the module itself."""

    __slots__ = ("__weakref__", "__wrapped__", "_compiled")
    _compiled: Compiled

    def __init__(self, module: Any, precision: str, device: Device) -> None:
        object.__setattr__(self, "__wrapped__", module)
        object.__setattr__(self, "_compiled", Compiled(module, precision, device))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._compiled(*args, **kwargs)

    def explain(self) -> Explanation:
        return self._compiled.explain()

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__wrapped__, name)
        if name not in ("train", "eval", "to", "cpu", "cuda", "float", "double", "apply", "requires_grad_"):
            return value
        return lambda *args, **kwargs: (value(*args, **kwargs), self)[1]  # `model = model.eval()` stays compiled.

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.__wrapped__)

    def __getitem__(self, key: Any) -> Any:
        return self.__wrapped__[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.__wrapped__[key] = value

    def __delattr__(self, name: str) -> None:
        delattr(self.__wrapped__, name)

    def __len__(self) -> int:
        return len(self.__wrapped__)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__wrapped__)

    def __bool__(self) -> bool:
        return bool(self.__wrapped__)

    def __repr__(self) -> str:
        return f"compiled {self.__wrapped__!r}"

    def __reduce_ex__(self, protocol: Any) -> Any:
        return CompiledModule, (self.__wrapped__, self._compiled.precision, self._compiled.device)


@overload
def compile(function: types.FunctionType, *, device: Device = None, precision: str = "float32") -> Compiled: ...
@overload
def compile(function: Any = None, *, device: Device = None, precision: str = "float32") -> Any: ...
def compile(function: Any = None, *, device: Device = None, precision: str = "float32") -> Any:
    """Compile a function, such as a whole training step, or a module. The results are those without it.

    Arguments may be tensors, NumPy arrays, numbers, other objects, or tuples, lists and dicts of them. Parameters,
    gradients, optimizer state and settings are found without being listed, and changes to them take effect.
    With `precision="bfloat16"`, a processor that has the instruction rounds the factors of large products to 8
    significant bits, and with "tensorfloat32" a GPU rounds them to 11. Weights and sums stay float32.
    `device` is "cpu", "cuda" or "xla". By default it is that of the function's tensors.
    """
    if precision not in ("float32", "tensorfloat32", "bfloat16"):
        raise ValueError(f"precision must be 'float32', 'tensorfloat32' or 'bfloat16', but got {precision!r}.")
    if function is None:
        return functools.partial(compile, device=device, precision=precision)
    if not callable(function):
        raise TypeError(f"rv.compile needs a function or a module, but got {type(function).__name__}.")
    if issubclass(type(function), Wrapper):
        function = function.__wrapped__
    return (CompiledModule if hasattr(function, "named_parameters") else Compiled)(function, precision, device)
