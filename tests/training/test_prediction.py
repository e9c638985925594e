import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import nn
from ranvier.core.trace import Trace
from ranvier.utils.data import DataLoader, TensorDataset
from tests.training.problems import assert_same_bits, blobs, noisy_mlp, seeded, weights_of

X, Y = blobs()


def expected_of(model, x):
    return copy.deepcopy(model).eval()(rv.tensor(x)).detach().numpy()


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("rows", [0, 1, 16, 17, 48])
def test_predictions_are_those_of_evaluation_mode_for_any_number_of_rows(rows, compile):
    model = seeded(noisy_mlp)
    before = weights_of(model)
    result = rv.predict(model, X[:rows].astype(np.float64), batch_size=16, compile=compile)
    assert type(result) is np.ndarray and result.flags.writeable
    np.testing.assert_allclose(result, expected_of(model, X)[:rows], atol=1e-6)
    assert_same_bits(before, weights_of(model))


@pytest.mark.parametrize("arrays", [(X,), (X, Y)])
def test_a_loader_is_predicted_without_its_targets(arrays):
    model, loader = seeded(noisy_mlp), DataLoader(TensorDataset(*map(rv.tensor, arrays)), 16)
    np.testing.assert_allclose(rv.predict(model, loader), expected_of(model, X), atol=1e-6)


def test_several_inputs_and_outputs_keep_their_structure():
    class Both(nn.Module):
        def forward(self, a, b):
            return {"pair": (a + b, a - b)}

    total, difference = rv.predict(Both(), (X[:20], 2 * X[:20]), batch_size=16)["pair"]
    np.testing.assert_allclose([total, difference], [3 * X[:20], -X[:20]], rtol=1e-6)


def test_a_model_that_writes_to_its_input_leaves_the_users_array_alone():
    class Doubling(nn.Module):
        def forward(self, x):
            return x.mul_(2)

    x = X[:20].copy()
    np.testing.assert_array_equal(rv.predict(Doubling(), x, batch_size=16), 2 * X[:20])
    np.testing.assert_array_equal(x, X[:20])


def test_an_output_without_a_row_for_each_example_is_refused():
    with pytest.raises(rv.ShapeError, match="a row for each of the 48"):
        rv.predict(nn.Flatten(0), X, compile=False)


@pytest.mark.parametrize("function", [rv.predict, rv.mc_dropout])
def test_each_layers_mode_is_restored_even_after_an_error(function):
    model = seeded(noisy_mlp)
    model[1].eval()
    with pytest.raises(rv.ShapeError):
        function(model, X[:, :3])
    assert [module.training for module in model.modules()] == [True, True, False, True, True, True]


def test_later_calls_reuse_the_trace_and_follow_new_weights(monkeypatch):
    model, traces, begin = seeded(noisy_mlp), [], Trace.__init__
    first = rv.predict(model, X[:16])
    monkeypatch.setattr(Trace, "__init__", lambda self, *args: traces.append(self) or begin(self, *args))
    model[4].bias.data += 1
    np.testing.assert_allclose(rv.predict(model, X[:16]), first + 1, atol=1e-6)
    assert not traces
    rv.predict(model, X[:1])
    assert traces


def test_predicting_keeps_no_model_alive_and_puts_no_compiled_code_in_a_pickle():
    model = seeded(noisy_mlp)
    result = rv.predict(model, X[:16])
    assert b"ranvier.runtime" not in pickle.dumps(model) and b"ranvier.training" not in pickle.dumps(model)
    np.testing.assert_array_equal(rv.predict(pickle.loads(pickle.dumps(model)), X[:16]), result)
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


def test_a_model_that_has_predicted_can_be_compiled_saved_and_loaded(tmp_path):
    model = seeded(noisy_mlp)
    result = rv.predict(model, X[:16])
    rv.save(model, tmp_path / "model")
    for same in (rv.compile(model), rv.load(tmp_path / "model")):
        np.testing.assert_array_equal(rv.predict(same, X[:16]), result)


def test_a_copy_of_a_model_predicts_with_its_own_weights():
    model = seeded(noisy_mlp)
    first = rv.predict(model, X[:16])
    for other in (copy.deepcopy(model), copy.copy(model)):
        setattr(other, "4", nn.Identity())
        assert rv.predict(other, X[:16]).shape == (16, 8)
    np.testing.assert_array_equal(rv.predict(model, X[:16]), first)


def test_monte_carlo_dropout_leaves_batch_norm_on_its_stored_statistics():
    model = seeded(noisy_mlp)
    model[1].running_mean += 1
    before = weights_of(model)
    samples = rv.mc_dropout(model, X[:20], samples=400, batch_size=16)
    assert samples.shape == (400, 20, 3)
    assert samples.std(0).mean() > 0.01
    # Only a linear layer follows the dropout, so the samples' mean tends to the ordinary prediction.
    assert (abs(samples.mean(0) - expected_of(model, X[:20])) <= 5 * samples.std(0) / 20 + 1e-5).all()
    assert_same_bits(before, weights_of(model))


def test_monte_carlo_dropout_finds_the_function_as_well_as_the_layer_and_nothing_else():
    class Functional(nn.Module):
        def forward(self, x):
            return F.dropout(x, 0.5, self.training)

    class Shifting(nn.Module):
        def forward(self, x):
            return x + 100 if self.training else x

    samples = rv.mc_dropout(nn.Sequential(Functional(), Shifting()), np.ones((2, 4)), samples=10)
    assert set(samples.flat) == {0, 2}


def test_monte_carlo_dropout_refuses_a_model_without_dropout():
    with pytest.raises(ValueError, match="no dropout"):
        rv.mc_dropout(nn.Linear(4, 1), X)


def test_one_image_without_a_batch_is_explained():
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(8, 3))
    with pytest.raises(rv.ShapeError, match=r"x\[None\]"):
        rv.predict(model, np.zeros((1, 4, 4)))


def test_dropout_at_a_rate_of_zero_gives_equal_samples():
    samples = rv.mc_dropout(nn.Sequential(nn.Linear(2, 2), nn.Dropout(0)), np.ones((1, 2)), 3)
    assert samples.shape == (3, 1, 2) and (samples == samples[0]).all()
