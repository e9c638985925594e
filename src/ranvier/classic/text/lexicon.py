"""A hash table that numbers stretches of bytes, without making a Python string of each."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ranvier.backends.jit import native_in_order
from ranvier.classic.prefetch import prefetch
from ranvier.core.graph import Array

_SLOT = np.dtype([("key", np.uint64), ("number", np.int32), ("length", np.int32)])  # Length 0 marks a free slot.
_SLACK = np.zeros(8, np.uint8)  # Bytes are read eight at a time, so past the end of the last name.
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_AHEAD = 16


class Lexicon:
    """Gives each distinct name the next number, from 0."""

    def __init__(self) -> None:
        self.count = 0
        self._slots = np.zeros(0, _SLOT)
        self._letters = np.zeros(0, np.uint8)  # Every name, each followed by a zero byte.
        self._starts = np.zeros(1, np.int64)

    def number(self, text: Array, starts: Array, ends: Array) -> Array:
        """The number of each name `text[start:end]`. None may be empty."""
        self._make_room(len(starts), int((ends - starts).sum()))
        return self._enter(np.concatenate([text, _SLACK]), np.ascontiguousarray(starts), np.ascontiguousarray(ends))

    def names(self, first: int = 0) -> list[str]:
        """The names from number `first` on."""
        return self._letters[self._starts[first] : self._starts[self.count]].tobytes().decode().split("\0")[:-1]

    def _enter(self, text: Array, starts: Array, ends: Array) -> Array:
        keys, numbers = np.empty(len(starts), np.uint64), np.empty(len(starts), np.int32)
        _hash(text, starts, ends, keys)
        self.count = _look_up(text, starts, ends, keys, self._slots, self._letters, self._starts, self.count, numbers)
        return numbers

    def _make_room(self, names: int, letters: int) -> None:
        most = self.count + names
        self._letters = _grown(self._letters, self._starts[self.count] + letters + names + len(_SLACK))
        self._starts = _grown(self._starts, most + 1)
        if 3 * most >= 2 * len(self._slots):
            starts, self.count = self._starts[: self.count + 1].copy(), 0
            self._slots = np.zeros(1 << (2 * most).bit_length(), _SLOT)
            self._enter(self._letters, starts[:-1], starts[1:] - 1)


def _grown(array: Array, size: int) -> Array:
    return array if len(array) >= size else np.concatenate([array, np.zeros(size, array.dtype)])


@intrinsic
def _eight_bytes(_: Any, text: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.gep(context.make_array(text)(context, builder, arguments[0]).data, [arguments[1]])
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(text, types.intp), generate


@native_in_order
def _hash(text: Array, starts: Array, ends: Array, keys: Array) -> None:
    """Every step can be undone, so names of up to eight bytes have keys of their own."""
    for name in range(len(starts)):
        key = np.uint64(0)
        for place in range(starts[name], ends[name], 8):
            beyond = np.uint64(8 * max(place + 8 - ends[name], 0))
            key = (key ^ (_eight_bytes(text, place) << beyond >> beyond)) * _MIXER
            key = (key ^ (key >> np.uint64(32))) * _MIXER
            key ^= key >> np.uint64(32)
        keys[name] = key


@native_in_order
def _look_up(
    text: Array,
    starts: Array,
    ends: Array,
    keys: Array,
    slots: Array,
    letters: Array,
    known_starts: Array,
    count: int,
    numbers: Array,
) -> int:
    mask = len(slots) - 1
    for name in range(len(keys)):
        prefetch(slots, np.int64(keys[min(name + _AHEAD, len(keys) - 1)]) & mask)
        start, length, place = starts[name], ends[name] - starts[name], np.int64(keys[name]) & mask
        while slots[place].length:
            slot = slots[place]
            if slot.key == keys[name] and slot.length == length:
                # If all else is equal, so are the first eight bytes, or the keys would differ.
                difference = np.uint64(0)
                for step in range(length - 8, 0, -8):
                    known = _eight_bytes(letters, known_starts[slot.number] + step)
                    difference |= known ^ _eight_bytes(text, start + step)
                if not difference:
                    break
            place = (place + 1) & mask
        slot = slots[place]
        if not slot.length:
            slot.key, slot.number, slot.length = keys[name], count, length
            for step in range(length):
                letters[known_starts[count] + step] = text[start + step]
            known_starts[count + 1] = known_starts[count] + length + 1
            count += 1
        numbers[name] = slot.number
    return count
