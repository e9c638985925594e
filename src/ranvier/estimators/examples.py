"""Serving a table's rows in batches of one size, since each new shape would have to be compiled."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

import ranvier as rv
from ranvier.core.graph import Array
from ranvier.estimators.encoder import Encoded, TableEncoder
from ranvier.estimators.validation import EVERY_MEMBER, NO_MEMBER
from ranvier.utils.data import DataLoader

BATCH = 256  # Of validation and prediction.


@dataclass
class Inputs:
    """A network's arguments by row numbers. With an encoder, there is one: its matrix of numbers and categories."""

    table: Encoded
    encoder: TableEncoder | None

    def __len__(self) -> int:
        return len(self.table.codes)

    def __getitem__(self, rows: Array) -> tuple[Array, ...]:
        numbers, codes = part = self.table.take(rows)
        if self.encoder is not None:
            return (self.encoder.one_hot(part),)
        numbers = numbers.toarray() if sparse.issparse(numbers) else numbers
        return (numbers, codes.astype(np.int64)) if codes.shape[1] else (numbers,)


@dataclass
class _Batches:
    """Whole batches of row numbers. The last is filled with earlier rows, which are marked so as not to count twice."""

    rows: Array
    size: int
    shuffle: bool

    def __len__(self) -> int:
        return math.ceil(len(self.rows) / self.size)

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        order = rv.default_generator.numpy().permutation(self.rows) if self.shuffle else self.rows
        shape = len(self), self.size
        return zip(np.resize(order, shape), (np.arange(math.prod(shape)) < len(order)).reshape(shape))


@dataclass
class Examples:
    """A table with its targets. A batch is the members' shares, the inputs, and the targets beside their weights.

    In training a row has a weight for each member, which is 0 for those that it is hidden from. In validation those
    same members share its prediction, and it has one weight.
    """

    inputs: Inputs
    targets: Array
    weights: Array
    hidden_from: Array
    members: int

    @property
    def held_out(self) -> Array:
        return np.flatnonzero(self.hidden_from != NO_MEMBER)

    def training(self, batch_size: int) -> DataLoader[Any]:
        rows = np.flatnonzero((self.hidden_from != EVERY_MEMBER) & (self.weights > 0))
        return _Loader(self, _Batches(rows, batch_size, shuffle=True))

    def validation(self) -> DataLoader[Any]:
        return _Loader(self, _Batches(self.held_out, BATCH, shuffle=False))


class _Loader(DataLoader[Any]):
    def __init__(self, examples: Examples, batches: _Batches) -> None:
        super().__init__(examples, batch_size=None, sampler=batches)
        # Row h says which members do not see a row that is hidden from h. The two negative codes come last.
        members = examples.members
        unseen = np.vstack([np.eye(members), np.zeros(members), np.ones(members)]).astype(np.float32)
        self.shares = unseen / np.maximum(1, unseen.sum(1, keepdims=True))
        self.counts = 1 - unseen if batches.shuffle else np.ones_like(unseen[:, :1])
        # Scaled so that the mean over an epoch's batches, filling and all, is the weighted mean over its rows.
        total = (self.counts.mean(1)[examples.hidden_from] * examples.weights)[batches.rows].sum()
        self.weights = (examples.weights * (len(batches) * batches.size / total)).astype(np.float32)

    def __iter__(self) -> Iterator[tuple[Array, ...]]:
        return (self._batch(rows, is_counted) for rows, is_counted in self.sampler)

    def _batch(self, rows: Array, is_counted: Array) -> tuple[Array, ...]:
        examples, hidden_from = self.dataset, self.dataset.hidden_from[rows]
        weights = self.counts[hidden_from] * (self.weights[rows] * is_counted)[:, None]
        return self.shares[hidden_from], *examples.inputs[rows], np.concatenate([examples.targets[rows], weights], 1)
