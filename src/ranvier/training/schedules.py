"""Changing the learning rate as `fit` goes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ranvier.optim import Optimizer
from ranvier.optim.lr_scheduler import CosineAnnealingLR, LRScheduler, OneCycleLR, ReduceLROnPlateau

# A name, a scheduler, or a function that makes one for an optimizer.
Schedule = str | LRScheduler | Callable[[Optimizer], LRScheduler]

SPANNING = ("one_cycle", "cosine")  # These stretch over the whole of training.


def _spanning(name: object, optimizer: Optimizer, steps: int) -> LRScheduler:
    if name == "cosine":
        return CosineAnnealingLR(optimizer, steps)
    groups = optimizer.param_groups
    has_momentum = all("betas" in group or group.get("momentum") for group in groups)
    return OneCycleLR(optimizer, [group["lr"] for group in groups], steps, cycle_momentum=has_momentum)


@contextmanager
def scheduling(
    schedule: Schedule | None, every: str | None, optimizer: Optimizer, epochs: int, batches: int | None, maximize: bool
) -> Iterator[tuple[LRScheduler | None, bool]]:
    """The scheduler, and whether it steps with each batch.

    One that is made here leaves the optimizer's settings as it found them, or a second fit would start at rate 0.
    """
    if every not in (None, "batch", "epoch") or (every and schedule is None):
        raise ValueError(
            f'schedule_every is "batch" or "epoch" and needs a schedule, but got {every!r} and {schedule}.'
        )
    settings = [dict(group) for group in optimizer.param_groups]
    try:
        scheduler: object = schedule(optimizer) if callable(schedule) else schedule
        if schedule == "plateau":
            scheduler = ReduceLROnPlateau(optimizer, "max" if maximize else "min", factor=0.3, patience=3)
        elif schedule in SPANNING:
            every = every or "batch"
            if (steps_each := batches if every == "batch" else 1) is None:
                raise ValueError('The DataLoader has no length to plan a schedule by. Pass schedule_every="epoch".')
            scheduler = _spanning(schedule, optimizer, epochs * steps_each)
        if not isinstance(scheduler, LRScheduler | None):
            raise ValueError(f'schedule is "one_cycle", "cosine", "plateau" or a scheduler, but got {schedule!r}.')
        if scheduler is not None and scheduler.optimizer is not optimizer:
            raise ValueError("The schedule belongs to another optimizer. Pass its own as optimizer=.")
        if isinstance(scheduler, ReduceLROnPlateau) and every == "batch":
            raise ValueError("A plateau schedule follows a figure that is known once an epoch, not once a batch.")
        yield scheduler, every == "batch" if every else isinstance(scheduler, OneCycleLR)
    finally:
        if not isinstance(schedule, LRScheduler | None):
            for group, before in zip(optimizer.param_groups, settings):
                group.clear()
                group.update(before)
