import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

import ranvier as rv
from ranvier.classic import SVM, DeltaRule, LinearMachine, Perceptron
from tests.manual import code_on

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

CLASSIFIERS = [
    Perceptron(max_iter=20),
    LinearMachine(max_iter=20, pocket=True, record=True),
    DeltaRule(),
    SVM(),
    SVM(kernel="linear"),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("model", [*CLASSIFIERS, SVM(kernel="precomputed")], ids=repr)
def test_classifiers_pass_the_checks_of_scikit_learn(model):
    check_estimator(model)


@pytest.mark.parametrize("form", [pd.DataFrame, sparse.csr_matrix])
@pytest.mark.parametrize("model", [*CLASSIFIERS, SVM(kernel="poly", probability=True, C=np.inf)], ids=repr)
def test_a_saved_classifier_gives_the_same_scores(model, form, tmp_path):
    x, y = load_iris(return_X_y=True)
    x, y = form(x), np.array(["setosa", "versicolor", "virginica"])[y]
    model = clone(model).fit(x, y)
    rv.save(model, tmp_path / "model.safetensors")
    loaded = rv.load(tmp_path / "model.safetensors")
    assert loaded.get_params() == model.get_params()
    assert np.array_equal(loaded.decision_function(x), model.decision_function(x))
    assert list(loaded.predict(x[:1])) == ["setosa"]


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_sparse_rows_train_as_dense_ones_do_even_with_entries_stored_twice(model):
    generator = np.random.default_rng(0)
    x = generator.integers(-4, 5, (80, 30)) * (generator.random((80, 30)) < 0.1) * 1.0
    y = generator.integers(3, size=80)
    whole = sparse.csr_array(x)
    halves = sparse.csr_array((np.repeat(whole.data / 2, 2), np.repeat(whole.indices, 2), 2 * whole.indptr), x.shape)
    expected = clone(model).fit(x, y).decision_function(x + 0.1)
    np.testing.assert_allclose(clone(model).fit(halves, y).decision_function(x + 0.1), expected, atol=1e-6)
    assert halves.nnz == 2 * whole.nnz


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
@pytest.mark.parametrize(("columns", "starts"), [([0, 3], [0, 1, 2]), ([0, -1], [0, 1, 2]), ([0, 1], [0, 9, 2])])
def test_a_sparse_matrix_with_entries_outside_it_never_reaches_native_code(model, columns, starts):
    x, fitted = sparse.csr_array(([1.0, 1.0], columns, starts), (2, 3)), clone(model).fit(np.eye(3), [0, 1, 1])
    for use in fitted.predict, lambda x: clone(model).fit(x, [0, 1]):
        with pytest.raises(ValueError, match=r"has 3 columns|indptr"):
            use(x)


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_a_fit_that_fails_does_not_leave_the_last_model_with_its_shapes(model):
    model, wider = clone(model).fit(sparse.eye_array(40), [0, 1] * 20), sparse.eye_array(4000)
    with pytest.raises(ValueError, match="one class"):
        model.fit(wider, [0] * 4000)
    with pytest.raises(NotFittedError):
        model.predict(wider)


def test_a_name_loads_only_the_libraries_that_it_needs():
    code = "import sys; from ranvier.classic import cover_count; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code_on("docs/classic.md"), names)
    assert names["accuracy"] > 0.95
    assert names["hard"].margin_ == pytest.approx([2**-1.5])
