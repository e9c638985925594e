"""Orders in which to visit a data set. Random ones draw from `generator`, or else from the stream of `manual_seed`."""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np

from ranvier.core.random import Generator, default_generator

Index = TypeVar("Index", covariant=True)


class Sampler(Generic[Index]):
    """A subclass defines `__iter__`, which yields the indices of one epoch, and usually `__len__`."""

    def __iter__(self) -> Iterator[Index]:
        raise NotImplementedError(f"{type(self).__name__} needs an __iter__(self) that yields indices.")


class SequentialSampler(Sampler[int]):
    """Every sample, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __len__(self) -> int:
        return len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))


class RandomSampler(Sampler[int]):
    """A new shuffle each epoch or, with `replacement`, independent draws."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        if len(data_source) == 0:
            raise ValueError("There is nothing to shuffle: the data set is empty.")
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = None if num_samples is None else _positive("num_samples", num_samples)

    @property
    def num_samples(self) -> int:
        return self._num_samples or len(self.data_source)

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        rng, size = (self.generator or default_generator).numpy(), len(self.data_source)
        if self.replacement:
            # In blocks, because a huge num_samples is the usual way to ask for an endless stream.
            blocks = (rng.integers(size, size=4096) for _ in itertools.count())
        else:
            blocks = (rng.permutation(size) for _ in itertools.count())
        return itertools.islice(itertools.chain.from_iterable(block.tolist() for block in blocks), len(self))


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a new order each epoch."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[int]:
        return iter((self.generator or default_generator).numpy().permutation(np.asarray(self.indices)).tolist())


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn with a chance in proportion to its weight."""

    def __init__(
        self, weights: Sequence[float], num_samples: int, replacement: bool = True, generator: Generator | None = None
    ) -> None:
        self.weights = np.array(weights, np.float64)
        self.num_samples = _positive("num_samples", num_samples)
        self.replacement, self.generator = replacement, generator
        if self.weights.ndim != 1 or not (0 < self.weights.sum() < np.inf and self.weights.min() >= 0):
            raise ValueError("weights must be one finite number for each sample, none negative and not all zero.")
        if not replacement and num_samples > (usable := np.count_nonzero(self.weights)):
            raise ValueError(f"Cannot draw {num_samples} samples without replacement from {usable} that have weight.")

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        rng, chances = (self.generator or default_generator).numpy(), self.weights / self.weights.sum()
        return iter(rng.choice(len(chances), self.num_samples, self.replacement, chances).tolist())


class BatchSampler(Sampler[list[Any]]):
    """What `sampler` yields, in lists of `batch_size`."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        self.sampler, self.batch_size, self.drop_last = sampler, _positive("batch_size", batch_size), drop_last

    def __len__(self) -> int:
        full, rest = divmod(len(self.sampler), self.batch_size)  # type: ignore[arg-type]
        return full + bool(rest and not self.drop_last)

    def __iter__(self) -> Iterator[list[Any]]:
        items = iter(self.sampler)
        while batch := list(itertools.islice(items, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch


def _positive(name: str, count: int) -> int:
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
        raise ValueError(f"{name} must be a positive whole number, but got {count!r}.")
    return int(count)
