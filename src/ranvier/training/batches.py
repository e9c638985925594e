"""Users' data, checked and served as batches: from arrays and memory maps, or from a DataLoader."""

import copy
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ranvier.core.dtypes import DType, float32, int64, uint8
from ranvier.core.errors import ShapeError
from ranvier.core.graph import Array
from ranvier.core.random import Generator, default_generator
from ranvier.nn import Module
from ranvier.training.probe import Snapshot, float_type, reads_only_floats
from ranvier.utils.data import BatchSampler, DataLoader, Dataset

EVALUATION_BATCH = 256


class Batch(NamedTuple):
    inputs: tuple[Array, ...]
    target: Any  # An array, a tuple of them for a model with several outputs, or None.
    weights: Array | None

    def with_first(self, changed: Array) -> "Batch":
        """The same batch with another first input, whose floats stay of the same type."""
        first, *rest = self.inputs
        changed = np.asarray(changed)
        if changed.shape[:1] != first.shape[:1]:
            raise ShapeError(f"augment must return a batch of {len(first)} rows, but returned shape {changed.shape}.")
        return self._replace(inputs=(_ready(changed, first.dtype if first.dtype.kind == "f" else float32), *rest))

    def part(self, rows: slice) -> "Batch":
        def cut(data: Any) -> Any:
            return tuple(map(cut, data)) if isinstance(data, tuple) else None if data is None else data[rows]

        return Batch(*map(cut, self))

    @property
    def is_finite(self) -> bool:
        targets = self.target if isinstance(self.target, tuple) else (self.target,)
        return all(np.isfinite(column).all() for column in (*self.inputs, *targets))


def _is_frame_of_numbers(data: Any) -> bool:
    return hasattr(data, "iloc") and data.ndim == 2 and all(dtype.kind in "fiub" for dtype in data.dtypes)


def as_columns(data: Any, name: str) -> tuple[Array, ...]:
    """An array of numbers, or each of a tuple of them, without a copy."""
    if isinstance(data, Dataset):
        raise TypeError(f"{name} is a Dataset. Wrap it in a DataLoader, which says how to make batches of it.")
    is_several = isinstance(data, tuple) and len(data) > 0 and all(hasattr(part, "shape") for part in data)
    columns = []
    for part in data if is_several else [data]:
        column = np.asarray(part)
        if column.dtype == object and _is_frame_of_numbers(part):
            column = part.to_numpy(float, na_value=np.nan)  # A pandas frame that mixes numbers and booleans.
        if not column.ndim:
            raise TypeError(f"{name} must be an array with a row for each example, but got {type(part).__name__}.")
        if column.dtype.kind not in "fiub":
            raise TypeError(
                f"{name} must hold numbers, but holds {column.dtype} values such as {column.flat[:1].tolist()}.\n"
                "Give each class a number: classes, numbers = np.unique(labels, return_inverse=True)."
            )
        columns.append(column)
    return tuple(columns)


def _ready(array: Array, dtype: DType, as_floats: bool = False) -> Array:
    """`array` in a type that a model of float type `dtype` can use. Bytes are pixels, which the user must scale."""
    if array.dtype.kind == "f" or (as_floats and array.dtype != uint8):
        return array.astype(dtype, copy=False)
    return array if array.dtype.itemsize == 1 else array.astype(int64, copy=False)


def _gathered(column: Array, rows: Array) -> Array:
    """`take` is the quicker, but would first copy the whole of an array that is not laid out row by row."""
    flags = column.flags
    return column.take(rows, 0) if flags.c_contiguous and flags.aligned else column[rows]


def _one_or_all(columns: list[Array]) -> Any:
    return columns[0] if len(columns) == 1 else tuple(columns) or None


def checked_weights(weights: Any, name: str) -> Array:
    array = np.asarray(weights, np.float64)
    if array.ndim != 1 or not (np.isfinite(array).all() and (array >= 0).all() and array.any()):
        raise ValueError(f"{name} must be a list of finite numbers, none below 0 and not all 0, but got {array}.")
    return array


def _labels(target: Any) -> Array:
    labels = target[:, 0] if isinstance(target, np.ndarray) and target.shape[1:] == (1,) else target
    if not isinstance(labels, np.ndarray) or labels.ndim != 1 or (labels != labels.round()).any():
        raise ValueError("class_weight needs targets that are class numbers, one a row. Use sample_weight instead.")
    return labels.astype(int64)


@dataclass(frozen=True, eq=False)
class ClassWeights:
    """A weight for each class. Given as a dict, a class that it leaves out weighs 1."""

    given: Mapping[int, float] | Array

    @classmethod
    def of(cls, class_weight: Any, target: Array | None) -> Self:
        if isinstance(class_weight, Mapping):
            if not all(isinstance(label, int | float | np.number) for label in class_weight):
                raise ValueError(f"The keys of class_weight are class numbers, but got {list(class_weight)}.")
            checked_weights([*class_weight.values(), 1], "class_weight")
            return cls(dict(class_weight))
        if not isinstance(class_weight, str):
            return cls(checked_weights(class_weight, "class_weight"))
        if class_weight != "balanced" or target is None:
            raise ValueError(f'class_weight is a list, a dict or, with arrays, "balanced", but got {class_weight!r}.')
        labels, counts = np.unique(_labels(target), return_counts=True)
        return cls(dict(zip(labels.tolist(), counts.mean() / counts)))

    def __call__(self, target: Any) -> Array:
        classes, places = np.unique(_labels(target), return_inverse=True)
        if isinstance(self.given, Mapping):
            return np.array([self.given.get(label, 1.0) for label in classes.tolist()], np.float64)[places]
        if classes[0] < 0 or classes[-1] >= len(self.given):
            raise IndexError(
                f"class_weight has {len(self.given)} classes, but labels run {classes[0]} to {classes[-1]}."
            )
        return self.given[classes][places]


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows of arrays. Only a batch is ever copied, so the arrays may be memory maps larger than memory."""

    inputs: tuple[Array, ...]
    targets: tuple[Array, ...]
    weights: Array | None
    chosen: Array
    dtype: DType
    has_float_inputs: bool
    batch_size: int | None = EVALUATION_BATCH
    shuffle: bool = False
    joins_lone_row: bool = False

    generators = ()

    @classmethod
    def of(cls, x: Any, y: Any, sample_weight: Any, model: Module) -> Self:
        inputs, targets = as_columns(x, "x"), () if y is None else as_columns(y, "y")
        weights = None if sample_weight is None else checked_weights(sample_weight, "sample_weight")
        given = {"x": inputs, "y": targets, "sample_weight": () if weights is None else (weights,)}
        for name, columns in given.items():
            for column in columns:
                if len(column) != len(inputs[0]):
                    raise ShapeError(
                        f"x has {len(inputs[0])} rows, but {name} has {len(column)}. Each needs one an example."
                    )
        return cls(inputs, targets, weights, np.arange(len(inputs[0])), float_type(model), reads_only_floats(model))

    def only(self, rows: Any) -> Self:
        return dataclasses.replace(self, chosen=self.chosen[rows])

    def weighed(self, by_class: ClassWeights | None) -> Self:
        """With weights that average 1, so that they leave the size of a step alone."""
        weights = np.ones(len(self.inputs[0])) if self.weights is None else self.weights
        if by_class is not None:
            weights = weights * by_class(_one_or_all(list(self.targets)))
        mean = checked_weights(weights[self.chosen], "The weights of the rows in use").mean()
        return dataclasses.replace(self, weights=(weights / mean).astype(self.dtype))

    @property
    def has_labels(self) -> bool:
        return self.targets[0].dtype.kind in "iu"

    @property
    def count(self) -> int:
        """The number of batches. Batch norm cannot train on one row, so that may join the batch before it."""
        whole, rest = divmod(len(self.chosen), self.batch_size or len(self.chosen) or 1)
        return whole + (rest > (1 if self.joins_lone_row and whole else 0))

    def take(self, rows: Array) -> Batch:
        """A copy, since a model or an augmentation may write to its input."""
        dtype = self.dtype
        return Batch(
            tuple([_ready(_gathered(column, rows), dtype, self.has_float_inputs) for column in self.inputs]),
            _one_or_all([_ready(_gathered(column, rows), dtype) for column in self.targets]),
            None if self.weights is None else self.weights[rows],
        )

    def batches(self, seed: tuple[int, ...] = (), start: int = 0) -> Iterator[Batch]:
        count, size = self.count, self.batch_size or len(self.chosen)
        order = np.random.default_rng(seed).permutation(self.chosen) if self.shuffle and count > 1 else self.chosen
        for number in range(start, count):
            yield self.take(order[number * size : (number + 1) * size if number + 1 < count else None])


class Loaded:
    """The batches of a DataLoader, each of which is inputs followed by a target."""

    def __init__(self, loader: Any, dtype: DType, joins_lone_row: bool = False) -> None:
        self.loader, self.dtype = loader, dtype
        self.by_class: ClassWeights | None = None
        self.is_weighted = False
        samplers = (loader.sampler, loader.batch_sampler, getattr(loader.batch_sampler, "sampler", None))
        own = [stream for sampler in samplers if isinstance(stream := getattr(sampler, "generator", None), Generator)]
        self.generators: tuple[Generator, ...] = tuple(dict.fromkeys([default_generator, *own]))
        try:
            self.count: int | None = len(loader)
        except TypeError:  # A stream does not know its length.
            self.count = None
        self.joins = bool(joins_lone_row and self.count and self.count > 1 and _ends_in_one_row(loader))
        if self.count and self.joins:
            self.count -= 1

    def weighed(self, by_class: ClassWeights | None) -> Self:
        weighed = copy.copy(self)
        weighed.by_class, weighed.is_weighted = by_class, True
        return weighed

    @property
    def has_labels(self) -> bool:
        with Snapshot(streams=self.generators):
            first = next(self.batches(), None)
        return first is not None and first.target.dtype.kind in "iu"

    def columns(self) -> Iterator[list[Array]]:
        for item in self.loader:
            if isinstance(item, Mapping):
                raise TypeError("The DataLoader gives dicts. Let its data set return a tuple: inputs, then the target.")
            parts = item if isinstance(item, tuple | list) else [item]
            flat = [column for part in parts for column in (part if isinstance(part, tuple | list) else [part])]
            yield [_ready(as_columns(column, "A batch")[0], self.dtype) for column in flat]

    def batches(self, seed: tuple[int, ...] = (), start: int = 0) -> Iterator[Batch]:
        """The first `start` batches are skipped at once, not when the next is asked for."""
        batches = self._all_batches()
        next(itertools.islice(batches, start, start), None)
        return batches

    def _all_batches(self) -> Iterator[Batch]:
        stream = self.columns()
        for number, columns in enumerate(stream, 1):
            if len(columns) < 2:
                raise ValueError("Each batch of the DataLoader must be (inputs, target), but it gave one array.")
            if self.joins and number == self.count:
                columns = [np.concatenate(pair) for pair in zip(columns, next(stream))]
            *inputs, target = columns
            weights = self.by_class(target) if self.by_class else np.ones(len(target)) if self.is_weighted else None
            yield Batch(tuple(inputs), target, None if weights is None else weights.astype(self.dtype))


def _ends_in_one_row(loader: Any) -> bool:
    batcher: Any = loader.batch_sampler if isinstance(loader.batch_sampler, BatchSampler) else loader
    size = batcher.batch_size or 1
    return size > 1 and not batcher.drop_last and len(batcher.sampler) % size == 1


Source = Rows | Loaded
Augmentation = Callable[[Array, np.random.Generator], Array]


def labelled(x: Any, y: Any, sample_weight: Any, model: Module, joins_lone_row: bool = False) -> Source:
    """The source of batches for data with targets."""
    if isinstance(x, DataLoader):
        if y is not None or sample_weight is not None:
            raise ValueError("A DataLoader brings its own targets, so y and sample_weight must be left out.")
        return Loaded(x, float_type(model), joins_lone_row)
    rows = Rows.of(x, y, sample_weight, model)
    if y is None:
        raise ValueError("Targets are missing. Pass y beside x (x again, for an autoencoder), or a DataLoader as x.")
    if not len(rows.chosen):
        raise ValueError(f"There are no examples: x has shape {rows.inputs[0].shape}.")
    return dataclasses.replace(rows, joins_lone_row=joins_lone_row)


def check_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} is a whole number of {least} or more, but got {value!r}.")
