import numpy as np
import pytest
from scipy import stats

import ranvier as rv

COUNT = 20_000
UNLIKELY = 1e-3


def draws():
    x = rv.empty(5, 7)
    return [
        *(
            rv.rand(3, 11),
            rv.randn(37),
            rv.rand_like(x),
            rv.randn_like(x),
            rv.normal(x, 2),
            rv.randint(-5, 2**40, (19,)),
        ),
        *(rv.randperm(20), rv.bernoulli(x + 0.5), x.clone().uniform_(-1, 2), x.clone().normal_(1, 3)),
        *(x.clone().exponential_(2), x.clone().random_(9), x.clone().bernoulli_(0.3)),
        *(rv.multinomial(x + 1, 1), rv.multinomial(x + 1, 4), rv.multinomial(x + 1, 9, replacement=True)),
    ]


def test_compiled_draws_are_fresh_and_the_same_as_eager_ones():
    compiled = rv.compile(draws)
    first, second = compiled(), compiled()
    rv.manual_seed(0)
    for found, expected in zip(first + second, draws() + draws(), strict=True):
        np.testing.assert_allclose(found.numpy(), expected.numpy(), rtol=1e-5 * found.is_floating_point(), atol=1e-5)
    assert not any(map(rv.equal, first, second))


@pytest.mark.parametrize("dtype", [rv.float32, rv.float64])
def test_a_draw_of_several_blocks_is_the_same_as_a_compiled_one(dtype):
    def draw():
        return rv.rand(3, rv.random._BLOCK - 1, generator=rv.manual_seed(5), dtype=dtype)

    assert rv.equal(draw(), rv.compile(draw)())


def test_a_saved_state_repeats_what_followed_it():
    rv.rand(3)
    state, expected = rv.get_rng_state(), draws()
    rv.set_rng_state(state)
    assert all(map(rv.equal, draws(), expected))
    with pytest.raises(ValueError, match="not a random state"):
        rv.set_rng_state(rv.zeros(2))


def test_a_generator_is_a_stream_of_its_own():
    state, generator = rv.get_rng_state(), rv.Generator().manual_seed(7)
    x = rv.randn(4, generator=generator)
    assert rv.equal(rv.get_rng_state(), state) and generator.initial_seed() == 7
    assert rv.equal(x, rv.randn(4, generator=rv.manual_seed(7))) and rv.initial_seed() == 7
    assert generator.numpy().random() == rv.default_generator.numpy().random() != generator.numpy().random()


@pytest.mark.parametrize("dtype", [rv.float32, rv.float64])
@pytest.mark.parametrize(
    ("fill", "law"),
    [
        (rv.rand_like, stats.uniform()),
        (rv.randn_like, stats.norm()),
        (lambda x: x.uniform_(-1, 3), stats.uniform(-1, 4)),
        (lambda x: x.normal_(2, 0.5), stats.norm(2, 0.5)),
        (lambda x: rv.normal(x + 1, x + 3), stats.norm(1, 3)),
        (lambda x: x.exponential_(4), stats.expon(scale=0.25)),
    ],
)
def test_continuous_draws_follow_their_law(fill, law, dtype):
    x = fill(rv.empty(COUNT, dtype=dtype))
    assert x.dtype == dtype and stats.kstest(x.numpy(), law.cdf).pvalue > UNLIKELY


def test_neighbouring_elements_draws_and_seeds_are_uncorrelated():
    x, following = rv.rand(COUNT + 1), rv.rand(COUNT)
    others = [x[1:], following, rv.rand(COUNT, generator=rv.Generator().manual_seed(1))]
    assert min(stats.pearsonr(x[:-1].numpy(), other.numpy()).pvalue for other in others) > UNLIKELY


WEIGHTS = [1.0, 0.0, 3.0, 4.0]


@pytest.mark.parametrize(
    ("draw", "weights"),
    [
        (lambda: rv.randint(3, (COUNT,)), [1, 1, 1]),
        (lambda: rv.randint(2, 4, size=(COUNT,)), [0, 0, 1, 1]),
        (lambda: rv.bernoulli(rv.full((COUNT,), 0.2)).long(), [4, 1]),
        (lambda: rv.stack([rv.randperm(3)[0] for _ in range(600)]), [1, 1, 1]),
        (lambda: rv.tensor(WEIGHTS).multinomial(COUNT, replacement=True), WEIGHTS),
        (lambda: rv.tensor(WEIGHTS).expand(COUNT, 4).multinomial(1)[:, 0], WEIGHTS),
        (lambda: rv.tensor(WEIGHTS).expand(COUNT, 4).multinomial(2)[:, 1], [1 / 5, 0, 3 / 7, 13 / 35]),
    ],
)
def test_discrete_draws_follow_their_weights(draw, weights):
    counts, shares = np.bincount(draw().numpy()), np.divide(weights, sum(weights))
    assert (counts > 0).tolist() == (shares > 0).tolist()
    assert stats.chisquare(counts[shares > 0], counts.sum() * shares[shares > 0]).pvalue > UNLIKELY


def test_draws_without_replacement_do_not_repeat():
    assert sorted(rv.randperm(1000).tolist()) == list(range(1000))
    assert sorted(rv.multinomial(rv.tensor(WEIGHTS), 3).tolist()) == [0, 2, 3]
