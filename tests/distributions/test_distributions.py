import numpy as np
import pytest
import torch
from scipy import stats

import ranvier as rv
from ranvier.distributions import Bernoulli, Categorical, MultivariateNormal, Normal, Uniform, kl_divergence

MAKERS = {
    "normal": lambda D, x: D.Normal(x, x[0].exp()),
    "normal with a number": lambda D, x: D.Normal(x, 2),
    "categorical by logits": lambda D, x: D.Categorical(logits=x),
    "categorical by weights": lambda D, x: D.Categorical(x * x),
    "categorical with a mask": lambda D, x: D.Categorical(logits=x.masked_fill(x == x.min(), -np.inf)),
    "bernoulli by logits": lambda D, x: D.Bernoulli(logits=x * 5),
    "bernoulli by probabilities": lambda D, x: D.Bernoulli(x.sigmoid()),
    "uniform": lambda D, x: D.Uniform(-x.abs(), 3 - x.abs() / 4),
    "independent normals": lambda D, x: D.Independent(D.Normal(x, x[0].exp()), 1),
    "vectors by covariance": lambda D, x: D.MultivariateNormal(x, x.T @ x + x.new_ones(5).diag()),
    "vectors by factor": lambda D, x: D.MultivariateNormal(x[:, :3], scale_tril=(x[:, 2:] / 4).exp().tril()),
}


def measures(T, make, x, value):
    p, q = make(T.distributions, x), make(T.distributions, x * 0.5)
    results = [p.log_prob(value), p.entropy()]
    gradients = [T.autograd.grad(y.sum(), x, retain_graph=True)[0] for y in results if y.requires_grad]
    return [*results, *gradients, T.distributions.kl_divergence(p, q)]


@pytest.mark.parametrize(
    ("wrap", "dtype", "tolerance"), [(lambda f: f, np.float64, 1e-10), (rv.compile, np.float32, 1e-4)]
)
@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_shapes_values_and_gradients_match_pytorch(make, wrap, dtype, tolerance):
    values = np.random.default_rng(0).normal(size=(3, 5)).astype(dtype)
    ours, theirs = rv.tensor(values, requires_grad=True), torch.tensor(values, requires_grad=True)
    drawn, model = make(rv.distributions, ours).sample((2,)), make(torch.distributions, theirs).sample((2,)).numpy()
    assert (drawn.shape, drawn.dtype, drawn.requires_grad) == (model.shape, model.dtype, False)
    found = wrap(lambda x, value: measures(rv, make, x, value))(ours, drawn)
    for a, b in zip(found, measures(torch, make, theirs, torch.tensor(drawn.numpy())), strict=True):
        np.testing.assert_allclose(a.numpy(), b.detach().numpy(), tolerance, tolerance, strict=True)


def test_samples_follow_their_distributions():
    counts = Categorical(rv.tensor([2.0, 0.0, 6.0])).sample((8000,)).bincount().tolist()
    assert counts[1] == 0 and stats.binomtest(counts[0], 8000, 0.25).pvalue > 1e-3
    assert stats.binomtest(int(Bernoulli(0.1).sample((8000,)).sum()), 8000, 0.1).pvalue > 1e-3
    normal = Normal(1.0, 3.0)
    drawn = normal.sample((8000,))
    assert stats.kstest(drawn.numpy(), stats.norm(1, 3).cdf).pvalue > 1e-3
    np.testing.assert_allclose(normal.cdf(drawn).numpy(), stats.norm(1, 3).cdf(drawn.numpy()), atol=1e-6)
    assert stats.kstest(Uniform(1.0, 4.0).sample((8000,)).numpy(), stats.uniform(1, 3).cdf).pvalue > 1e-3
    covariance = rv.tensor([[2.0, -1.0], [-1.0, 1.0]])
    vectors = MultivariateNormal(rv.zeros(2), covariance).sample((8000,))
    np.testing.assert_allclose(np.cov(vectors.T), covariance, atol=0.1)


def test_gradients_flow_through_rsample():
    loc, scale = rv.tensor(1.0, requires_grad=True), rv.tensor(2.0, requires_grad=True)
    drawn = Normal(loc, scale).rsample()
    drawn.backward()
    assert (loc.grad.item(), scale.grad.item()) == pytest.approx((1, (drawn.item() - 1) / 2))


def test_certain_outcomes_give_finite_results():
    coin = Bernoulli(logits=rv.tensor([-rv.inf, rv.inf, 200.0]))
    assert coin.log_prob(rv.tensor([0.0, 1.0, 0.0])).tolist() == [0, 0, -200] and not coin.entropy().any()
    assert Categorical(rv.tensor([0.0, 1.0])).entropy().item() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("wrap", [lambda f: f, rv.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x: Normal(x, x).entropy(), "scale above 0"),
        (lambda x: Normal(x.log(), 1).entropy(), "not NaN"),
        (lambda x: Bernoulli(x).entropy(), "from 0 to 1"),
        (lambda x: Bernoulli(logits=x).log_prob(x), "values of 0 or 1"),
        (lambda x: Categorical(x).entropy(), "neither negative"),
        (lambda x: Categorical(-x.abs()).entropy(), "neither negative"),
        (lambda x: Categorical(x * 0).entropy(), "not all 0"),
        (lambda x: Categorical(logits=x).log_prob(x), "from 0 to 1"),
        (lambda x: Uniform(x, 0).entropy(), "below its high"),
        (lambda x: MultivariateNormal(x, x.diag()).entropy(), "not positive definite"),
        (lambda x: MultivariateNormal(x, scale_tril=x.diag()).entropy(), "lower Cholesky factor"),
        (lambda x: Categorical(x, x), "not both"),
    ],
)
def test_bad_parameters_and_values_are_refused(use, message, wrap):
    with pytest.raises(ValueError, match=message):
        wrap(use)(rv.tensor([-1.0, 2.0]))


def test_checks_can_be_turned_off():
    assert Normal(0.0, -1.0, validate_args=False).entropy().isnan()


def test_divergence_needs_two_of_a_kind():
    with pytest.raises(NotImplementedError, match=r"KL\(Normal \|\| Bernoulli\)"):
        kl_divergence(Normal(0, 1), Bernoulli(0.5))
