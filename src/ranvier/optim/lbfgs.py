"""Limited-memory BFGS, which estimates curvature from recent gradients. Nocedal and Wright, 2006, chapters 3 and 7."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ranvier.core.context import enable_grad, is_tracing, no_grad
from ranvier.core.errors import TraceError
from ranvier.core.graph import Array
from ranvier.core.tensor import Tensor
from ranvier.optim.optimizer import Optimizer, Params, State

_SUFFICIENT_DECREASE, _CURVATURE = 1e-4, 0.9


class _Point(NamedTuple):
    """The loss and its gradient at a distance `t` along the search direction, and the slope in that direction."""

    t: float
    loss: float
    gradient: Array
    slope: float


def _cubic_minimum(a: _Point, b: _Point, low: float, high: float) -> float:
    """Where the cubic through two points and their slopes is lowest, kept within bounds."""
    a, b = (a, b) if a.t <= b.t else (b, a)
    d1 = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.t - b.t)
    if not (square := d1 * d1 - a.slope * b.slope) >= 0 or not (bend := b.slope - a.slope + 2 * math.sqrt(square)):
        return (low + high) / 2
    return min(max(b.t - (b.t - a.t) * ((b.slope + math.sqrt(square) - d1) / bend), low), high)


def _strong_wolfe(probe: Callable[[float], _Point], start: _Point, t: float, reach: float, tries: int) -> _Point:
    """A point that is low and flat enough: step out until one is bracketed, then close in on it."""

    def too_high(point: _Point) -> bool:
        return point.loss > start.loss + _SUFFICIENT_DECREASE * point.t * start.slope

    def flat(point: _Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * start.slope

    previous, point, tried = start, probe(t), 0
    while tried < tries and not (too_high(point) or (tried > 1 and point.loss >= previous.loss)):
        if flat(point):
            return point
        if point.slope >= 0:
            break
        further = _cubic_minimum(previous, point, point.t + 0.01 * (point.t - previous.t), 10 * point.t)
        previous, point, tried = point, probe(further), tried + 1

    best, other = sorted([start if tried == tries else previous, point], key=lambda end: end.loss)
    was_near_an_end = False
    for _ in range(tried, tries):
        low, high = sorted([best.t, other.t])
        if (high - low) * reach < 1e-9:
            break
        t, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        is_near_an_end = min(high - t, t - low) < margin
        if is_near_an_end and (was_near_an_end or not low < t < high):  # The bracket would barely shrink.
            t, is_near_an_end = high - margin if high - t < t - low else low + margin, False
        point, was_near_an_end = probe(t), is_near_an_end
        if too_high(point) or point.loss >= best.loss:
            best, other = sorted([best, point], key=lambda end: end.loss)
        elif flat(point):
            return point
        else:
            best, other = point, best if point.slope * (other.t - best.t) >= 0 else other
    return best


def _direction(gradient: Array, moves: list[Array], changes: list[Array]) -> Array:
    """-H⁻¹ g by the two-loop recursion, from past moves and the change in the gradient that each brought."""
    q, weights = -gradient, []
    for s, y in zip(moves[::-1], changes[::-1]):
        weights.append(s @ q / (y @ s))
        q = q - weights[-1] * y
    if moves:
        q = q * (changes[-1] @ moves[-1] / (changes[-1] @ changes[-1]))
    for s, y, weight in zip(moves, changes, weights[::-1]):
        q = q + (weight - y @ q / (y @ s)) * s
    return q


class LBFGS(Optimizer):
    """A quasi-Newton method for full batches. Each `step(closure)` makes up to `max_iter` moves. It is eager only."""

    def __init__(
        self,
        params: Params,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        if line_search_fn not in (None, "strong_wolfe"):
            raise ValueError(f"line_search_fn must be None or 'strong_wolfe', but got {line_search_fn!r}.")
        limits = {"max_iter": max_iter, "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval}
        tolerances = {"tolerance_grad": tolerance_grad, "tolerance_change": tolerance_change}
        method = {"lr": lr, "history_size": history_size, "line_search_fn": line_search_fn}
        super().__init__(params, method | limits | tolerances)
        if len(self.param_groups) != 1:
            raise ValueError("LBFGS moves all parameters as one vector, so it takes a single group.")

    @no_grad()
    def _move_to(self, position: Array) -> None:
        parameters = self._parameters()
        for parameter, part in zip(parameters, np.split(position, np.cumsum([p.numel() for p in parameters]))):
            parameter.copy_(part.reshape(parameter.shape))

    def _gradient(self) -> Array:
        return _flat([p.new_zeros(p.shape) if p.grad is None else p.grad for p in self._parameters()])

    def _next_direction(self, state: State, gradient: Array) -> Array:
        """Add the last move to the history, if it showed positive curvature, and choose where to go."""
        moves, changes = state.setdefault("old_stps", []), state.setdefault("old_dirs", [])
        if "d" in state:
            move, change = state["d"] * float(state["t"]), gradient - state["prev_flat_grad"]
            if change @ move > 1e-10:
                for history, newest in (moves, move), (changes, change):
                    history[:] = [*history, newest][-self.param_groups[0]["history_size"] :]
        state["d"], state["prev_flat_grad"] = _direction(gradient, moves, changes), gradient
        return state["d"]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """`closure` zeroes the gradients, computes the loss, calls `backward` and returns the loss."""
        if is_tracing():
            raise TraceError("LBFGS decides from the loss when to stop, so it cannot be compiled. Compile its closure.")
        if closure is None:
            raise TypeError("LBFGS evaluates the loss several times a step: pass a function that computes it.")
        group, state, evaluate = self.param_groups[0], self.state[self._parameters()[0]], enable_grad()(closure)
        first_loss, evaluations = evaluate(), 1
        loss, gradient, tolerance = float(first_loss), self._gradient(), group["tolerance_change"]

        def probe(origin: Array, direction: Array, t: float) -> _Point:
            nonlocal evaluations
            self._move_to(origin + t * direction)
            value, evaluations = float(evaluate()), evaluations + 1
            return _Point(t, value, (found := self._gradient()), float(found @ direction))

        for iteration in range(1, group["max_iter"] + 1):
            if abs(gradient).max() <= group["tolerance_grad"]:
                break
            t = group["lr"] * (1 if "d" in state else min(1, 1 / float(abs(gradient).sum())))
            origin, direction = _flat(self._parameters()), self._next_direction(state, gradient)
            start, reach, state["t"] = _Point(0, loss, gradient, float(gradient @ direction)), abs(direction).max(), t
            if start.slope > -tolerance:
                break
            along = functools.partial(probe, origin, direction)
            if group["line_search_fn"]:
                end = _strong_wolfe(along, start, t, reach, group["max_eval"] - evaluations)
                self._move_to(origin + end.t * direction)
            elif iteration < group["max_iter"]:
                end = along(t)
            else:  # The last move is not evaluated, since the next step starts by doing that.
                self._move_to(origin + t * direction)
                break
            state["t"], loss, gradient = end.t, end.loss, end.gradient
            if evaluations >= group["max_eval"] or end.t * reach <= tolerance or abs(loss - start.loss) < tolerance:
                break
        return first_loss

    def _restored(self, name: str, value: Any, parameter: Tensor) -> Any:
        if isinstance(value, list):
            return [self._restored(name, item, parameter) for item in value]
        return np.asarray(value).copy() if hasattr(value, "shape") else value


def _flat(tensors: list[Tensor]) -> Array:
    return np.concatenate([x.detach().numpy().ravel() for x in tensors])
