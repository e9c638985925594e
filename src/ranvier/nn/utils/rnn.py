"""Batches of sequences that differ in length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ranvier.core.context import is_tracing
from ranvier.core.dispatch import as_operand, require
from ranvier.core.errors import ShapeError, TraceError
from ranvier.core.graph import Array
from ranvier.core.ops.arrangement import pad
from ranvier.core.ops.creation import arange
from ranvier.core.ops.elementwise import where
from ranvier.core.ops.movement import stack
from ranvier.core.tensor import Tensor
from ranvier.nn.arguments import Input, check_choice

Lengths = Input | Sequence[int]


@dataclass(frozen=True, eq=False)
class PackedSequence:
    """Sequences with their lengths. They stay padded, as (steps, batch, ...), so that no shape depends on a length.

    PyTorch's packed form is computed when it is asked for, which cannot be done under `rv.compile`.
    """

    padded: Tensor
    lengths: Tensor

    @property
    def sorted_indices(self) -> Tensor:
        return as_operand(np.argsort(-np.asarray(self.lengths), kind="stable"))

    @property
    def unsorted_indices(self) -> Tensor:
        return as_operand(np.argsort(self.sorted_indices.numpy()))

    @property
    def batch_sizes(self) -> Tensor:
        """How many sequences reach each step."""
        return within(self.lengths, int(self.lengths.amax())).sum(1)

    @property
    def data(self) -> Tensor:
        """The elements without padding, step by step, longest sequence first."""
        order = self.sorted_indices
        return self.padded[:, order][within(self.lengths[order], len(self.padded))]

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.data, self.batch_sizes, self.sorted_indices, self.unsorted_indices))

    def __getitem__(self, index: int) -> Tensor:
        return tuple(self)[index]

    def to(self, *args: Any, **kwargs: Any) -> Self:
        return type(self)(self.padded.to(*args, **kwargs), self.lengths)


def within(lengths: Tensor, steps: int) -> Tensor:
    """Whether each (step, sequence) is an element and not padding."""
    return arange(steps).unsqueeze(1) < lengths


def checked_lengths(lengths: Lengths, steps: int, batch: int) -> Tensor:
    counts = as_operand(lengths).long()
    if counts.shape != (batch,):
        raise ShapeError(
            f"Expected one length for each of {batch} sequences, but got shape {counts.shape}. Is batch_first right?"
        )

    def error(values: Array) -> ValueError:
        return ValueError(f"Lengths must be from 1 to {steps}, but run from {values.min()} to {values.max()}.")

    require(((counts >= 1) & (counts <= steps)).all(), error, counts)
    return counts


def pad_sequence(
    sequences: Sequence[Input], batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> Tensor:
    """Sequences of shape (length, ...) as one (longest, batch, ...) tensor."""
    check_choice("padding_side", padding_side, ["right", "left"])
    longest, padded = max(map(len, sequences)), []
    for x in map(as_operand, sequences):
        border = (0, longest - len(x)) if padding_side == "right" else (longest - len(x), 0)
        padded.append(pad(x, (0, 0) * (x.ndim - 1) + border, value=padding_value))
    return stack(padded, 0 if batch_first else 1)


def pack_padded_sequence(
    input: Input, lengths: Lengths, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Mark where padding starts, so that a recurrent layer skips it. Any order of lengths will do."""
    x = as_operand(input).transpose(0, 1) if batch_first else as_operand(input)
    return PackedSequence(x, checked_lengths(lengths, len(x), x.shape[1]))


def pack_sequence(sequences: Sequence[Input], enforce_sorted: bool = True) -> PackedSequence:
    return pack_padded_sequence(pad_sequence(sequences), [len(x) for x in sequences])


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """The sequences, padded to the longest or to `total_length`, and their lengths."""
    x, lengths = sequence.padded, sequence.lengths
    if total_length is not None:
        checked_lengths(lengths, total_length, len(lengths))
    elif is_tracing():
        problem = "No sequence fills the batch, and a compiled shape cannot follow the longest. Pass total_length."
        total_length = len(x)
        require(lengths.amax() == total_length, lambda: TraceError(problem))
    else:
        total_length = int(lengths.amax())
    x = pad(x, (0, 0) * (x.ndim - 1) + (0, total_length - len(x)))
    present = within(lengths, len(x)).reshape(*x.shape[:2], *[1] * (x.ndim - 2))
    x = where(present, x, x.new_full((), padding_value))
    return x.transpose(0, 1) if batch_first else x, lengths
