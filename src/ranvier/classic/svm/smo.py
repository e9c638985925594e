"""Sequential minimal optimisation of a problem small enough to hold its whole kernel matrix. Platt, 1998.

Each step moves the pair of rows chosen by the second-order rule of Fan, Chen and Lin, 2005.
"""

from typing import NamedTuple, Self

import numpy as np

from ranvier.backends.jit import native
from ranvier.classic.svm.kernels import decay
from ranvier.core.graph import Array

# Positive floats are ordered as their bits are. With a row's number in the last bits, finding the row with the largest
# value is a maximum of integers, which is vectorised.
ROW_BITS = 0xFFFF


class Gram(NamedTuple):
    """A kernel matrix. A row that is not yet known is the RBF kernel's, and is worked out when first needed."""

    values: Array
    diagonal: Array
    is_known: Array
    features: Array  # (features, rows)
    gamma: float

    @classmethod
    def whole(cls, values: Array) -> Self:
        return cls(values, values.diagonal().copy(), np.ones(len(values), bool), np.empty((0, 0)), 0.0)


@native
def smo(gram: Gram, residuals: Array, beta: Array, low: Array, high: Array, aim: float, max_steps: int) -> int:
    """Improve `beta` and its `residuals` in place, until no violation exceeds `aim`. Returns the number of steps."""
    rows, diagonal = len(beta), gram.diagonal
    no_rise, no_fall = np.empty(rows), np.empty(rows)  # These hold 0 or infinity.
    up = 0
    for row in range(rows):
        no_rise[row], no_fall[row] = _barriers(beta[row], low[row], high[row])
        if residuals[row] - no_rise[row] > residuals[up] - no_rise[up]:
            up = row
    for steps in range(max_steps):
        top, own, to_up = residuals[up] - no_rise[up], diagonal[up], _row(gram, up)
        best = widest = 0
        for row in range(rows):
            slope = top - residuals[row] - no_fall[row]
            gain = slope * abs(slope) / _curvature(own, diagonal[row], to_up[row])
            best, widest = max(best, _key(gain, row)), max(widest, _key(slope, row))
        if widest <= _key(aim, 0):
            return steps
        down = best & ROW_BITS
        to_down, rise, fall = _row(gram, down), high[up] - beta[up], beta[down] - low[down]
        step = min((top - residuals[down]) / _curvature(own, diagonal[down], to_up[down]), min(rise, fall))
        beta[up] = high[up] if step == rise else beta[up] + step
        beta[down] = low[down] if step == fall else beta[down] - step
        no_rise[up], no_fall[up] = _barriers(beta[up], low[up], high[up])
        no_rise[down], no_fall[down] = _barriers(beta[down], low[down], high[down])
        # The row that just fell can rise, so the next `up` has a residual at least as large as its.
        floor, best = residuals[down] - step * (to_up[down] - to_down[down]), down
        for row in range(rows):
            residuals[row] -= step * (to_up[row] - to_down[row])
            best = max(best, _key(residuals[row] - floor - no_rise[row], row))
        up = best & ROW_BITS
    return max_steps


@native
def _row(gram: Gram, row: int) -> Array:
    out = gram.values[row]
    if gram.is_known[row]:
        return out
    gram.is_known[row] = True
    for other in range(len(out)):
        out[other] = 0
    for place in range(len(gram.features)):
        feature = gram.features[place]
        own = feature[row]
        for other in range(len(out)):
            out[other] += (own - feature[other]) ** 2
    for other in range(len(out)):
        out[other] = decay(gram.gamma * out[other])
    return out


@native
def _key(value: float, row: int) -> int:
    return int(np.float64(value).view(np.int64)) & ~ROW_BITS | row


@native
def _barriers(beta: float, low: float, high: float) -> tuple[float, float]:
    return 0.0 if beta < high else np.inf, 0.0 if beta > low else np.inf


@native
def _curvature(own: float, other: float, between: float) -> float:
    """The squared distance of two rows, kept positive for equal rows and for kernels that are not definite."""
    distance, least = own + other - 2 * between, 1e-15 * abs(own) + 1e-100
    return distance if distance > least else least
