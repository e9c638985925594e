"""Data sets, and ways to split and join them."""

from __future__ import annotations

import bisect
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from ranvier.core.errors import ShapeError
from ranvier.core.random import Generator, default_generator
from ranvier.core.tensor import Tensor
from ranvier.utils.data.collate import default_collate, merged, take

Sample = TypeVar("Sample", covariant=True)


class Dataset(Generic[Sample]):
    """Samples by index. A subclass defines `__getitem__` and `__len__`.

    It may also define `whole_batch(indices)`, a faster way to what `default_collate` makes of those samples.
    """

    def __getitem__(self, index: Any) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} needs a __getitem__(self, index) that returns one sample.")

    def __add__(self, other: Dataset[Any]) -> ConcatDataset[Any]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[Sample]):
    """Samples that come in a stream. A subclass defines `__iter__`."""

    def __iter__(self) -> Iterator[Sample]:
        raise NotImplementedError(f"{type(self).__name__} needs an __iter__(self) that yields samples.")


def samples_of(dataset: Any, indices: Sequence[Any]) -> Any:
    several = getattr(dataset, "__getitems__", None)
    return several(indices) if several else [dataset[index] for index in indices]


def batch_of(dataset: Any, indices: Sequence[Any]) -> Any:
    """Those samples as one batch."""
    for kind in type(dataset).__mro__:
        if "whole_batch" in vars(kind):
            return dataset.whole_batch(indices)
        if "__getitem__" in vars(kind) or "__getitems__" in vars(kind):
            break  # This class changes what a sample is, which the `whole_batch` that it inherits would miss.
    return default_collate(samples_of(dataset, indices))


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample i is row i of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        lengths = [len(tensor) for tensor in tensors]
        if len(set(lengths)) != 1:
            raise ShapeError(f"TensorDataset needs tensors with the same number of rows, but they have {lengths}.")
        self.tensors = tensors

    def __len__(self) -> int:
        return len(self.tensors[0])

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def whole_batch(self, indices: Sequence[int]) -> list[Tensor]:
        return [take(tensor, indices) for tensor in self.tensors]


class Subset(Dataset[Sample]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Dataset[Sample], indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: Any) -> Sample:
        return self.dataset[self._within(index) if isinstance(index, list) else self.indices[index]]

    def whole_batch(self, indices: Sequence[int]) -> Any:
        return batch_of(self.dataset, self._within(indices))

    def _within(self, indices: Sequence[int]) -> list[int]:
        if isinstance(self.indices, Tensor):
            return take(self.indices, indices).tolist()
        return [self.indices[index] for index in indices]


class ConcatDataset(Dataset[Sample]):
    """The samples of several data sets, one set after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets or any(isinstance(dataset, IterableDataset) for dataset in self.datasets):
            raise ValueError(
                "ConcatDataset needs one or more data sets with indices. Join streams with itertools.chain."
            )
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]

    def __getitem__(self, index: int) -> Sample:
        part, within = self._locate(index)
        return self.datasets[part][within]

    def whole_batch(self, indices: Sequence[int]) -> Any:
        parts, within = np.array([self._locate(index) for index in indices]).T
        batches = [batch_of(self.datasets[part], within[parts == part].tolist()) for part in np.unique(parts)]
        return merged(batches, parts.argsort(kind="stable").argsort().tolist())

    def _locate(self, index: int) -> tuple[int, int]:
        if not -len(self) <= index < len(self):
            raise IndexError(f"Index {index} is out of range for a data set of {len(self)} samples.")
        index = int(index) % len(self)
        part = bisect.bisect_right(self.cumulative_sizes, index)
        return part, index - (self.cumulative_sizes[part - 1] if part else 0)


def random_split(dataset: Any, lengths: Sequence[float], generator: Generator | None = None) -> list[Subset[Any]]:
    """Deal the samples into subsets. `lengths` are counts that sum to the whole, or fractions that sum to 1."""
    total, sizes = len(dataset), list(lengths)
    if math.isclose(sum(sizes), 1) and min(sizes) >= 0:
        sizes = [math.floor(total * fraction) for fraction in sizes]
        for extra in range(total - int(sum(sizes))):
            sizes[extra % len(sizes)] += 1
        if 0 in sizes:
            warnings.warn(f"Splitting {total} samples by {list(lengths)} leaves a subset empty.", stacklevel=2)
    if sum(sizes) != total or any(size < 0 or size % 1 for size in sizes):
        raise ValueError(
            f"lengths must be counts that sum to {total}, the size of the data set, or fractions that sum to 1, "
            f"but got {list(lengths)}."
        )
    order = (generator or default_generator).numpy().permutation(total)
    return [Subset(dataset, part.tolist()) for part in np.split(order, np.cumsum(sizes, dtype=int)[:-1])]
