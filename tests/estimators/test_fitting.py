import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import log_loss

import ranvier as rv
from ranvier import nn
from ranvier.estimators import NeuralClassifier, NeuralRegressor
from ranvier.estimators.validation import EVERY_MEMBER, planned
from ranvier.training import History


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [0.5, 1.5], [-1, 7]])
def test_labels_come_back_as_given(points, small, labels):
    y = np.array(labels)[(points[:, 0] > 0) * 1]
    predicted = NeuralClassifier(**small).fit(points, y).predict(points)
    assert predicted.dtype == y.dtype and (predicted == y).mean() > 0.9


def test_five_rows_and_a_class_with_one_row_are_fitted(points, small):
    y = ["a", "a", "b", "b", "c"]
    assert NeuralClassifier(**small | {"epochs": 40}).fit(points[:5], y).predict(points[:5]).tolist() == y


def test_several_labels_or_targets_are_learnt_at_once(points, small):
    flags = (points[:, :3] > 0) * 1
    model = NeuralClassifier(**small).fit(points, sparse.csr_array(flags))
    assert ((model.predict_proba(points) > 0.5) == flags).mean() > 0.9
    targets = pd.DataFrame({"side": np.where(points[:, 0] > 0, "r", "l"), "band": np.digitize(points[:, 1], [-1, 1])})
    model.fit(points, targets)
    assert [p.shape[1] for p in model.predict_proba(points)] == [2, 3]
    assert model.score(points, targets) == (model.predict(points) == targets.to_numpy()).all(1).mean() > 0.8
    amounts = points[:, :2] * [1e-3, 1e6] + 1e4
    assert NeuralRegressor(**small).fit(points, amounts).score(points, amounts) > 0.95


def test_weights_decide_between_rows_that_disagree(points, small):
    X, y = np.tile(points, (2, 1)), np.repeat(["a", "b"], 300)
    by_class = NeuralClassifier(**small, class_weight={"b": 4}).fit(X, y)
    assert by_class.predict_proba(points)[:, 1].mean() == pytest.approx(0.8, abs=0.04)
    balanced = NeuralClassifier(**small, class_weight="balanced").fit(X[:360], y[:360])
    assert balanced.predict_proba(points)[:, 1].mean() == pytest.approx(0.5, abs=0.08)
    by_row = NeuralRegressor(**small).fit(X, np.r_[points[:, 0], np.full(300, 1e9)], sample_weight=y == "a")
    assert by_row.score(points, points[:, 0]) > 0.95


def test_no_network_is_validated_on_a_row_that_it_trained_on(small):
    """Noise can be memorised, but never predicted."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 4)), rng.integers(2, size=100)
    history = NeuralClassifier(**small | {"epochs": 150, "patience": 150}).fit(X, y).history_
    assert history.last["accuracy"] > 0.9 and max(history["val_accuracy"]) < 0.7


def test_the_history_of_own_validation_is_the_kept_models_loss_on_it(points, small):
    y = points[:, 0] + points[::-1, 1] > 0
    model = NeuralClassifier(**small).fit(points[:200], y[:200], X_val=points[200:], y_val=y[200:])
    assert min(model.history_["val_loss"]) == pytest.approx(log_loss(y[200:], model.predict_proba(points[200:])), 1e-4)


def test_held_out_rows_are_stratified_or_latest_or_whole_groups():
    weights, labels, groups = np.ones(200), np.repeat([0, 1], [180, 20]), np.arange(200) // 10

    def hidden_from(groups=None, fraction=None, by_time=False):
        return planned(weights, labels, groups, fraction, by_time, members=4, seed=0).hidden_from

    assert np.bincount(hidden_from()[labels == 1]).tolist() == [5] * 4
    assert np.bincount(labels[hidden_from(fraction=0.1) == EVERY_MEMBER]).tolist() == [18, 2]
    assert np.flatnonzero(hidden_from(by_time=True) == EVERY_MEMBER).tolist() == list(range(160, 200))
    assert set(np.bincount(groups[hidden_from(groups) == EVERY_MEMBER])) == {0, 10}


def test_a_stream_is_learnt_in_parts_even_if_the_first_is_one_row(points, small):
    y, model = points[:, 0] > 0, NeuralClassifier(**small, batch_size=64)
    model.partial_fit(points[:1], y[:1], classes=[False, True])
    for _ in range(6):
        model.partial_fit(points, y)
    assert model.score(points, y) > 0.9 and model.history_["epoch"] == list(range(1, 8))
    with pytest.raises(ValueError, match="label 'maybe'"):
        model.partial_fit(points[:1], ["maybe"])


def test_a_training_that_ran_out_of_time_resumes_to_the_same_bits(points, small, tmp_path):
    y, model = points[:, 0], NeuralRegressor(**small, checkpoint=tmp_path / "state", time_limit=1e-6)
    assert model.fit(points, y).history_.stopped == "time limit"
    resumed = model.set_params(time_limit=None).fit(points, y).predict(points)
    assert np.array_equal(resumed, NeuralRegressor(**small).fit(points, y).predict(points))
    with pytest.raises(ValueError, match="not from a training on these rows"):
        model.fit(points, -y)
    assert np.array_equal(model.predict(points), resumed)


def test_ctrl_c_leaves_a_model_that_can_be_used(points, small, monkeypatch):
    def add(history, figures, add=History.add):
        if figures["epoch"] == 8:
            raise KeyboardInterrupt
        add(history, figures)

    monkeypatch.setattr(History, "add", add)
    model = NeuralRegressor(**small)
    with pytest.raises(KeyboardInterrupt):
        model.fit(points, points[:, 0])
    assert len(model.history_["epoch"]) == 7 and model.score(points, points[:, 0]) > 0.9
    assert len(model.predict_interval(points)) == 2


def test_a_module_of_the_users_own_is_copied_trained_and_saved(points, tmp_path):
    module = nn.Sequential(nn.Linear(4, 32), nn.BatchNorm1d(32), nn.Tanh(), nn.Linear(32, 1))
    y, weights = points[:, 0] > 0, module[0].weight.tolist()
    model = NeuralClassifier(module=module, epochs=20, random_state=0).fit(points, y)
    assert model.score(points, y) > 0.9 and module[0].weight.tolist() == weights
    assert np.allclose(model.hidden_activations(points), np.tanh(model.hidden_activations(points, "1")), atol=1e-6)
    rv.save(model, tmp_path / "model")
    assert np.array_equal(rv.load(tmp_path / "model").predict_proba(points), model.predict_proba(points))


@pytest.mark.parametrize(
    ("settings", "changes", "message"),
    [
        ({"module": nn.Linear(3, 1)}, {}, "must take 4 inputs and give 1 outputs"),
        ({"module": nn.Linear(4, 2)}, {}, "but it gives 2"),
        ({"module": nn.Sequential(nn.Linear(4, 1), nn.Sigmoid())}, {}, "must give logits"),
        ({"module": nn.Linear, "dropout": 0.1}, {}, "dropout shapes the default network"),
        ({"hidden_layers": 64}, {}, "list of widths"),
        ({"dropout": 1}, {}, "dropout is a number from 0"),
        ({"validation_split": "last"}, {}, '"random" or "time"'),
        ({"class_weight": {"True": 2}}, {}, "names 'True', which is not among the classes"),
        ({}, {"y": ["a", None, "b"] * 100}, "blanks .* the first in row 1"),
        ({}, {"y": ["a", np.nan, "b"] * 100}, "blanks"),
        ({}, {"y": np.linspace(0, 1, 300)}, "use NeuralRegressor"),
        ({}, {"y": np.arange(1001)}, "the limit is 1,000"),
        ({}, {"y": [0, 1]}, "X has 300 rows, but y has 2"),
        ({}, {"groups": np.zeros(300)}, "same group"),
        ({}, {"y_val": [0]}, "go together"),
    ],
)
def test_a_mistake_is_refused_before_training(points, settings, changes, message):
    model = NeuralClassifier(**settings)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": points, "y": points[:, 0] > 0} | changes)
    assert not hasattr(model, "classes_")


def test_the_few_useful_columns_of_a_wide_table_are_found():
    X = np.random.default_rng(0).normal(size=(1400, 150))
    y = X[:, 0] - X[:, 1] + X[:, 2] > 0
    assert NeuralClassifier(random_state=0).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.93


def test_a_sparse_table_is_learnt_and_validated_with_no_hidden_layer(points, small):
    X, y = sparse.csr_array(points.clip(0)), points.clip(0) @ [1, 2, 3, 0]
    model = NeuralRegressor(**small | {"hidden_layers": ()}).set_params(batch_size=16)
    assert model.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:]).score(X, y) > 0.95
