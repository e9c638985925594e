import numpy as np
import polars as pl
import pytest

import ranvier as rv


def test_the_defaults_learn_from_numbers_categories_and_dates(classifier, regressor, test):
    frame, amount, band = test
    assert regressor.score(frame, amount) > 0.94  # Without the weekday, the most is 0.86.
    assert classifier.score(frame, band) > 0.83
    assert classifier.classes_.tolist() == ["high", "low", "middle"]


def test_columns_are_matched_by_name(regressor, test):
    frame = test[0]
    changed = frame[frame.columns[::-1]].assign(extra=1).drop(columns=["order id", "shop"])
    assert np.array_equal(regressor.predict(changed), regressor.predict(frame))
    assert np.array_equal(regressor.predict(pl.from_pandas(changed)), regressor.predict(frame))
    with pytest.raises(ValueError, match="lacks columns that training had: 'size', 'day'"):
        regressor.predict(frame.drop(columns=["size", "day"]))


def test_columns_that_have_lost_their_names_are_matched_by_place_with_a_warning(regressor, test):
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert np.array_equal(regressor.predict(test[0][:9].to_numpy()), regressor.predict(test[0][:9]))


def test_labels_of_another_type_are_not_scored_as_all_wrong(classifier, test):
    with pytest.raises(ValueError, match="labels such as 0"):
        classifier.score(test[0][:3], [0, 1, 2])


def test_blanks_and_new_values_give_ordinary_predictions(regressor, train, test):
    for changes in ({"country": "FR"}, dict.fromkeys(test[0], None), {"age": np.inf}):
        predicted = regressor.predict(test[0][:20].assign(**changes))
        assert (train[1].min() < predicted).all() and (predicted < train[1].max()).all()


def test_a_row_gets_the_same_answer_in_any_company(classifier, test):
    together = classifier.predict_proba(test[0].iloc[np.arange(20_000) % 2000])
    assert np.array_equal(together[18_000:], together[:2000])
    assert np.array_equal(classifier.predict_proba(test[0][7:8]), together[7:8])


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_an_interval_holds_its_share_of_new_rows(regressor, test, coverage):
    low, high = regressor.predict_interval(test[0], coverage)
    assert ((low <= test[1]) & (test[1] <= high)).mean() == pytest.approx(coverage, abs=0.06)


def test_an_interval_is_refused_when_too_few_rows_were_held_out(regressor, test):
    with pytest.raises(ValueError, match="needs 999 held-out rows, but the last training had 600"):
        regressor.predict_interval(test[0], 0.999)


def test_dropout_samples_surround_the_prediction_and_spread_away_from_the_data(regressor, classifier, test):
    frame = test[0][:50]
    samples = regressor.mc_dropout(frame, samples=30)
    assert samples.shape == (30, 50) and np.allclose(samples.mean(0), regressor.predict(frame), atol=2)
    assert regressor.mc_dropout(frame.assign(size=1000), 30).std(0).mean() > 1.3 * samples.std(0).mean()
    assert np.allclose(classifier.mc_dropout(frame, 3).sum(-1), np.ones((3, 50)))


def test_hidden_activations_are_what_the_output_layer_reads(regressor, test):
    frame, network = test[0][:10], regressor.network_
    hidden = regressor.hidden_activations(frame).reshape(10, network.members, -1).swapaxes(0, 1)
    numbers = rv.tensor(regressor.encoder_.encode(frame).numbers)
    outputs = (network.output(rv.tensor(hidden)) + numbers @ network.shortcut).mean(0).detach().numpy()[:, 0]
    assert np.allclose(outputs * regressor.target_scales_ + regressor.target_means_, regressor.predict(frame))
    with pytest.raises(ValueError, match="There are 2 hidden layers"):
        regressor.hidden_activations(frame, 2)


def test_one_file_holds_the_weights_the_preprocessing_and_the_labels(classifier, regressor, test, tmp_path):
    rv.save([classifier, regressor], tmp_path / "models.safetensors")
    first, second = rv.load(tmp_path / "models.safetensors")
    assert np.array_equal(first.predict(test[0]), classifier.predict(test[0]))
    assert np.array_equal(second.predict_interval(test[0]), regressor.predict_interval(test[0]))
    assert (first.history_, first.history_.best_epoch) == (classifier.history_, classifier.history_.best_epoch)
