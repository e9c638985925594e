import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp, truncnorm

import ranvier as rv
from ranvier.nn import init

SHAPE, FAN_IN, FAN_OUT = (60, 40, 3, 3), 360, 540


def filled(lib, source, shape=SHAPE):
    lib.manual_seed(0)
    w = lib.nn.Parameter(lib.zeros(shape))
    assert eval(source, {**vars(lib.nn.init), "w": w}) is w
    return w.detach().numpy()


@pytest.mark.parametrize(
    "source",
    [
        "constant_(w, 0.3)",
        "ones_(w)",
        "uniform_(w, -1, 3)",
        "normal_(w, 1, 0.02)",
        "trunc_normal_(w, 0.5, 2, -1, 2)",
        "orthogonal_(w, 2)",
        "xavier_uniform_(w, calculate_gain('tanh'))",
        "xavier_normal_(w)",
        "kaiming_uniform_(w, 5**0.5)",
        "kaiming_normal_(w, mode='fan_out', nonlinearity='relu')",
    ],
)
def test_values_are_distributed_like_pytorchs(source):
    assert ks_2samp(filled(rv, source).ravel(), filled(torch, source).ravel()).pvalue > 1e-3


@pytest.mark.parametrize("distribution", ["normal", "uniform"])
@pytest.mark.parametrize(
    ("source", "variance"),
    [
        ("lecun_{}_(w)", 1 / FAN_IN),
        ("lecun_{}_(w, 'fan_out')", 1 / FAN_OUT),
        ("glorot_{}_(w)", 2 / (FAN_IN + FAN_OUT)),
        ("he_{}_(w)", 2 / FAN_IN),
        ("he_{}_(w, mode='fan_avg')", 4 / (FAN_IN + FAN_OUT)),
    ],
)
def test_the_variance_is_the_papers(source, variance, distribution):
    assert filled(rv, source.format(distribution)).var() == pytest.approx(variance, rel=0.04)


@pytest.mark.parametrize("shape", [(3, 7), (7, 3)])
def test_orthogonal_and_identity_weights_keep_lengths(shape):
    for source in "orthogonal_(w)", "eye_(w)":
        np.testing.assert_allclose(np.linalg.svd(filled(rv, source, shape), compute_uv=False), 1, rtol=1e-5)


def test_a_bias_has_no_fan():
    with pytest.raises(rv.ShapeError, match="Use zeros_ for a bias"):
        init.xavier_normal_(rv.zeros(3))


@pytest.mark.parametrize(("a", "b"), [(-1, 2), (-100, 100), (10, 11), (-11, -10)])
def test_truncated_values_are_the_quantiles_of_their_law_even_in_a_tail(a, b):
    found = filled(rv, f"trunc_normal_(w, 0, 1, {a}, {b})", (100,))
    quantiles = rv.rand(100, generator=rv.manual_seed(0), dtype=rv.float64)
    np.testing.assert_allclose(found, truncnorm.ppf(quantiles, a, b), rtol=1e-6)
    with pytest.raises(ValueError, match="has no values"):
        init.trunc_normal_(rv.zeros(1), a=b, b=a)
