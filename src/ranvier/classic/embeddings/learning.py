"""The updates of skip-gram and CBOW with negative sampling. Mikolov et al., 2013.

`words` is a stretch of text, with -1 between sentences. Each row of `targets` holds the word at a centre and then noise
words, and `windows` holds that centre's place and the bounds of its window. Threads share the tables without locks.
"""

from typing import Any

import numpy as np
from numba import njit

from ranvier.backends.jit import native_in_order
from ranvier.classic.embeddings.rows import add, dot, load, store, zeros
from ranvier.classic.prefetch import prefetch
from ranvier.core.graph import Array

# For a score z, the loss -log sigmoid(z) and its slope sigmoid(-z) are looked up in steps of 1/128 from -12 to 12.
_REACH, _STEPS = np.float32(12), np.float32(128)
_SCORES = (np.arange(2 * _REACH * _STEPS + 1) + 0.5) / _STEPS - _REACH
_CURVES = np.stack([np.logaddexp(0, -_SCORES), 1 / (1 + np.exp(_SCORES))], 1).astype(np.float32)
_AHEAD = 2  # Centres.


@native_in_order
def learn(
    inputs: Array,
    outputs: Array,
    words: Array,
    windows: Array,
    targets: Array,
    is_skip_gram: bool,
    rate: np.float32,
    scratch: Array,
    steps: Array,
) -> tuple[float, int]:
    """Teach each window to tell its centre from noise, and return the total loss and the number of examples.

    CBOW makes one example of a window's mean. Skip-gram makes one of each word, and one draw of noise serves them all,
    so that its rows come from memory once. Each loop holds a single row in registers, which is all that fits in AVX2's:
    the example waits in `scratch` meanwhile, and `steps` has a place for each target.
    """
    total, examples, samples = 0.0, 0, targets.shape[1]
    for centre in range(len(windows)):
        place, left, right = windows[centre, 0], windows[centre, 1], windows[centre, 2]
        coming, fetched = min(centre + _AHEAD, len(windows) - 1), 0
        prefetch(inputs, words[min(place + 8, len(words) - 1)])
        group = 1 if is_skip_gram else right - left
        for first in range(left, right, group):
            if is_skip_gram and first == place:
                continue
            if fetched < samples:  # A row at a time, since a burst would wait for room.
                prefetch(outputs, targets[coming, fetched])
                fetched += 1

            if is_skip_gram:
                hidden = load(inputs, words[first])
            else:
                hidden = zeros(inputs)
                for near in range(left, right):
                    hidden = hidden + np.float32(near != place) / np.float32(group - 1) * load(inputs, words[near])
            store(scratch, 0, hidden)

            for sample in range(samples):
                steps[sample] = dot(hidden, load(outputs, targets[centre, sample]))
            for sample in range(samples):
                sign = np.float32(1 if sample == 0 else -(targets[centre, sample] != words[place]))
                loss, slope = _loss_and_slope(sign * steps[sample])
                steps[sample] = sign * rate * slope
                total += float(abs(sign) * loss)

            correction = zeros(inputs)
            for sample in range(samples):
                correction = correction + steps[sample] * load(outputs, targets[centre, sample])
            for near in range(first, first + group):
                if near != place:
                    add(inputs, words[near], np.float32(1), correction)

            hidden = load(scratch, 0)
            for sample in range(samples):
                add(outputs, targets[centre, sample], steps[sample], hidden)
            examples += 1
        for sample in range(fetched, samples):
            prefetch(outputs, targets[coming, sample])
    return total, examples


@njit(inline="always")
def _loss_and_slope(score: float) -> tuple[float, float]:
    bounded: Any = score if score > -_REACH else -_REACH  # NaN fails the test, and so stays in the table.
    step = np.uint32(np.int32((min(bounded, _REACH) + _REACH) * _STEPS))
    return _CURVES[step, 0], _CURVES[step, 1]
