"""The random part of word2vec: which words to keep, how wide each window is, and which noise words to draw."""

import numpy as np
from numba import njit

from ranvier.backends.jit import native_in_order
from ranvier.core.graph import Array

_ONE = 1 << 31  # Chances are whole numbers out of this.
BREAK = -1  # Stands between sentences.


class Sampler:
    """Turns a stretch of the corpus into examples."""

    def __init__(
        self, counts: Array, vocabulary: Array, sample: float, exponent: float, window: int, negative: int
    ) -> None:
        """`counts` is by token, and `vocabulary` lists the tokens that get a vector. Token 0 ends a sentence."""
        self.window, self.negative = window, negative
        ratios = sample * counts[vocabulary].sum() / counts[vocabulary]
        self.tokens = np.zeros((len(counts), 2), np.int64)  # The word that each stands for, and its chance of staying.
        self.tokens[0] = BREAK, _ONE
        self.tokens[vocabulary, 0] = range(len(vocabulary))
        self.tokens[vocabulary, 1] = _ONE * np.minimum(np.sqrt(ratios) + ratios, 1) if sample else _ONE
        self.noise = alias_table((counts[vocabulary] / counts[vocabulary].max()) ** exponent)

    def draw(self, tokens: Array, first: int, last: int, seed: np.uint64) -> tuple[Array, Array, Array]:
        """The words kept, and the windows and targets of those from `tokens[first:last]`. The rest is only context."""
        words, windows = np.empty(len(tokens) + 2, np.int32), np.empty((last - first, 3), np.int32)
        targets = np.empty((last - first, 1 + self.negative), np.int32)
        kept, centres = _draw(tokens, first, last, self.tokens, self.noise, self.window, seed, words, windows, targets)
        return words[:kept], windows[:centres], targets[:centres]


def alias_table(weights: Array) -> Array:
    """Walker's table for drawing in one step: pick a row, then keep it with the chance in it or else take its alias."""
    shares = (weights * (len(weights) / weights.sum())).tolist()
    aliases = list(range(len(shares)))
    small, large = [x for x in aliases if shares[x] < 1], [x for x in aliases if shares[x] >= 1]
    while small and large:
        short, giver = small.pop(), large[-1]
        aliases[short] = giver
        shares[giver] -= 1 - shares[short]
        if shares[giver] < 1:
            small.append(large.pop())
    return np.stack([np.minimum(shares, 1) * _ONE, aliases], 1).astype(np.uint32)


@njit(inline="always")
def _random(state: np.uint64) -> tuple[np.uint64, np.int64, np.int64]:
    """SplitMix64: the next state, and two numbers below `_ONE`."""
    state += np.uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, np.int64(bits >> np.uint64(33)), np.int64(bits ^ (bits >> np.uint64(31))) & (_ONE - 1)


@native_in_order
def _draw(
    tokens: Array,
    first: int,
    last: int,
    meanings: Array,
    noise: Array,
    window: int,
    state: np.uint64,
    words: Array,
    windows: Array,
    targets: Array,
) -> tuple[int, int]:
    words[0] = BREAK
    kept = begin = end = 1
    for place in range(len(tokens)):
        state, coin, _ = _random(state)
        words[kept] = meanings[tokens[place], 0]
        kept += coin < meanings[tokens[place], 1]
        begin, end = kept if place < first else begin, kept if place < last else end
    words[kept] = BREAK

    centres, sentence_start, sentence_end = 0, 0, 0
    for place in range(1, end):
        if words[place] == BREAK:
            continue
        if place >= sentence_end:
            sentence_start = sentence_end = place
            while words[sentence_end] != BREAK:
                sentence_end += 1
        if place >= begin and sentence_end - sentence_start > 1:
            state, pick, _ = _random(state)
            reach = 1 + pick * window // _ONE  # Nearer words fall in more windows.
            windows[centres, 0] = place
            windows[centres, 1] = max(place - reach, sentence_start)
            windows[centres, 2] = min(place + reach + 1, sentence_end)
            targets[centres, 0] = words[place]
            for sample in range(1, targets.shape[1]):
                state, pick, coin = _random(state)
                row = pick * len(noise) // _ONE
                alias = noise[row, 1]
                targets[centres, sample] = row if coin < noise[row, 0] else alias
            centres += 1
    return kept, centres
