import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.stats import binomtest

from ranvier.classic import cover_count, cover_probability, separable, separator, simulate_cover


@pytest.mark.parametrize("bias", [True, False])
def test_the_count_is_that_of_trying_every_labelling(bias):
    x = np.random.default_rng(0).normal(size=(6, 2))
    found = sum(separable(x, y, bias=bias) for y in itertools.product([0, 1], repeat=6))
    assert found == cover_count(6, 2, bias=bias)


def test_the_chance_is_one_half_at_two_points_a_weight():
    assert {cover_probability(2 * (d + 1), d) for d in (1, 5, 2000)} == {0.5}
    assert cover_probability(np.int64(71), np.int64(70)) == 1


@pytest.mark.parametrize("points", [8, 12, 16])
def test_a_simulation_matches_the_formula_within_sampling_error(points):
    successes = round(400 * simulate_cover(points, 5, 400))
    assert binomtest(successes, 400, cover_probability(points, 5)).pvalue > 0.01


def test_104_functions_of_three_bits_are_separable_though_the_corners_are_not_in_general_position():
    corners = list(itertools.product([0, 1], repeat=3))
    assert 2 * sum(separable(corners, (0, *y)) for y in itertools.product([0, 1], repeat=7)) == 104


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_several_classes_get_a_linear_machine_whatever_their_units(form):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(150, 3))
    y = (x @ generator.normal(size=(3, 4)) + generator.normal(size=4)).argmax(1)
    x = x * [1e-9, 1, 1e9] + [0, 1e6, 0]
    coef, intercept = separator(form(x), y)
    assert np.array_equal((x @ coef.T + intercept).argmax(1), np.unique(y, return_inverse=True)[1])
    assert not separable(form(x), generator.permutation(y))


@pytest.mark.parametrize("margin", [1e-6, 1e-8, 1e-11, 0, -1e-11])
def test_a_very_thin_margin_is_told_from_none(margin):
    generator = np.random.default_rng(1)
    x = generator.normal(size=(200, 4))
    y = x[:, 0] > 0
    x[:100, 0] = np.sign(x[:100, 0]) * margin
    assert separable(x @ generator.normal(size=(4, 4)), y) == (margin > 0)


def test_equal_rows_with_different_labels_cannot_be_separated():
    assert not separable([[1, 2], [1, 2]], ["a", "b"])
    assert not separable([[0, 0], [1, 2]], ["a", "b"], bias=False)


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        separable([[np.nan], [1]], [0, 1])
    with pytest.raises(ValueError, match="rows, features"):
        separable([0, 1], [0, 1])
    with pytest.raises(ValueError, match="points >= 1"):
        cover_count(0, 2)
