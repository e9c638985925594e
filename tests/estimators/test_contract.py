import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

import ranvier as rv
from ranvier.estimators import NeuralClassifier, NeuralRegressor, TableEncoder

SMALL = {"hidden_layers": (16,), "epochs": 12, "learning_rate": 0.03}
WHY = "Repeating a row changes the batches and the held-out rows, so it equals a weight only on average."


def expected_failures(estimator):
    return {f"check_sample_weight_equivalence_on_{kind}_data": WHY for kind in ("dense", "sparse")}


@parametrize_with_checks(
    [NeuralClassifier(**SMALL), NeuralRegressor(**SMALL), TableEncoder()], expected_failed_checks=expected_failures
)
def test_scikit_learns_checks_pass(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Without it, one check skips itself.
    check(estimator)


@pytest.mark.parametrize("kind", ["", "_pandas"])
def test_the_encoder_checks_the_names_that_it_is_given(kind):
    getattr(estimator_checks, f"check_transformer_get_feature_names_out{kind}")("TableEncoder", TableEncoder())


def test_names_pass_through_a_pipeline_to_the_encoder(points):
    pipeline = make_pipeline(StandardScaler(), TableEncoder()).fit(points)
    assert pipeline.get_feature_names_out(list("abcd")).tolist() == list("abcd")


@pytest.mark.parametrize(
    ("settings", "y", "cause"),
    [
        ({"encoder": StandardScaler()}, np.arange(300), "is a TableEncoder"),
        ({}, np.arange(300).astype("timedelta64[D]"), "unit of your choice"),
        ({}, np.where(np.arange(300) == 7, -1.7e308, 1), "marks a blank"),
    ],
)
def test_another_encoder_and_targets_that_are_no_amounts_are_refused(settings, y, cause, points):
    with pytest.raises(ValueError, match=cause):
        NeuralRegressor(**settings).fit(points, y)


def test_a_grid_search_over_a_pipeline_runs_in_two_processes_and_pickles(points):
    y = points[:, 0] * points[:, 1] > 0
    pipeline = make_pipeline(StandardScaler(), NeuralClassifier(**SMALL, random_state=0))
    search = GridSearchCV(pipeline, {"neuralclassifier__learning_rate": np.array([1e-6, 0.03])}, cv=2, n_jobs=2)
    search.fit(points, y)
    assert search.best_params_ == {"neuralclassifier__learning_rate": 0.03} and search.best_score_ > 0.8
    copy = pickle.loads(pickle.dumps(search))
    assert np.array_equal(copy.predict_proba(points), search.predict_proba(points))


def test_threads_give_the_model_of_their_seed_and_leave_the_callers_random_numbers_alone(points):
    model, y, stream = NeuralRegressor(**SMALL, random_state=0), points[:, 0], rv.get_rng_state().tolist()
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: clone(model).fit(points, y), range(2))
    assert np.array_equal(first.predict(points), second.predict(points))
    assert rv.get_rng_state().tolist() == stream
