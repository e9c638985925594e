import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.svm import SVC

from ranvier.classic import SVM


def problem(rows, classes):
    x, y = make_classification(rows + 100, 8, n_informative=5, n_classes=classes, flip_y=0.05, random_state=0)
    return x[:rows], y[:rows], x[rows:]


def test_the_arguments_and_defaults_are_those_of_svc():
    assert SVM().get_params() == SVC(probability=False).get_params() | {"solver": "dual"}


@pytest.mark.parametrize(("rows", "classes"), [(150, 2), (900, 2), (400, 4)])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"kernel": "linear", "class_weight": "balanced"},
        {"kernel": "poly", "degree": 2, "coef0": 1, "C": 3},
        {"kernel": "sigmoid", "gamma": 0.005},
        {"kernel": laplacian_kernel},
        {"gamma": "auto", "class_weight": {1: 4}, "break_ties": True, "cache_size": 1},
    ],
    ids=lambda settings: str(settings).split(" at 0x")[0],
)
def test_the_model_is_the_one_that_svc_finds(settings, rows, classes):
    x, y, new = problem(rows, classes)
    ours, theirs = (model(**settings, tol=1e-7).fit(x, y) for model in (SVM, SVC))
    assert ours.converged_
    assert np.array_equal(ours.support_, theirs.support_) and np.array_equal(ours.n_support_, theirs.n_support_)
    np.testing.assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=5e-3)
    assert np.array_equal(ours.predict(new), theirs.predict(new))
    for shape in "ovr", "ovo":
        scores = [model.set_params(decision_function_shape=shape).decision_function(new) for model in (ours, theirs)]
        np.testing.assert_allclose(*scores, atol=2e-4)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize("width", [60, 300_000])
def test_sparse_rows_with_weights_give_what_svc_gives_even_in_columns_never_seen(kernel, width):
    generator = np.random.default_rng(0)
    columns = generator.choice(width, 60, replace=False)[generator.integers(60, size=(700, 3))]
    columns[600:, 0] = generator.integers(width, size=100)
    x = sparse.csr_matrix((generator.normal(size=2100), (np.arange(2100) // 3, columns.ravel())), (700, width))
    y, weights = np.digitize(x[:600] @ generator.normal(size=width), [-0.5, 0.5]), generator.uniform(0.5, 2, 600)
    settings = {"kernel": kernel, "gamma": 0.3, "tol": 1e-7, "decision_function_shape": "ovo"}
    ours, theirs = (model(**settings).fit(x[:600], y, weights) for model in (SVM, SVC))
    np.testing.assert_allclose(ours.decision_function(x[600:]), theirs.decision_function(x[600:]), atol=1e-4)
    if kernel == "linear":
        assert abs(ours.coef_ - theirs.coef_).max() < 1e-4


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_are_calibrated(classes):
    generator = np.random.default_rng(0)
    y = generator.integers(classes, size=1200)
    x = generator.normal(size=(1200, classes)) + 1.5 * np.eye(classes)[y]
    truth = np.exp(1.5 * x) / np.exp(1.5 * x).sum(1, keepdims=True)
    assert abs(SVM(kernel="linear", probability=True).fit(x, y).predict_proba(x) - truth).mean() < 0.03
    assert not hasattr(SVM(), "predict_proba")


def test_a_class_of_one_row_gets_a_probability():
    model = SVM(probability=True).fit([[0], [1], [2], [5]], list("aaab"))
    assert model.predict_proba([[0], [5]])[:, 1].argmax() == 1
