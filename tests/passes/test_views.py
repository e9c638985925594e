"""A view must name the same elements that NumPy's rearrangements do."""

import numpy as np

from ranvier.passes.layout import allocate
from ranvier.passes.views import Unfit


def offsets(view):
    places = np.array(view.offset)
    for size, stride in view.runs:
        places = places[..., None] + stride * np.arange(size)
    return places.reshape(view.shape)


def rearrangement(rng, shape):
    kind = rng.integers(3)
    if kind == 0:
        order = rng.permutation(len(shape)).tolist()
        return lambda view: view.permute(order), lambda array: array.transpose(order)
    if kind == 1:
        slices = [slice(rng.choice([None, size // 2]), None, rng.choice([1, 1, 2, -1])) for size in shape]
        region = [range(size)[part] for size, part in zip(shape, slices)]
        return lambda view: view.slice(region), lambda array: array[tuple(slices)]
    size = int(np.prod(shape))
    first = rng.choice([d for d in range(1, size + 1) if size % d == 0])
    second = rng.choice([d for d in range(1, size // first + 1) if size // first % d == 0])
    new = (int(first), int(second), int(size // first // second))
    return lambda view: view.reshape(new), lambda array: array.reshape(new)


def test_chains_of_rearrangements_agree_with_numpy_or_are_refused():
    rng, followed = np.random.default_rng(0), 0
    for _ in range(500):
        view = allocate(tuple(rng.choice([1, 2, 4, 6], 3).tolist()), np.dtype(np.float32), rng.permutation(3).tolist())
        expected = offsets(view)
        assert len(np.unique(expected)) == expected.size
        for _ in range(4):
            on_view, on_array = rearrangement(rng, view.shape)
            try:
                view, expected = on_view(view), on_array(expected)
            except Unfit:
                continue
            np.testing.assert_array_equal(offsets(view), expected)
            followed += 1
    assert followed > 1500


def test_rows_a_power_of_two_apart_are_padded():
    assert allocate((8, 2048), np.dtype(np.float32), (0, 1)).strides == (2064, 1)
