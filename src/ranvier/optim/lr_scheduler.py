"""Schedules that change an optimizer's learning rate. Call `step()` after the optimizer's, outside `rv.compile`.

As in PyTorch, those that multiply start from the present rate, so that schedules chain and hand changes last.
"""

import bisect
import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ranvier.optim.optimizer import Optimizer

# One value for every parameter group, or one for each.
PerGroup = float | Sequence[float]
Factor = Callable[[int], float]


def _per_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    groups = len(optimizer.param_groups)
    if not isinstance(value, list | tuple):
        return [value] * groups
    if len(value) != groups:
        raise ValueError(f"{name} has {len(value)} values, but the optimizer has {groups} parameter groups.")
    return list(value)


def _cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


class LRScheduler:
    """A subclass gives `get_lr`: the rate of each parameter group after `last_epoch` calls of `step`."""

    _unsaved: tuple[str, ...] = ("optimizer",)

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer, self.last_epoch = optimizer, last_epoch
        for group in optimizer.param_groups:
            if last_epoch != -1 and "initial_lr" not in group:
                raise KeyError(f"last_epoch={last_epoch} resumes a run, so load the optimizer's state dict first.")
            group.setdefault("initial_lr", group["lr"])
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self._starting = True
        self.step()
        self._starting = False

    def get_lr(self) -> list[float]:
        raise NotImplementedError(f"{type(self).__name__} must define get_lr.")

    def get_last_lr(self) -> list[float]:
        """The rates that this schedule last set."""
        return self._last_lr

    def step(self) -> None:
        self.last_epoch += 1
        self._set(self.get_lr())

    def _rates(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _set(self, rates: list[float]) -> None:
        self._last_lr = rates
        for group, rate in zip(self.optimizer.param_groups, rates):
            group["lr"] = rate

    def state_dict(self) -> dict[str, Any]:
        """The settings and progress. The present rates are in the optimizer's state dict."""
        return copy.deepcopy({name: value for name, value in vars(self).items() if name not in self._unsaved})

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        vars(self).update(copy.deepcopy({k: value for k, value in state_dict.items() if k not in self._unsaved}))


_LRScheduler = LRScheduler  # The name that older scripts subclass.


class _Multiplying(LRScheduler):
    def _factor(self, epoch: int) -> float:
        raise NotImplementedError

    def get_lr(self) -> list[float]:
        return [rate * self._factor(self.last_epoch) for rate in self._rates()]


class StepLR(_Multiplying):
    """Multiply the rate by `gamma` every `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma if epoch and epoch % self.step_size == 0 else 1


class MultiStepLR(_Multiplying):
    """Multiply the rate by `gamma` at each of `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = list(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** list(self.milestones).count(epoch)


class ExponentialLR(_Multiplying):
    """Multiply the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return 1 if self._starting or not epoch else self.gamma


class ConstantLR(_Multiplying):
    """The rate times `factor`, for the first `total_iters` epochs."""

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        if not 0 < factor <= 1:
            raise ValueError(f"factor must be above 0 and at most 1, but got {factor}.")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.factor if not epoch else 1 / self.factor if epoch == self.total_iters else 1


class LinearLR(_Multiplying):
    """Move the rate in a straight line from `start_factor` to `end_factor` times its own, as for a warm-up."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError(
                f"Factors are at most 1, and the first is above 0, but got {start_factor} and {end_factor}."
            )
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        if not epoch:
            return self.start_factor
        if self._starting or epoch > self.total_iters:
            return 1
        slope = (self.end_factor - self.start_factor) / self.total_iters
        return (self.start_factor + slope * epoch) / (self.start_factor + slope * (epoch - 1))


class LambdaLR(LRScheduler):
    """The first rate times `lr_lambda(epoch)`. The functions are not saved in the state dict."""

    _unsaved = ("optimizer", "lr_lambdas")

    def __init__(self, optimizer: Optimizer, lr_lambda: Factor | Sequence[Factor], last_epoch: int = -1) -> None:
        self.lr_lambdas = _per_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [rate * factor(self.last_epoch) for rate, factor in zip(self.base_lrs, self.lr_lambdas)]


class CosineAnnealingLR(LRScheduler):
    """Lower the rate to `eta_min` along half a cosine of `T_max` epochs. Loshchilov and Hutter, 2017."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self._starting or not self.last_epoch:
            return self._rates()
        floor, (before, now) = self.eta_min, (_cosine(1, 0, (self.last_epoch - ago) / self.T_max) for ago in (1, 0))
        if before == 0:  # No factor leads up from the bottom.
            return [rate + (base - floor) * now for rate, base in zip(self._rates(), self.base_lrs)]
        return [floor + (rate - floor) * now / before for rate in self._rates()]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Cosine annealing that starts again after `T_0` epochs, each cycle `T_mult` times as long as the last."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        if T_0 < 1 or T_mult < 1:
            raise ValueError(f"T_0 and T_mult must be 1 or more, but got {T_0} and {T_mult}.")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._rates_at(self.last_epoch)

    def step(self, epoch: float | None = None) -> None:
        """Go on by one epoch, or go to `epoch`, which may be a fraction such as `epoch + batch / batches`."""
        if epoch is None:
            return super().step()
        if epoch < 0:
            raise ValueError(f"epoch must be 0 or more, but got {epoch}.")
        self.last_epoch = math.floor(epoch)
        return self._set(self._rates_at(epoch))

    def _rates_at(self, epoch: float) -> list[float]:
        length = self.T_0
        while self.T_mult > 1 and epoch >= length:
            epoch, length = epoch - length, length * self.T_mult
        return [_cosine(base, self.eta_min, epoch % length / length) for base in self.base_lrs]


class OneCycleLR(LRScheduler):
    """Raise the rate to `max_lr` and lower it to nearly 0, with momentum the other way. Smith and Topin, 2018.

    Step it after every batch.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self.total_steps = (epochs or 0) * (steps_per_epoch or 0) if total_steps is None else total_steps
        if self.total_steps < 1:
            raise ValueError("OneCycleLR needs total_steps, or both epochs and steps_per_epoch, each 1 or more.")
        if not 0 <= pct_start <= 1 or anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"Expected a fraction and 'cos' or 'linear', but got {pct_start=} and {anneal_strategy=}.")
        if cycle_momentum and not {"momentum", "betas"} & optimizer.defaults.keys():
            raise ValueError(f"{type(optimizer).__name__} has no momentum to cycle. Pass cycle_momentum=False.")
        self.pct_start, self.anneal_strategy, self.three_phase = pct_start, anneal_strategy, three_phase
        self.cycle_momentum = cycle_momentum
        if last_epoch == -1:
            given = {"max_lr": max_lr, "base_momentum": base_momentum, "max_momentum": max_momentum}
            for name, values in {name: _per_group(optimizer, name, value) for name, value in given.items()}.items():
                for group, value in zip(optimizer.param_groups, values):
                    group[name] = value
            for group in optimizer.param_groups:
                group["initial_lr"] = group["max_lr"] / div_factor
                group["min_lr"] = group["initial_lr"] / final_div_factor
        super().__init__(optimizer, last_epoch)

    def _along_cycle(self, start: float, turn: float, end: float) -> float:
        """The present value of a setting that goes from `start` to `turn`, back again if three_phase, then to `end`."""
        rise = self.pct_start * self.total_steps - 1
        corners = [(0.0, start), (rise, turn), *[(2 * rise, start)] * self.three_phase, (self.total_steps - 1, end)]
        phase = 1 + sum(self.last_epoch > step for step, _ in corners[1:-1])
        (first, before), (last, after) = corners[phase - 1 : phase + 1]
        progress = (self.last_epoch - first) / (last - first) if last != first else 1
        return (
            _cosine(before, after, progress) if self.anneal_strategy == "cos" else before + (after - before) * progress
        )

    def get_lr(self) -> list[float]:
        return [self._along_cycle(g["initial_lr"], g["max_lr"], g["min_lr"]) for g in self.optimizer.param_groups]

    def step(self) -> None:
        if self.last_epoch >= self.total_steps:
            raise ValueError(f"The cycle ended after {self.total_steps} steps. Make total_steps the number of batches.")
        super().step()
        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            momentum = self._along_cycle(group["max_momentum"], group["base_momentum"], group["max_momentum"])
            group.update({"betas": (momentum, group["betas"][1])} if "betas" in group else {"momentum": momentum})


class SequentialLR(LRScheduler):
    """One schedule after another, changing over at `milestones`: a warm-up and then a decay, say."""

    _unsaved = ("optimizer", "_schedulers")

    def __init__(self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int]) -> None:
        if len(schedulers) != len(milestones) + 1 or any(s.optimizer is not optimizer for s in schedulers):
            raise ValueError("SequentialLR needs schedules of this optimizer, and one milestone between each two.")
        self._schedulers, self._milestones = list(schedulers), list(milestones)
        super().__init__(optimizer)

    def get_lr(self) -> list[float]:
        active = self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in (0, *self._milestones):
            self._set(list(self.base_lrs))
            active.last_epoch = -1
        active.step()
        return active.get_last_lr()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [scheduler.state_dict() for scheduler in self._schedulers]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            scheduler.load_state_dict(state)


class ReduceLROnPlateau(LRScheduler):
    """Multiply the rate by `factor` once the measure given to `step` has not improved for over `patience` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: PerGroup = 0,
        eps: float = 1e-8,
    ) -> None:
        if mode not in ("min", "max") or threshold_mode not in ("rel", "abs"):
            raise ValueError(f"Expected 'min' or 'max', and 'rel' or 'abs', but got {mode=} and {threshold_mode=}.")
        if factor >= 1:
            raise ValueError(f"factor must be below 1, but got {factor}.")
        self.optimizer, self.mode, self.factor, self.patience, self.eps = optimizer, mode, factor, patience, eps
        self.threshold, self.threshold_mode, self.cooldown = threshold, threshold_mode, cooldown
        self.min_lrs = _per_group(optimizer, "min_lr", min_lr)
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = self._rates()

    def _improves(self, measure: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        goal = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return measure < goal if self.mode == "min" else measure > goal

    def step(self, metrics: Any) -> None:  # type: ignore[override]
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if self._improves(measure := float(metrics)):
            self.best, self.num_bad_epochs = measure, 0
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        rates = self._rates()
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            self.min_lrs += self.min_lrs[-1:] * (len(rates) - len(self.min_lrs))  # For groups that were added since.
            lowered = [max(rate * self.factor, least) for rate, least in zip(rates, self.min_lrs)]
            rates = [new if old - new > self.eps else old for old, new in zip(rates, lowered)]
        self._set(rates)
