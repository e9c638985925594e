"""Training an ensemble through `rv.fit`, with a running average of its weights."""

import copy
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import ranvier as rv
from ranvier import Tensor, nn, optim
from ranvier.core.graph import Array
from ranvier.estimators.network import TableNetwork
from ranvier.estimators.targets import Targets
from ranvier.estimators.validation import EVERY_MEMBER, NO_MEMBER
from ranvier.optim.optimizer import Group, State
from ranvier.training import History
from ranvier.utils.data import DataLoader

BATCH = 256  # Of validation and prediction. Every batch is filled up to it, so that one shape is compiled.

Inputs = Callable[[Array], tuple[Array, ...]]  # From row numbers to a network's arguments.


class Trainee(nn.Module):
    """A network that learns, and the running average of its weights, which is what is judged and kept."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.learner, self.average = network, copy.deepcopy(network).requires_grad_(False)
        for name, statistic in network.named_buffers():
            path, _, own_name = name.rpartition(".")
            setattr(self.average.get_submodule(path), own_name, statistic)

    def forward(self, shares: Tensor, *inputs: Tensor) -> Tensor:
        """(members, rows, outputs) in training. Otherwise (1, rows, outputs), the members mixed by their `shares`."""
        if self.training:
            return _by_member(self.learner, inputs)
        return (_by_member(self.average, inputs) * shares.T[:, :, None]).sum(0, keepdim=True)


def _by_member(network: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    if isinstance(network, TableNetwork):
        return network.activations(*inputs)[-1]
    return network(*inputs).reshape(1, len(inputs[0]), -1)


class AveragingAdamW(optim.AdamW):
    """AdamW that also moves each weight's average towards it. The average spans a share of the steps so far."""

    def __init__(self, trainee: Trainee, lr: float, weight_decay: float) -> None:
        super().__init__(trainee.learner.parameters(), lr, (0.9, 0.99), weight_decay=weight_decay)
        self.averages = dict(zip(trainee.learner.parameters(), trainee.average.parameters()))

    def update(self, p: Tensor, g: Tensor, state: State, group: Group) -> None:
        super().update(p, g, state, group)
        average = self.averages[p]
        average += (p - average) * (8 / (state["step"].to(p.dtype) + 7))


class Batches:
    """Whole batches of row numbers. The last is filled with earlier rows, which are marked so as not to count twice."""

    def __init__(self, rows: Array, size: int, shuffle: bool) -> None:
        self.rows, self.size, self.shuffle = rows, size, shuffle

    def __len__(self) -> int:
        return math.ceil(len(self.rows) / self.size)

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        order = rv.default_generator.numpy().permutation(self.rows) if self.shuffle else self.rows
        shape = len(self), self.size
        return zip(np.resize(order, shape), (np.arange(math.prod(shape)) < len(order)).reshape(shape))


class Examples:
    """Serves a `Trainee`: the members' shares, its inputs, and the targets beside a weight for each member."""

    def __init__(self, inputs: Inputs, targets: Array, weights: Array, hidden_from: Array, members: int) -> None:
        self.inputs, self.targets, self.weights, self.hidden_from = inputs, targets, weights, hidden_from
        # Row h says which members see a row that is hidden from h. The two negative codes come last.
        self.sees = np.vstack([1 - np.eye(members), np.ones(members), np.zeros(members)]).astype(np.float32)

    def _loader(self, rows: Array, size: int, is_training: bool) -> DataLoader[Any]:
        batches = Batches(rows, size, shuffle=is_training)
        unseen = (1 - self.sees) / np.maximum(1, (1 - self.sees).sum(1, keepdims=True))
        counts = self.sees if is_training else np.ones((len(self.sees), 1), np.float32)
        # Scaled so that the mean over an epoch's batches, filling and all, is the weighted mean over its rows.
        total = counts.mean(1)[self.hidden_from[rows]] @ self.weights[rows]
        weights = (self.weights * (len(batches) * size / total)).astype(np.float32)

        def collate(batch: tuple[Array, Array]) -> tuple[Array, ...]:
            rows, is_counted = batch
            hidden_from = self.hidden_from[rows]
            by_member = counts[hidden_from] * (weights[rows] * is_counted)[:, None]
            return unseen[hidden_from], *self.inputs(rows), np.concatenate([self.targets[rows], by_member], 1)

        return DataLoader(_Itself(), batch_size=None, sampler=batches, collate_fn=collate)

    def training(self, batch_size: int) -> DataLoader[Any]:
        return self._loader(np.flatnonzero(self.hidden_from != EVERY_MEMBER), batch_size, is_training=True)

    @property
    def held_out(self) -> Array:
        return np.flatnonzero(self.hidden_from != NO_MEMBER)

    def validation(self) -> DataLoader[Any] | None:
        return self._loader(self.held_out, BATCH, is_training=False) if len(self.held_out) else None


class _Itself:
    def __getitem__(self, batch: Any) -> Any:
        return batch


def train(trainee: Trainee, examples: Examples, targets: Targets, batch_size: int, **options: Any) -> History:
    width = examples.targets.shape[1]

    def loss(outputs: Tensor, packed: Tensor) -> Tensor:
        return (targets.losses(outputs, packed[:, :width]) * packed[:, width:].T).mean()

    def accuracy(outputs: Tensor, packed: Tensor) -> tuple[Tensor, Tensor]:
        is_counted = packed[:, width:].T > 0
        return (targets.hits(outputs, packed[:, :width]) * is_counted).sum(), is_counted.sum()

    metrics = [accuracy] if hasattr(targets, "hits") else []
    data, validation = examples.training(batch_size), examples.validation()
    return rv.fit(trainee, data, loss=loss, metrics=metrics, validation=validation, **options)
