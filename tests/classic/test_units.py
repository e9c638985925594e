import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import hadamard
from sklearn.exceptions import ConvergenceWarning

import ranvier as rv
from ranvier.classic import SVM, DeltaRule, LinearMachine, Perceptron, hebb

CORNERS = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])


def noisy(rows, classes=2, seed=0):
    generator = np.random.default_rng(seed)
    y = generator.integers(classes, size=rows)
    return generator.normal(size=(rows, 4)) + 1.5 * np.eye(4)[y], y


def test_the_record_follows_the_perceptron_rule_step_by_step():
    model = Perceptron(learning_rate=0.5, shuffle=False, record=True).fit(CORNERS, [0, 0, 0, 1], [0.25, -1], 0.125)
    weights, expected = np.array([0.25, -1, 0.125]), []
    for epoch in range(model.n_iter_):
        for row, (x, y) in enumerate(zip(np.c_[CORNERS, np.ones(4)], [-1, -1, -1, 1])):
            if y * (weights @ x) <= 0:
                weights = weights + 0.5 * y * x
                expected.append([epoch, row, *weights])
    record = model.updates_
    assert np.c_[record["epoch"], record["row"], record["coef"][:, 0], record["intercept"]].tolist() == expected
    assert model.converged_ and model.mistakes_[-1] == 0 and model.n_updates_ == len(expected)
    assert model.coef_.tolist() == [expected[-1][2:4]]


@pytest.mark.parametrize("seed", range(5))
def test_the_perceptron_keeps_within_novikoffs_bound(seed):
    x = np.random.default_rng(seed).normal(size=(200, 5))
    x = x[abs(x[:, 0]) > 0.3]
    model = Perceptron(fit_intercept=False).fit(x, x[:, 0] > 0)
    assert model.score(x, x[:, 0] > 0) == 1 and model.intercept_ == 0
    assert model.n_updates_ <= (x**2).sum(1).max() / 0.3**2


@pytest.mark.parametrize("scale", [1, 1e12])
@pytest.mark.parametrize("learner", [Perceptron, LinearMachine])
def test_exclusive_or_ends_with_a_warning(learner, scale):
    with pytest.warns(ConvergenceWarning, match="plane separates"):
        model = learner().fit(CORNERS * scale, [0, 1, 1, 0])
    assert not model.converged_ and model.n_iter_ == 1000


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("learner", "classes"), [(Perceptron, 2), (Perceptron, 3), (LinearMachine, 3)])
def test_the_pocket_holds_the_best_weights_that_training_passed(learner, classes):
    x, y = noisy(200, classes)
    model = learner(pocket=True, record=True, max_iter=10).fit(x, y)
    sums = model.updates_["coef"] @ x.T + model.updates_["intercept"][..., None]
    accuracies = ((sums.argmax(1) if classes > 2 else sums[:, 0] > 0) == y).mean(1)
    assert model.score(x, y) == accuracies.max() > accuracies[-1]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_pocket_nears_the_best_plane_on_many_rows():
    x, y = noisy(5000)
    assert (
        Perceptron(pocket=True, max_iter=50).fit(x, y).score(x, y) > SVM(kernel="linear").fit(x, y).score(x, y) - 0.01
    )


def test_a_linear_machine_learns_a_middle_class_that_no_plane_cuts_off():
    x, y = np.array([[-3.0], [-2], [0], [0.5], [2], [3]]), list("aabbcc")
    machine = LinearMachine().fit(x, y)
    assert machine.converged_ and list(machine.predict(x)) == y
    assert list(machine.classes_[np.arcsinh(machine.discriminants(x)).argmax(1)]) == y
    with pytest.warns(ConvergenceWarning):
        Perceptron().fit(x, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "unit", "low"), [("sigmoid", rv.sigmoid, 0), ("tanh", rv.tanh, -1), ("linear", rv.clone, -1)]
)
def test_the_delta_rule_is_gradient_descent_on_squared_error(name, unit, low):
    x, y = noisy(10)
    weights = rv.zeros(5, dtype=rv.float64, requires_grad=True)
    for row, label in zip(np.c_[x, np.ones(10)], y):
        (((1 if label else low) - unit(weights @ rv.tensor(row))) ** 2 / 2).backward()
        weights = (weights - 0.1 * weights.grad).detach().requires_grad_()
    model = DeltaRule(activation=name, learning_rate=0.1, max_iter=1, shuffle=False).fit(x, y)
    np.testing.assert_allclose(np.r_[model.coef_[0], model.intercept_], weights.detach().numpy(), atol=1e-12)


def test_a_linear_unit_settles_on_least_squares():
    x, y = noisy(300)
    model = DeltaRule(activation="linear").fit(x, y)
    assert model.converged_
    expected = np.linalg.lstsq(np.c_[x, np.ones(300)], 2.0 * y - 1)[0]
    np.testing.assert_allclose(np.r_[model.coef_[0], model.intercept_], expected, atol=0.01)


def test_the_delta_rule_claims_no_convergence_on_badly_scaled_rows():
    x, y = noisy(300)
    with pytest.warns(ConvergenceWarning, match="scale the features"):
        assert not DeltaRule().fit(x * [1, 1, 1, 1e4], y).converged_


def test_a_rate_that_diverges_is_refused():
    with pytest.raises(ValueError, match="diverged"):
        DeltaRule(activation="linear", learning_rate=5).fit(*noisy(300))


def test_starting_weights_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match=r"coef_init .* \(1, 2\)"):
        Perceptron().fit(CORNERS, [0, 0, 0, 1], coef_init=[1, 2, 3])


def test_hebbs_rule_recalls_orthogonal_patterns():
    x, y = hadamard(8), np.random.default_rng(0).choice([-1, 1], (8, 3))
    assert np.array_equal(x @ hebb(x, y, 1 / 8).T, y)
    assert np.array_equal(hebb(sparse.csr_matrix(x), y[:, 0]), sum(a * b for a, b in zip(x, y[:, 0])))
    with pytest.raises(ValueError, match="rows"):
        hebb(x, y[:3])
