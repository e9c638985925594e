import _thread
import threading
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_breast_cancer, make_blobs, make_moons
from sklearn.exceptions import ConvergenceWarning

from ranvier.classic import SVM
from ranvier.classic.svm import decomposition, hessian, small, smo, workers


def assert_optimal(model, x, y):
    """Check the Karush-Kuhn-Tucker conditions and the reported figures, with a kernel worked out the plain way."""
    signs, beta = 2.0 * y - 1, np.zeros(len(y))
    beta[model.support_] = sparse.csr_array(model.dual_coef_).toarray()[0]
    gram = {
        "linear": lambda: (x - x.mean(0)) @ (x - x.mean(0)).T,
        "rbf": lambda: np.exp(-model.gamma * cdist(x, x, "sqeuclidean")),
        "poly": lambda: (model.gamma * x @ x.T) ** 3,
    }[model.kernel]()
    scores, alpha = model.decision_function(x), beta * signs
    assert model.converged_ and alpha.min() >= 0 and alpha.max() <= model.C and abs(beta.sum()) < 1e-8 * alpha.sum()
    assert (signs * scores)[alpha < model.C].min(initial=1) > 1 - 1e-3 and (signs * scores)[alpha > 0].max() < 1 + 1e-3
    primal = model.margin_[0] ** -2 / 2 + model.C * model.slacks(x, y).sum()
    assert primal == pytest.approx(model.objective_[0], rel=1e-4)
    assert primal == pytest.approx(alpha.sum() - beta @ gram @ beta / 2, rel=1.1e-3)


@pytest.mark.parametrize(("seed", "few_rows"), [*((n, 0) for n in range(24)), *((n, 1000) for n in range(1, 24, 2))])
def test_random_problems_are_solved_to_optimality(seed, few_rows, monkeypatch):
    monkeypatch.setattr(small, "MOST_ROWS", few_rows)
    generator = np.random.default_rng(seed)
    rows, width = int(10 ** generator.uniform(1, 2.9)), int(10 ** generator.uniform(0, 2.5))
    x = generator.normal(size=(rows, width))
    y = np.r_[0, 1, (x[:, 0] + generator.normal(size=rows) > 1)[2:]]
    scaled, repeated = x * 10 ** generator.uniform(-3, 4, width), x[generator.integers(rows // 3, size=rows)]
    x = [x, scaled, x + 1e6, 1.0 * (x > 1.3), repeated, x * (generator.random(x.shape) < 0.03)][seed // 2 % 6]
    model = SVM(kernel=["linear", "rbf"][seed % 2], gamma=1 / width, C=generator.choice([0.01, 1, 100]))
    assert_optimal(model.fit(sparse.csr_array(x) if seed >= 12 else x, y), x, y)


@pytest.mark.parametrize(
    "settings", [{"kernel": "linear", "C": 100}, {"kernel": "poly", "gamma": 1e-7, "C": 1e4}], ids=str
)
def test_unscaled_measurements_take_few_steps(settings):
    x, y = load_breast_cancer(return_X_y=True)
    model = SVM(**settings).fit(x, y)
    assert_optimal(model, x, y)
    assert model.n_iter_ < 200_000


@pytest.mark.parametrize("largest_factor", [2500, 0], ids=["factorised", "iterated"])
@pytest.mark.parametrize("scale", [30, 1e5])
def test_wide_rows_with_outsize_columns_are_solved(largest_factor, scale, monkeypatch):
    monkeypatch.setattr(hessian, "LARGEST_FACTOR", largest_factor)
    generator = np.random.default_rng(0)
    x, y = generator.normal(size=(150, 400)) * (generator.random((150, 400)) < 0.02), generator.integers(2, size=150)
    x[:, :3] = generator.normal(size=(150, 3)) * scale
    assert_optimal(SVM(kernel="linear").fit(sparse.csr_array(x), y), x, y)


def test_more_support_vectors_than_a_working_set_holds_fit_in_the_cache_size():
    x, y = make_moons(3000, noise=0.4, random_state=0)
    SVM().fit(x[:1100], y[:1100])
    tracemalloc.start()
    model = SVM(gamma=300, cache_size=4).fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6  # The whole matrix is 72e6.
    assert_optimal(model, x, y)


def test_a_small_problem_works_out_only_the_kernel_rows_that_it_needs(monkeypatch):
    (x, y), grams = make_blobs(600, 5, centers=2, cluster_std=3, random_state=0), []
    monkeypatch.setattr(small, "smo", lambda gram, *rest: grams.append(gram) or smo.smo(gram, *rest))
    monkeypatch.delattr(decomposition, "KernelMatrix")
    model = SVM(gamma=0.01).fit(x, y)
    assert_optimal(model, x, y)
    assert len(model.support_) <= grams[-1].is_known.sum() < 150


@pytest.mark.parametrize("rows", [300, 900])
def test_a_small_problem_that_is_slow_to_solve_goes_to_the_working_sets(rows, monkeypatch):
    monkeypatch.setattr(small, "PATIENCE", 0.1)
    x, y = make_moons(rows, noise=0.3, random_state=0)
    assert_optimal(SVM(gamma=1).fit(x, y), x, y)


def test_a_hard_margin_is_the_one_worked_out_by_hand():
    x, y = [[1, 1], [0, 0], [3, 3], [5, 4]], ["no", "no", "yes", "yes"]
    model = SVM(kernel="linear", C=np.inf).fit(x, y)
    np.testing.assert_allclose([*model.coef_[0], *model.intercept_, *model.margin_], [0.5, 0.5, -2, 2**0.5])
    assert model.support_vectors_.tolist() == [[1, 1], [3, 3]]
    np.testing.assert_allclose(model.margins(x, y), np.array([1, 2, 1, 2.5]) * 2**0.5)
    np.testing.assert_allclose(model.slacks([[0, 0], [2, 2], [3, 3]], ["no"] * 3), [0, 1, 2], atol=1e-9)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_very_thin_hard_margin_is_found(kernel):
    x, y = load_breast_cancer(return_X_y=True)
    model = SVM(kernel=kernel, C=np.inf).fit(x, y)
    assert model.converged_ and model.slacks(x, y).max() < 1e-3


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("rows", [20, 500])
def test_a_hard_margin_that_does_not_exist_ends_with_a_soft_one_and_says_so(kernel, rows):
    x, y = make_moons(rows, noise=0.3, random_state=0)
    x, y = np.r_[x, x[:1]], np.r_[y, 1 - y[:1]]
    with pytest.warns(ConvergenceWarning, match="no hard margin"):
        model = SVM(kernel=kernel, C=np.inf).fit(x, y)
    assert not model.converged_
    assert np.array_equal(model.predict(x), SVM(kernel=kernel).fit(x, y).predict(x))


def test_a_kernel_too_large_for_double_precision_ends_and_says_so():
    x, y = make_moons(60, noise=0.3, random_state=0)
    with pytest.warns(ConvergenceWarning, match="scale the features"):
        SVM(kernel="poly", gamma=1).fit(x + 1e5, y)
    with pytest.raises(ValueError, match="overflowed"), np.errstate(all="ignore"):
        SVM(kernel="poly", gamma=1, degree=90).fit(x + 1e5, y)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("max_iter", [0, 3])
def test_a_limit_on_steps_is_kept_and_reported(kernel, max_iter):
    x, y = make_moons(600, noise=0.3, random_state=0)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = SVM(kernel=kernel, max_iter=max_iter).fit(x, y)
    assert model.n_iter_ == max_iter and np.isfinite(model.decision_function(x)).all()


def test_the_subgradient_method_reaches_the_optimum_of_the_dual():
    x, y = make_blobs(300, 4, centers=3, cluster_std=4, center_box=(-4, 4), random_state=0)
    slow, exact = (SVM(kernel="linear", C=0.1, solver=solver).fit(x, y) for solver in ("subgradient", "dual"))
    assert slow.converged_
    np.testing.assert_allclose(slow.objective_, exact.objective_, rtol=1e-3)
    np.testing.assert_allclose((slow.coef_**2).sum(1) / 2 + 0.1 * slow.slacks(x, y).sum(0), slow.objective_)
    with pytest.warns(ConvergenceWarning, match="solver='dual'"):
        SVM(kernel="linear", solver="subgradient", max_iter=2).fit(x, y)
    with pytest.raises(ValueError, match="kernel='linear'"):
        SVM(solver="subgradient").fit(x, y)


@pytest.mark.parametrize("classes", [2, 5])
def test_the_number_of_threads_changes_no_bit(classes, monkeypatch):
    monkeypatch.setattr(small, "MOST_ROWS", 0)
    x, y = make_blobs(1500, 3, centers=classes, cluster_std=6, random_state=0)
    scores = []
    for threads in 1, 3:
        monkeypatch.setattr(workers, "get_num_threads", lambda threads=threads: threads)
        scores.append(SVM().fit(x, y).decision_function(x))
    assert np.array_equal(*scores)


def test_an_interrupt_stops_every_thread(monkeypatch):
    monkeypatch.setattr(workers, "get_num_threads", lambda: 2)
    x, y = make_blobs(6000, 3, centers=10, cluster_std=20, random_state=0)
    rounds, optimise = [], decomposition._optimise

    def interrupting(*arguments):
        rounds.append(None)
        if len(rounds) == 4:
            _thread.interrupt_main()
        return optimise(*arguments)

    monkeypatch.setattr(decomposition, "_optimise", interrupting)
    with pytest.raises(KeyboardInterrupt):
        SVM().fit(x, y)
    for thread in threading.enumerate():
        if thread.name.startswith("ranvier-svm"):
            thread.join()
    assert len(rounds) < 45  # The number of pairs.
