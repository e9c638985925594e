"""Joining samples into a batch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ranvier.core import cell
from ranvier.core.dtypes import as_dtype
from ranvier.core.errors import ShapeError
from ranvier.core.ops.creation import tensor
from ranvier.core.ops.movement import cat, stack
from ranvier.core.tensor import Tensor


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack tensors, arrays and numbers along a new first axis, going into tuples, lists and dicts. Text stays text."""
    first = batch[0]
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, Tensor | np.ndarray):
        _require_alike(batch, "shape", lambda sample: tuple(sample.shape))
        if isinstance(first, Tensor) and any(sample.requires_grad or sample.dtype != first.dtype for sample in batch):
            return stack(list(batch))
        batch = [np.asarray(sample) if isinstance(sample, Tensor) else sample for sample in batch]
    if isinstance(first, Tensor | np.ndarray | np.generic | int | float):
        array = np.array(batch)
        as_dtype(array.dtype)
        return cell.wrap(array)
    if isinstance(first, Mapping):
        _require_alike(batch, "keys", lambda sample: sample.keys())
        return {key: default_collate([sample[key] for sample in batch]) for key in first}
    if isinstance(first, Sequence):
        _require_alike(batch, "length", len)
        return _like(first, map(default_collate, zip(*batch)))
    hint = "Use transform=transforms.ToTensor()" if hasattr(first, "getpixel") else "Convert it, or pass a collate_fn"
    raise TypeError(
        f"A batch is made of tensors, arrays, numbers and text, but a sample holds a {type(first).__name__}.\n{hint}."
    )


def default_convert(data: Any) -> Any:
    """Turn the arrays in one sample into tensors."""
    if isinstance(data, np.ndarray | np.generic) and data.dtype.kind in "biuf":
        return tensor(data)
    if isinstance(data, Mapping):
        return {key: default_convert(value) for key, value in data.items()}
    return _like(data, map(default_convert, data)) if isinstance(data, tuple | list) else data


def take(column: Any, indices: Sequence[Any]) -> Any:
    """Rows of a tensor, an array or a list as one batch."""
    if isinstance(column, Tensor) and not column.requires_grad:
        return cell.wrap(np.asarray(column)[np.asarray(indices)])
    return default_collate([column[index] for index in indices])


def merged(batches: Sequence[Any], order: Sequence[int]) -> Any:
    """The samples of several batches as one batch, in `order`."""
    first = batches[0]
    if isinstance(first, Tensor):
        return take(cat(list(batches)), order)
    if isinstance(first, Mapping):
        return {key: merged([batch[key] for batch in batches], order) for key in first}
    if first and isinstance(first[0], str | bytes):
        return type(first)(take([text for batch in batches for text in batch], order))
    return _like(first, (merged(field, order) for field in zip(*batches, strict=True)))


def _like(sequence: Sequence[Any], items: Iterable[Any]) -> Sequence[Any]:
    """A named tuple stays one, and any other sequence becomes a list."""
    return getattr(sequence, "_make", list)(items)


def _require_alike(batch: Sequence[Any], aspect: str, measure: Callable[[Any], Any]) -> None:
    expected = measure(batch[0])
    for place, sample in enumerate(batch):
        if measure(sample) != expected:
            raise ShapeError(
                f"The samples of a batch must have the same {aspect}, but sample 0 has {expected} and sample {place} "
                f"has {measure(sample)}.\nResize or pad them, or pass a collate_fn."
            )
