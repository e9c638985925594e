import numpy as np
import pytest
from scipy import stats

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import optim
from ranvier.classic import fit_bernoulli, fit_categorical, fit_gaussian


def minimise(loss, size):
    """The parameters that minimise the loss, and its value there."""
    parameters = rv.zeros(size, dtype=rv.float64, requires_grad=True)
    optimizer = optim.LBFGS([parameters], max_iter=100, tolerance_change=1e-14, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        value = loss(parameters)
        value.backward()
        return value

    optimizer.step(closure)
    return parameters.detach(), loss(parameters).item()


def test_the_gaussian_fit_minimises_squared_error():
    x = np.random.default_rng(0).normal(3, 2, 50)
    mean, error = minimise(lambda mean: F.mse_loss(mean.expand(50), rv.tensor(x)), 1)
    fit = fit_gaussian(x)
    assert (fit.mean, fit.variance) == pytest.approx((mean.item(), error))
    assert fit.log_likelihood(x) == pytest.approx(stats.norm(fit.mean, fit.variance**0.5).logpdf(x).sum())


def test_the_bernoulli_fit_minimises_binary_cross_entropy_in_each_column():
    x = np.random.default_rng(0).random((50, 2)) < [0.2, 0.7]
    odds, loss = minimise(lambda odds: F.binary_cross_entropy_with_logits(odds.expand(50, 2), rv.tensor(1.0 * x)), 2)
    fit = fit_bernoulli(x)
    assert fit.probability == pytest.approx(odds.sigmoid().numpy(), abs=1e-6)
    assert fit.log_likelihood(x) == pytest.approx(-x.size * loss)


def test_the_categorical_fit_minimises_cross_entropy():
    codes = np.random.default_rng(0).choice(3, 50, p=[0.5, 0.2, 0.3])
    logits, loss = minimise(lambda logits: F.cross_entropy(logits.expand(50, 3), rv.tensor(codes)), 3)
    x = np.array(["ant", "bee", "cat"])[codes]
    fit = fit_categorical(x)
    assert list(fit.categories) == ["ant", "bee", "cat"]
    assert fit.probabilities == pytest.approx(logits.softmax(0).numpy(), abs=1e-6)
    assert fit.log_likelihood(x) == pytest.approx(-50 * loss)


def test_what_was_never_seen_has_no_likelihood():
    assert fit_bernoulli([1, 1]).log_likelihood([1]) == 0
    assert fit_bernoulli([1, 1]).log_likelihood([0]) == fit_categorical(["a"]).log_likelihood(["b"]) == -np.inf


@pytest.mark.parametrize(
    ("fit", "x", "cause"),
    [
        (fit_gaussian, [], "one or more"),
        (fit_gaussian, [1, np.nan], "NaN"),
        (fit_bernoulli, [1, -1], "holds -1"),
        (fit_categorical, ["a", None], "missing"),
    ],
)
def test_a_bad_sample_is_refused(fit, x, cause):
    with pytest.raises(ValueError, match=cause):
        fit(x)
