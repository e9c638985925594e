"""Values at the edges of float32, eager and compiled."""

import math
import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import ranvier as rv
from ranvier.core.ops import statistics


@pytest.fixture(params=[lambda function: function, rv.compile], ids=["eager", "compiled"])
def differentiate(request):
    """Gives `function(x)` and the gradient of its sum."""

    def run(function, values):
        def step(x):
            result = function(x)
            return result, *rv.autograd.grad(result.sum(), x)

        return [x.numpy() for x in request.param(step)(rv.tensor(values, rv.float32, requires_grad=True))]

    return run


def test_a_row_taken_three_times_has_gradient_three(differentiate):
    _, gradient = differentiate(lambda table: table[rv.tensor([3, 3, 3])], np.ones((5, 2)))
    assert gradient[:, 0].tolist() == [0, 0, 0, 3, 0]


@pytest.mark.parametrize(
    ("function", "values", "slopes"),
    [(rv.sigmoid, [0, 1], [0, 0]), (rv.tanh, [-1, 1], [0, 0]), (lambda x: rv.logaddexp(x, 0), [0, 100], [0, 1])],
    ids=["sigmoid", "tanh", "softplus"],
)
def test_saturated_functions_have_finite_gradients(differentiate, function, values, slopes):
    np.testing.assert_allclose(differentiate(function, [-100, 100]), [values, slopes], atol=1e-30)


def test_far_apart_logits_give_their_exact_loss(differentiate):
    loss, gradient = differentiate(lambda x: -x.log_softmax(0)[1], [200, -200])
    assert loss == 400 and gradient.tolist() == [1, -1]


@pytest.mark.parametrize(
    "function", [lambda x: x.softmax(0)[0], lambda x: x.log_softmax(0)[0], lambda x: x.logsumexp(0)]
)
def test_a_masked_logit_counts_for_nothing(differentiate, function):
    (value, gradient), (expected, slopes) = differentiate(function, [1, 2, -math.inf]), differentiate(function, [1, 2])
    np.testing.assert_allclose([value, *gradient], [expected, *slopes, 0], rtol=1e-6)


def test_logsumexp_of_infinities_is_infinite(differentiate):
    value, _ = differentiate(lambda x: x.logsumexp(1), [[-math.inf, -math.inf], [math.inf, 0]])
    assert value.tolist() == [-math.inf, math.inf]


@pytest.mark.parametrize("place", [0, 17, 36])
def test_nan_stays_nan(differentiate, place):
    def functions(x):
        each = [x.relu(), x.clamp(-1, 1), rv.maximum(x, -x), rv.minimum(x * 0, x), x.tanh(), x.sigmoid(), x.exp()]
        return rv.stack([y[place] for y in each] + [x.max(), x.min(), x.max(0).values, x.unfold(0, 2, 1).amax(1).sum()])

    values = np.linspace(-2, 2, 37)
    values[place] = np.nan
    assert np.isnan(differentiate(functions, values)[0]).all()


def test_a_large_mean_does_not_cancel_the_variance(differentiate):
    values = (1e4 + np.random.default_rng(0).normal(size=(5000, 3))).astype(np.float32)
    np.testing.assert_allclose(differentiate(lambda x: x.var(0), values)[0], values.astype(float).var(0, ddof=1), 1e-4)


@pytest.mark.parametrize(
    "total",
    [lambda x: x.sum(), lambda x: x.sum(0).sum(), lambda x: x.T.sum(1).sum(), lambda x: x.cumsum(0)[-1].sum()],
    ids=["all", "columns", "transposed", "running"],
)
def test_a_very_long_sum_does_not_drift(differentiate, total):
    assert differentiate(total, np.full((1_000_000, 3), 0.1))[0] == pytest.approx(300_000, rel=1e-5)


def test_the_length_of_zero_has_gradient_zero(differentiate):
    assert not differentiate(lambda x: x.norm() + x.std(), np.zeros(3))[1].any()


def test_a_graph_ten_thousand_deep(differentiate):
    def chain(x):
        for _ in range(10_000):
            x = -x
        return x

    assert [x.tolist() for x in differentiate(chain, [1, 2])] == [[1, 2], [1, 1]]


def test_overflow_is_a_value_and_not_a_warning(differentiate, recwarn):
    value, _ = differentiate(lambda x: rv.stack([x.exp(), x * 1e39, (x - x) / (x - x), (-x).log()]), 1000)
    np.testing.assert_equal(value, [math.inf, math.inf, math.nan, math.nan])
    assert not recwarn.list


@pytest.mark.parametrize(("function", "base", "count"), [(rv.log2, 2.0, 127), (rv.log10, 10.0, 39)])
def test_the_logarithm_of_a_power_of_its_base_is_whole(differentiate, function, base, count):
    assert differentiate(function, base ** np.arange(count))[0].tolist() == list(range(count))


@pytest.mark.parametrize("dim", [0, 1])
def test_a_long_sort_is_stable_through_ties_zeros_and_nans(dim):
    choices = np.array([-math.inf, -2, -1e-40, -0.0, 0.0, 1e-40, 1.5, math.inf, math.nan, -math.nan], np.float32)
    values = np.random.default_rng(0).choice(choices, (70, 90))
    np.testing.assert_array_equal(rv.tensor(values).argsort(dim), values.argsort(dim, stable=True))


def test_distances_between_many_rows_need_little_memory(monkeypatch):
    monkeypatch.setattr(statistics, "_MOST_DIFFERENCES", 2**16)
    a, b = rv.randn(301, 64), rv.randn(200, 64)
    tracemalloc.start()
    found, (_, peak) = rv.cdist(a, b), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_allclose(found, cdist(a, b), rtol=1e-5)
    assert peak < len(a) * b.numel()  # A quarter of what the differences take.
