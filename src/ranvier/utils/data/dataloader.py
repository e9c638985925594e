"""Going through a data set in batches."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic

from ranvier.core.random import Generator
from ranvier.utils.data.collate import default_collate, default_convert
from ranvier.utils.data.dataset import IterableDataset, Sample, batch_of, samples_of
from ranvier.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler


class DataLoader(Generic[Sample]):
    """One epoch of batches each time it is iterated, or of single samples if `batch_size` is None.

    Batches are made in the calling thread, so the arguments about workers and pinned memory have no effect.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        *,
        generator: Generator | None = None,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        worker_init_fn: Callable[[int], None] | None = None,
    ) -> None:
        self._streaming = isinstance(dataset, IterableDataset)
        orders = {"shuffle": shuffle or None, "sampler": sampler, "batch_sampler": batch_sampler}
        chosen = [name for name, value in orders.items() if value is not None]
        if chosen and self._streaming:
            raise ValueError(f"An IterableDataset sets its own order, so it cannot take {chosen[0]}.")
        if len(chosen) > 1:
            raise ValueError(f"{chosen[0]} and {chosen[1]} both set the order of the samples. Give only one.")
        if batch_sampler is not None and (batch_size != 1 or drop_last):
            raise ValueError("batch_sampler makes the batches itself. Leave out batch_size and drop_last.")
        if batch_size is None and drop_last:
            raise ValueError("drop_last needs a batch_size, but it is None.")

        self.dataset, self.generator, self.drop_last = dataset, generator, drop_last
        self.num_workers, self.pin_memory = num_workers, pin_memory
        self.batch_size = batch_size if batch_sampler is None else None
        if self._streaming:
            sampler = dataset  # A stream yields samples where a sampler yields their indices.
        elif sampler is None:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        if self.batch_size is not None:
            self.batch_sampler = BatchSampler(self.sampler, self.batch_size, drop_last)
        self.collate_fn = collate_fn or (default_convert if self.batch_sampler is None else default_collate)

    def __len__(self) -> int:
        return len(self._steps())

    def __iter__(self) -> Iterator[Any]:
        # Not `map`: a StopIteration that escapes from the user's code must be an error, not a short epoch.
        return (self._load(step) for step in self._steps())

    def _steps(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def _load(self, step: Any) -> Any:
        if self._streaming:
            return self.collate_fn(step)
        if self.batch_sampler is None:
            return self.collate_fn(self.dataset[step])
        if self.collate_fn is default_collate:
            return batch_of(self.dataset, step)
        return self.collate_fn(samples_of(self.dataset, step))


def get_worker_info() -> None:
    """Always None, which in PyTorch means the main process."""
