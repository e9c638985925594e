import joblib
import numpy as np
import pytest
from sklearn.model_selection import TimeSeriesSplit

import ranvier as rv
from ranvier import nn
from ranvier.training import Split, cross_validate, evaluate, tune_penalty
from ranvier.training.splits import folds_of
from tests.training.problems import adam, blobs, column, constant, mlp, seeded, sgd

# One step at this rate takes `constant` to the mean of its targets.
TO_THE_MEAN = {"optimizer": sgd(0.5), "epochs": 1, "batch_size": None, "compile": False}


def test_leave_one_out_scores_each_row_by_the_mean_of_the_others():
    scores = cross_validate(constant, column(1, 1, 1), column(0, 2, 10), folds="leave-one-out", **TO_THE_MEAN)
    np.testing.assert_allclose(scores["val_loss"], [36, 9, 81], rtol=1e-5)


def test_any_scikit_learn_splitter_gives_the_folds():
    scores = cross_validate(constant, column(1, 1, 1), column(0, 2, 10), folds=TimeSeriesSplit(2), **TO_THE_MEAN)
    np.testing.assert_allclose(scores["val_loss"], [4, 81], rtol=1e-5)


def test_k_fold_trains_a_new_classifier_for_each_fold():
    scores = cross_validate(lambda: seeded(mlp), *blobs(), folds=3, optimizer=adam(), batch_size=16, epochs=15)
    assert scores["val_accuracy"].shape == (3,) and scores["val_accuracy"].min() > 0.85


def test_folds_are_stratified_or_keep_groups_whole():
    y, groups = np.repeat([0, 1], [8, 4]), np.arange(12) // 3
    assert [y[fold.validation].tolist() for fold in folds_of(y, 4)] == [[0, 0, 1]] * 4
    assert sorted(groups[fold.validation].tolist() for fold in folds_of(y, 4, groups)) == [[g] * 3 for g in range(4)]


def test_a_fold_cannot_both_stop_training_and_score_it():
    with pytest.raises(ValueError, match="guided no choice"):
        cross_validate(mlp, *blobs(), patience=2)


def test_a_model_that_has_seen_another_fold_is_refused():
    shared = constant()
    with pytest.raises(TypeError, match="a new model"):
        cross_validate(shared, column(1, 1), column(0, 2))
    with pytest.raises(ValueError, match="already trained"):
        cross_validate(lambda: nn.Sequential(shared), column(1, 1), column(0, 2), folds=2, **TO_THE_MEAN)


def test_the_penalty_is_chosen_on_validation_rows_and_the_model_refitted_on_all():
    # With strength s the weight settles at 2 · mean / (2 + s): from the first two rows 4, 2 and 1.
    x, y, split = column(1, 1, 1), column(4, 4, 2), Split(np.array([0, 1]), np.array([2]))
    options = TO_THE_MEAN | {"optimizer": sgd(0.2), "epochs": 40}
    tuned = tune_penalty(constant, x, y, [0, 2, 6], validation=split, **options)
    assert tuned.losses == pytest.approx({0: 4, 2: 0, 6: 1}, abs=1e-4)
    assert tuned.strength == 2
    assert tuned.model.weight.item() == pytest.approx(5 / 3)
    assert "chosen" in str(tuned)


def test_with_patience_the_refit_runs_for_the_best_number_of_epochs():
    # The weight goes 2, 3, 3.5, and so passes the validation target after two epochs.
    x, y, split = column(1, 1), column(4, 3), Split(np.array([0]), np.array([1]))
    options = TO_THE_MEAN | {"optimizer": sgd(0.25), "epochs": 20, "patience": 3}
    assert tune_penalty(constant, x, y, [0], validation=split, **options).history["epoch"] == [1, 2]


def test_evaluation_is_a_mean_over_all_examples():
    y = np.arange(300.0)[:, None]
    figures = evaluate(constant(), np.ones_like(y), y, metrics="mae", compile=False)
    assert figures == pytest.approx({"loss": (y**2).mean(), "mae": y.mean()})


def test_worker_processes_and_a_dask_cluster_give_the_folds_of_one_process():
    from dask.distributed import Client

    x = np.random.default_rng(0).standard_normal((60, 3), np.float32)

    def losses(**options):
        rv.manual_seed(0)
        return cross_validate(lambda: nn.Linear(3, 1), x, x[:, :1], folds=3, epochs=2, compile=False, **options)[
            "val_loss"
        ]

    alone = losses()
    assert len(set(alone)) == 3
    np.testing.assert_array_equal(losses(n_jobs=2), alone)
    with Client(n_workers=1, threads_per_worker=2, dashboard_address=None), joblib.parallel_config("dask"):
        np.testing.assert_array_equal(losses(n_jobs=-1), alone)
