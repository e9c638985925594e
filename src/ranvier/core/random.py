"""Random numbers from a counter: element i of draw n is a hash of (seed, n, i).

The hash is ordinary tensor arithmetic, so every layout, thread count and back end draws the same values.
"""

from __future__ import annotations

import math
import operator
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Unpack

import numpy as np

from ranvier.core import cell
from ranvier.core.context import context, is_tracing, no_grad
from ranvier.core.devices import Device, checked
from ranvier.core.dispatch import is_tensor, require
from ranvier.core.dtypes import float32, float64, int32, int64, uint32, uint64
from ranvier.core.errors import ShapeError, TraceError
from ranvier.core.graph import Shape
from ranvier.core.ops.creation import Options, arange, chosen_dtype, finished, like, tensor
from ranvier.core.ops.elementwise import broadcast_shapes, where
from ranvier.core.ops.movement import as_shape, cat
from ranvier.core.ops.ordering import searchsorted
from ranvier.core.tensor import Tensor

_BLOCK = 2**17  # Elements that eager code hashes at a time, so that the steps of the hash stay in the cache.


class Generator:
    """A stream of random numbers. Its whole state is one tensor, which a compiled step advances like any other."""

    _would_repeat = False  # It took its seed from the system while a function was being recorded.

    def __init__(self, device: Device = None) -> None:
        checked(device)
        self._state = cell.wrap(np.zeros(2, uint64))  # The seed, and the number of draws so far.
        self.manual_seed(int.from_bytes(os.urandom(8)))
        self._would_repeat = is_tracing()

    def manual_seed(self, seed: int) -> Generator:
        self.set_state(tensor(np.array([operator.index(seed) % 2**64, 0], uint64)))
        return self

    def initial_seed(self) -> int:
        return int(self._state[0].item())

    def get_state(self) -> Tensor:
        return self._state.clone()

    def set_state(self, state: Tensor) -> None:
        if (state.dtype, state.shape) != (uint64, (2,)):
            raise ValueError(f"A {state.dtype}{state.shape} tensor is not a random state that Ranvier gave out.")
        self._state.copy_(state)
        self._would_repeat = False

    def numpy(self) -> np.random.Generator:
        """A NumPy generator seeded by one draw of this stream, for work done outside tensors, such as shuffling."""
        state = cell.peek(self._state, "Seeding NumPy's generator")
        cell.store(self._state, state + np.arange(2, dtype=uint64))
        return np.random.default_rng(state)

    def draw(self, shape: Shape) -> Tensor:
        """The state that one draw is a function of, then its first element's number if not 0. The stream moves on."""
        if self._would_repeat:
            raise TraceError(
                "The compiled function uses a new Generator, which would give the same numbers on every call.\n"
                "Make it outside the function."
            )
        state = self._state.clone()
        self._state += arange(2, dtype=uint64)
        first, rows = context.rows_of_batch
        if first and shape and shape[0] % rows == 0:
            return cat([state, state.new_full((1,), first * math.prod(shape) // rows)])
        return state

    def bits(self, shape: Shape) -> Tensor:
        """32 random bits for each element."""
        return _from_bits(lambda bits: bits, [self.draw(shape)], shape)


@contextmanager
def rows_of_batch(first: int, rows: int) -> Iterator[None]:
    """Within this, draws for `rows` rows are those that a larger batch would get from its row `first` on."""
    context.rows_of_batch = first, rows
    try:
        yield
    finally:
        context.rows_of_batch = 0, 1


def _from_bits(formula: Callable[..., Tensor], draws: Sequence[Tensor], shape: Shape) -> Tensor:
    """An elementwise `formula` of the 32 bits that each of `draws` gives an element."""
    size = math.prod(shape)
    if is_tracing():
        return formula(*(_hashed(arange(size, dtype=uint32).reshape(shape), *_keys(draw)) for draw in draws))
    keys = [context.quiet.run(_keys, cell.peek(draw, "Drawing")) for draw in draws]
    for start in range(0, max(size, 1), _BLOCK):
        places = np.arange(start, min(start + _BLOCK, size), dtype=uint32)
        block = formula(*(cell.wrap(_hashed(places, *key)) for key in keys))
        if not start:
            values = np.empty(size, block.dtype)
        values[start : start + _BLOCK] = block._value
    return cell.wrap(values.reshape(shape))


# The hash takes tensors or arrays. Eager code gives it arrays, on which its many small steps cost far less.


def _keys(draw: Any) -> list[Any]:
    key = _mix64(_mix64(draw[0]) + (draw[1] + 1) * 0x9E3779B97F4A7C15)
    halves = key + draw[2] if len(draw) > 2 else key, key >> 32
    return [half.to(uint32) if is_tensor(half) else half.astype(uint32) for half in halves]


def _hashed(places: Any, first_key: Any, second_key: Any) -> Any:
    return _mix32(_mix32(places + first_key) ^ second_key)


def _mix64(x: Any) -> Any:
    """The finaliser of SplitMix64. Steele, Lea and Flood, 2014."""
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return x ^ (x >> 31)


def _mix32(x: Any) -> Any:
    """A 32-bit mixer with the constants of Wellons's lowbias32. It overwrites `x`."""
    x ^= x >> 16
    x *= 0x7FEB352D
    x ^= x >> 15
    x *= 0x846CA68B
    x ^= x >> 16
    return x


def _fraction(bits: Tensor, more: Tensor | None = None) -> Tensor:
    """A multiple of 2⁻²⁴ below 1 or, with `more` bits, of 2⁻⁵³. Floats hold these exactly, so none rounds up to 1."""
    coarse = (bits >> 8).to(int32).to(float32 if more is None else float64) * 2.0**-24
    return coarse if more is None else coarse + (more >> 3).to(float64) * 2.0**-53


def _box_muller(*bits: Tensor) -> Tensor:
    first, second = _fraction(*bits[: len(bits) // 2]), _fraction(*bits[len(bits) // 2 :])
    return (-2 * (1 - first).log()).sqrt() * (2 * math.pi * second).cos()


def uniform(draw: Tensor, shape: Shape) -> Tensor:
    """The float32 numbers in [0, 1) that a draw stands for."""
    return _from_bits(_fraction, [draw], shape)


default_generator = Generator()


def manual_seed(seed: int) -> Generator:
    """Make all later random numbers repeatable."""
    return default_generator.manual_seed(seed)


def seed() -> int:
    """Seed the default stream unpredictably, and return the seed."""
    return manual_seed(secrets.randbits(63)).initial_seed()


def initial_seed() -> int:
    """The seed of the default stream."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The place that the default stream has reached."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Take the default stream back to a place from `get_rng_state`."""
    default_generator.set_state(new_state)


def _floats(
    formula: Callable[..., Tensor], fractions: int, sizes: Any, generator: Generator | None, options: Options
) -> Tensor:
    """A formula in so many uniform numbers an element. Each takes one draw, or two in float64."""
    shape, stream, dtype = as_shape(sizes), generator or default_generator, chosen_dtype(float32, **options)
    if dtype.kind != "f":
        raise TypeError(f"These random numbers are floats, but {dtype} was asked for. Use randint for whole numbers.")
    draws = [stream.draw(shape) for _ in range(fractions * dtype.itemsize // 4)]
    return finished(_from_bits(formula, draws, shape), options)


def rand(*sizes: Any, size: Any = None, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """Uniform numbers from 0 up to but not including 1."""
    return _floats(_fraction, 1, sizes if size is None else size, generator, options)


def randn(*sizes: Any, size: Any = None, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """Standard normal numbers, by the Box-Muller transform."""
    return _floats(_box_muller, 2, sizes if size is None else size, generator, options)


def randint(
    low: Any = 0, high: Any = None, size: Any = None, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """Whole numbers from `low` (or 0) up to but not including `high`. The last argument is the size."""
    if size is None:
        low, high, size = 0, low, high
    elif high is None:
        low, high = 0, low
    if not isinstance(size, Sequence):
        raise TypeError(f"randint needs a size such as (3,) as its last argument, but got {size!r}.")
    if high <= low:
        raise ValueError(f"randint needs low < high, but got {low} and {high}.")
    return finished(_wide_bits(as_shape(size), generator) % (high - low) + low, options)


def _wide_bits(shape: Shape, generator: Generator | None) -> Tensor:
    """63 random bits for each element: enough that ties, and the bias of a remainder, are too rare to matter."""
    stream = generator or default_generator
    return (stream.bits(shape) >> 1).to(int64) * 2**32 + stream.bits(shape).to(int64)


def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """The numbers from 0 to n - 1 in a random order."""
    return finished(_wide_bits(as_shape(n), generator).argsort(), options)


def rand_like(input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """Uniform numbers, in the shape and type of `input`."""
    return rand(input.shape, generator=generator, **like(input, options))


def randn_like(input: Tensor, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """Standard normal numbers, in the shape and type of `input`."""
    return randn(input.shape, generator=generator, **like(input, options))


def randint_like(input: Tensor, low: int = 0, high: int | None = None, **options: Unpack[Options]) -> Tensor:
    """Whole numbers as from `randint`, in the shape and type of `input`."""
    return randint(low, high, input.shape, **like(input, options))


def normal(
    mean: Any = 0.0, std: Any = 1.0, size: Any = None, *, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """Normal numbers. Without a `size`, there is one for each element of the tensors `mean` and `std`."""
    given = [x for x in (mean, std) if is_tensor(x)]
    shape = broadcast_shapes(*(x.shape for x in given)) if size is None else size
    require(std >= 0, lambda: ValueError("A standard deviation cannot be negative."))
    noise = randn(shape, generator=generator, dtype=chosen_dtype(given[0].dtype if given else float32, **options))
    with no_grad():
        return finished(noise * std + mean, options)


def bernoulli(input: Tensor, p: Any = None, *, generator: Generator | None = None) -> Tensor:
    """1 with the probability in each element of `input`, or with probability `p` if it is given, and otherwise 0."""
    p = input if p is None else p
    require((p >= 0) & (p <= 1), lambda: ValueError("A probability must be from 0 to 1."))
    draws = rand(input.shape, generator=generator, dtype=float64 if input.dtype == float64 else float32)
    return (draws < p).to(input.dtype)


def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Positions drawn from a vector of weights, or from each row of a matrix, in proportion to the weights."""
    if input.ndim not in (1, 2) or num_samples < 1:
        raise ShapeError(f"multinomial draws 1 or more from a vector or matrix, not {num_samples} from {input.shape}.")
    weights, needed = input.detach(), 1 if replacement else num_samples
    require((weights >= 0) & (weights < math.inf), lambda: ValueError("Weights must be finite and not negative."))
    require(
        (weights > 0).sum(-1) >= needed,
        lambda: ValueError(f"To draw {num_samples}, each row needs at least {needed} weights above zero."),
    )
    if replacement and num_samples > 1:
        totals = weights.cumsum(-1, dtype=float64)
        draws = rand(*weights.shape[:-1], num_samples, generator=generator, dtype=float64)
        return searchsorted(totals / totals[..., -1:], draws, right=True)
    return race(weights, generator).topk(num_samples).indices


def race(weights: Tensor, generator: Generator | None = None) -> Tensor:
    """Random scores whose order is a draw in proportion to `weights`: each is a weight over an exponential time."""
    return where(weights > 0, weights / -rand_like(weights, generator=generator).log(), -1)
