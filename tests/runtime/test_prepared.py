"""Work that depends on weights alone is skipped on repeated calls, and never leaves a stale answer."""

import copy

import numpy as np
import pytest

import ranvier as rv
from ranvier import nn, optim
from ranvier.runtime.state import CALLS_TO_SETTLE


def network():
    model = nn.Sequential(nn.Conv2d(16, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU()).eval()
    model[1].running_var.uniform_(0.5, 2)
    return model


def settled(function, *arguments):
    for _ in range(CALLS_TO_SETTLE + 3):
        function(*arguments)
    return function


def predictor(model, x):
    return settled(rv.compile(rv.no_grad()(lambda x: model(x))), x)


def assert_current(predict, model, x):
    for _ in range(2):
        np.testing.assert_allclose(predict(x).numpy(), model(x).detach().numpy(), atol=1e-4)


def test_a_repeated_prediction_does_not_work_out_batch_norms_factors_again():
    model, x = network(), rv.randn(2, 16, 16, 16)
    predict = predictor(model, x)
    program = predict._last[0].program
    assert program.prepared and "sqrt" not in repr(predict.explain())
    assert_current(predict, model, x)
    program.arena[:] = 0  # Only a call that skips the preparation can notice.
    assert not predict(x).any()


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model[1].running_var.mul_(3),
        lambda model: model[1].running_mean.__setitem__(2, 5.0),
        lambda model: model[0].weight.data[0].zero_(),
        lambda model: model.load_state_dict(network().state_dict()),
    ],
)
def test_a_change_to_a_weight_takes_effect(change):
    model, x = network(), rv.randn(2, 16, 16, 16)
    predict = predictor(model, x)
    change(model)
    assert_current(predict, model, x)


def test_a_compiled_training_step_between_predictions_takes_effect():
    model, x = network(), rv.randn(2, 16, 16, 16)
    optimizer = optim.SGD(model.parameters(), lr=0.1)

    @rv.compile
    def step(x):
        optimizer.zero_grad()
        (model(x) - 3).square().mean().backward()
        optimizer.step()

    predict = predictor(model, x)
    for _ in range(2):
        settled(step, x), settled(predict, x)
    step(x)
    np.testing.assert_allclose(predict(x).numpy(), copy.deepcopy(model)(x).detach().numpy(), atol=1e-4)


def test_two_models_that_share_a_program_keep_their_own_answers():
    models, x = [network(), network()], rv.randn(2, 16, 16, 16)
    predictors = [predictor(model, x) for model in models]
    assert predictors[0]._last[0].program is predictors[1]._last[0].program
    for predict, model in zip(predictors * 2, models * 2):
        assert_current(predict, model, x)
