"""Seeded computations that between them reach every path of the code generators, with sizes that fill no tile."""

import numpy as np

import ranvier as rv
import ranvier.nn.functional as F
from ranvier.core.ops.recurrence import recur


def _gated(products, inputs, states):
    gate, candidate = (product + x for product, x in zip(products, inputs))
    memory = states[1] * gate.sigmoid() + candidate.tanh()
    return memory.tanh(), memory


def _convolution(batch, channels, side, filters, kernel, **geometry):
    shapes = [(batch, channels, side, side + 1), (filters, channels // geometry.get("groups", 1), kernel, kernel)]
    return lambda x, w: F.conv2d(x, w / max(4, 4 * kernel - 16), **geometry).tanh(), shapes


PROBLEMS = {
    "dense": (lambda x, w, b: (x @ w + b).tanh(), [(37, 53), (53, 71), (71,)]),
    "few outputs": (lambda x, w: x @ w.T, [(19, 211), (2, 211)]),
    "long product": (lambda x, w: x @ w / 50, [(5, 8219), (8219, 33)]),
    "batched": (lambda a, b: (a @ b.transpose(1, 2)).softmax(-1), [(3, 13, 21), (3, 11, 21)]),
    "narrow convolution": _convolution(32, 1, 9, 3, 5, padding=2),
    "wide convolution": _convolution(3, 19, 6, 35, 5, padding=2),
    "strided convolution": _convolution(5, 6, 10, 18, 3, stride=2, padding=1, groups=2),
    "depthwise convolution": _convolution(2, 21, 7, 21, 3, groups=21, dilation=2, stride=2),
    "winograd": _convolution(11, 19, 13, 35, 3, padding=1),
    "winograd in rows": _convolution(1, 32, 46, 16, 3),
    "one image, scaled by channel": (
        lambda x, w, scale: (F.conv2d(x, w / 4, padding=1) * scale).tanh(),
        [(1, 32, 7, 7), (32, 32, 3, 3), (32, 1, 1)],
    ),
    "strided 1x1": _convolution(3, 7, 8, 20, 1, stride=2),
    "pooling": (lambda x: F.max_pool2d(x, 2).sum((2, 3)) + F.max_pool2d(x, 3, 2).mean((2, 3)), [(3, 5, 9, 11)]),
    "pooling after a ReLU": (
        lambda x, w, b: F.max_pool2d(F.conv2d(x, w, b - 1).relu(), (2, 3)),
        [(16, 2, 8, 11), (5, 2, 3, 3), (5,)],
    ),
    "factors beyond the cache": (lambda x, w: x @ w / 10, [(331, 212), (212, 519)]),
    "few large images": _convolution(2, 3, 203, 9, 3, stride=2),
    "transposition": (lambda a, b: (a.T * b).exp().flip(1)[:, ::3], [(45, 23), (23, 45)]),
    "long sums": (lambda x: x.mean(0) * x.amax() + x.square().mean(), [(10007, 7)]),
    "rows": (lambda x: x[rv.tensor([4, 0, 4, 2])] * x[:, rv.tensor([1, 1, 20, 3])].sum(), [(5, 21)]),
    "repeated rows": (
        lambda table, w: (table[rv.arange(45).reshape(5, 9) ** 2 % 7].transpose(0, 1) @ w).tanh(),
        [(7, 13), (13, 21)],
    ),
    "recurrence": (
        lambda w, x, h, c: sum(recur(_gated, w / 4, [x], [h, c])),
        [(19, 38), (6, 10, 2, 19), (10, 19), (10, 19)],
    ),
    "recurrence on a prime batch": (
        lambda w, x, h, c: sum(recur(_gated, w / 4, [x], [h, c])),
        [(6, 12), (3, 37, 2, 6), (37, 6), (37, 6)],
    ),
}


def drawn_convolution(seed):
    """One that Winograd's method can do, at any stride."""
    rng = np.random.default_rng(seed)
    batch, channels, filters, stride, taps = rng.integers([1, 1, 1, 1, 2], [12, 18, 20, 5, 6]).tolist()
    kernel = taps * stride - int(rng.integers(stride))
    side, padding = kernel + int(rng.integers(9 * stride)), int(rng.integers(kernel))
    return _convolution(batch, channels, side, filters, kernel, stride=stride, padding=padding)


def with_gradients(problem):
    """The problem as a function from arrays to its value and gradients, and arrays for it."""
    function, shapes = PROBLEMS[problem] if isinstance(problem, str) else problem
    rng = np.random.default_rng(0)

    def both(*arrays):
        inputs = [rv.tensor(array, requires_grad=True) for array in arrays]
        result = function(*inputs)
        weights = rv.arange(result.numel()).reshape(result.shape) % 7 - 2
        return result.detach(), *rv.autograd.grad((result * weights).sum(), inputs)

    return both, [rng.standard_normal(shape, np.float32) / 2 for shape in shapes]


def assert_matches_reference(results, function, arrays):
    for result, expected in zip(results, function(*(array.astype(np.float64) for array in arrays)), strict=True):
        np.testing.assert_allclose(result, expected, rtol=0, atol=2e-5 * np.abs(expected.numpy()).max())
