"""Synchronous data parallelism: each rank takes its share of every batch, and one all-reduce sums the gradients.

All ranks see the same batches, and between steps they hold the same state, so the first can save it for all.
"""

import copy
import itertools
import sys
import traceback
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from ranvier.core import ranks
from ranvier.core.context import no_grad
from ranvier.core.graph import Array
from ranvier.core.ops.movement import cat
from ranvier.core.random import Generator, rows_of_batch
from ranvier.core.tensor import Tensor
from ranvier.nn import Module
from ranvier.nn.utils import clip_grad_norm_
from ranvier.optim import LBFGS, Optimizer
from ranvier.training.batches import Batch, Rows, Source
from ranvier.training.objective import Objective, Penalty
from ranvier.training.probe import float_type, is_batch_norm
from ranvier.training.steps import Runner, Step, flattened, gradient_finder, training_step

Value = TypeVar("Value")

_FEWEST_ROWS = 2  # For each rank, since batch norm cannot train on one.
_ROWS_COMPARED = 64


class Alone:
    """One process. It defines what the training loop asks of a team."""

    is_first, size = True, 1

    def from_first(self, value: Value) -> Value:
        return value

    def align(self, model: Module, generators: Iterable[Generator]) -> None:
        """Give every rank the first one's weights and random streams."""

    def check(self, data: Source) -> None:
        """Refuse ranks that were given different data."""

    def step(
        self,
        model: Module,
        objective: Objective,
        optimizer: Optimizer,
        penalty: Penalty | None,
        clip_norm: float | None,
        runner: Runner,
    ) -> Step:
        return flattened(training_step(model, objective, optimizer, penalty, clip_norm), runner)

    def agreed(self, is_late: bool, is_interrupted: bool) -> tuple[bool, bool]:
        """Whether time is up, and whether Ctrl-C was pressed, with the same answers on every rank."""
        return is_late, is_interrupted

    def any(self, vote: bool) -> bool:
        return vote

    def own(self, batches: Iterable[Batch]) -> Iterable[Batch]:
        """This rank's part of some batches to score."""
        return batches

    def add_up(self, totals: Tensor) -> None:
        """Make `totals` the sum of all ranks'."""

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        yield


class Together(Alone):
    """The ranks of an MPI job."""

    def __init__(self) -> None:
        self.world = ranks.world()
        self.rank, self.size, self.is_first = self.world.rank, self.world.size, ranks.is_first()
        self._votes, self._verdict = (False, False), (False, False)

    def from_first(self, value: Value) -> Value:
        return ranks.from_first(value)

    def align(self, model: Module, generators: Iterable[Generator]) -> None:
        model.load_state_dict(self.from_first(model.state_dict()))
        for generator in generators:
            generator.set_state(self.from_first(generator.get_state()))

    def check(self, data: Source) -> None:
        outline: list[Any] = [data.count]
        if isinstance(data, Rows):
            some = data.chosen[:: len(data.chosen) // _ROWS_COMPARED + 1]
            outline += [len(data.chosen), *(zlib.crc32(x[some].tobytes()) for x in (*data.inputs, *data.targets))]
        if self.any(outline != self.from_first(outline)):
            raise ValueError(
                "Under mpiexec every rank must give fit the same data, which it then divides, but theirs differ.\n"
                "Seed whatever splits or shuffles it, or pass distributed=False to train a model on each rank."
            )

    def step(
        self,
        model: Module,
        objective: Objective,
        optimizer: Optimizer,
        penalty: Penalty | None,
        clip_norm: float | None,
        runner: Runner,
    ) -> Step:
        if isinstance(optimizer, LBFGS):
            raise ValueError("L-BFGS cannot be spread over ranks. Choose another optimizer, or distributed=False.")
        dtype, parameters = float_type(model), list(model.parameters())
        statistics = [x for m in filter(is_batch_norm, model.modules()) for x in m.buffers() if x.dtype.kind == "f"]
        local = copy.copy(objective)
        local.totals = objective.totals.clone()
        find_gradients = gradient_finder(model, local, optimizer, penalty=None, clip_norm=None)

        @runner
        def contribution(batch: Any, first_row: int, shares: Tensor, votes: Tensor) -> Tensor:
            local.totals.zero_()
            with rows_of_batch(first_row, len(batch[0][0])):
                find_gradients(*batch, counts=True)
            with no_grad():
                of_loss, of_rows, of_total, of_counts = shares
                parts = [p.grad * of_loss for p in parameters if p.grad is not None]
                parts += [
                    *(x * of_rows for x in statistics),
                    local.totals[:1] * of_total,
                    local.totals[1:] * of_counts,
                    votes,
                ]
                return cat([part.flatten().to(dtype) for part in parts])

        @runner
        def update(sums: Tensor, has_gradient: bytes) -> None:
            trained = list(itertools.compress(parameters, has_gradient))
            sizes = [x.numel() for x in (*trained, *statistics, objective.totals)]
            pieces = iter(sums[: sum(sizes)].split(sizes))
            optimizer.zero_grad()
            for parameter in trained:
                parameter.grad = next(pieces).reshape(parameter.shape).to(parameter.dtype, copy=True)
            for statistic in statistics:
                statistic.copy_(next(pieces).reshape(statistic.shape))
            objective.totals.add_(next(pieces))
            if penalty is not None:
                penalty(model).backward()
            if clip_norm is not None:
                clip_grad_norm_(parameters, clip_norm)
            optimizer.step()

        def step(inputs: tuple[Array, ...], target: Any, weights: Array | None) -> None:
            first_row, batch, shares = self._share(Batch(inputs, target, weights), objective)
            own = contribution(tuple(batch), first_row, np.array(shares, dtype), np.array(self._votes, dtype)).numpy()
            sums = np.empty_like(own)
            self.world.Allreduce(own, sums)
            self._verdict = bool(sums[-2]), bool(sums[-1])
            update(sums, bytes(parameter._grad is not None for parameter in parameters))

        return step

    def _share(self, whole: Batch, objective: Objective) -> tuple[int, Batch, list[float]]:
        """This rank's first row and rows, and what its gradient, statistics, total loss and counts are to weigh."""
        rows = len(whole.inputs[0])
        bounds = [rows * rank // self.size for rank in range(self.size + 1)]
        parts = [whole.part(slice(*pair)) for pair in itertools.pairwise(bounds)]
        divisors = [objective.divisor(part) for part in parts]
        if rows < _FEWEST_ROWS * self.size or not all(divisors):  # Every rank does it all, and only the first counts.
            return 0, whole, [self.is_first] * 4
        own = parts[self.rank]
        of_loss, of_rows = divisors[self.rank] / sum(divisors), len(own.inputs[0]) / rows
        return (
            bounds[self.rank],
            own,
            [1, of_rows, 1, 1] if objective.is_summed else [of_loss, of_rows, of_loss / of_rows, 1],
        )

    def agreed(self, is_late: bool, is_interrupted: bool) -> tuple[bool, bool]:
        """Votes travel with the next gradient, so the answer comes one step late."""
        self._votes = is_late, is_interrupted
        return self._verdict

    def any(self, vote: bool) -> bool:
        return bool(self.world.allreduce(vote))

    def own(self, batches: Iterable[Batch]) -> Iterable[Batch]:
        return itertools.islice(batches, self.rank, None, self.size)

    def add_up(self, totals: Tensor) -> None:
        totals.copy_(self.world.allreduce(totals.numpy()))

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """The others are waiting for this rank, so its failure cannot be left to a handler that might carry on."""
        try:
            yield
        except SystemExit as leaving:  # It would wait in MPI's finalisation, for ranks that wait for a gradient.
            if leaving.code:
                print(f"Rank {self.rank} exited: {leaving.code}", file=sys.stderr)
                ranks.abort()
            raise
        except Exception as error:
            lines = [str(error)] if isinstance(error, ValueError) else traceback.format_exception(error)
            print(f"Rank {self.rank} failed: {''.join(lines)}", file=sys.stderr)
            ranks.abort()


def team_for(distributed: bool) -> Alone:
    return Together() if distributed and ranks.count() > 1 else Alone()
