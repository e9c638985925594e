import math

import numpy as np
import pytest
import torch

import ranvier as rv
from ranvier import nn
from ranvier.nn import utils
from tests.nn.models import mlp
from tests.nn.oracle import assert_close, twins, unchanged


@pytest.mark.parametrize(
    "source",
    [
        "clip_grad_norm_(p, 0.5)",
        "clip_grad_norm_(p, 1000)",
        "clip_grad_norm_(p, 0.5, 1)",
        "clip_grad_norm_(next(p), 0.01, 'inf')",
        "clip_grad_value_(p, 0.1)",
    ],
)
def test_clipping_matches_pytorch(source, run):
    def clipped(lib, model, wrap):
        clip = eval(f"lambda p: {source}", vars(lib.nn.utils).copy())

        @wrap
        def step(x):
            model(x).sum().backward()
            return clip(model.parameters())

        return step(lib.ones(4, 6)), [p.grad for p in model.parameters()]

    assert_close(*map(clipped, (rv, torch), twins(mlp, "float32"), (run, unchanged)), 1e-5)


def test_a_gradient_that_is_not_finite_can_be_an_error():
    x = rv.ones(1, requires_grad=True)
    x.grad = rv.tensor([math.inf])
    with pytest.raises(RuntimeError, match="norm is inf"):
        utils.clip_grad_norm_(x, 1, error_if_nonfinite=True)


def test_penalties_pull_on_a_models_weights_and_not_its_biases(run):
    layer = nn.Linear(3, 2)
    run(lambda: (2 * utils.l1_penalty(layer) + 3 * utils.l2_penalty(layer)).backward())()
    assert_close(layer.weight.grad, 2 * layer.weight.sign() + 3 * layer.weight, 1e-6)
    assert layer.bias.grad is None
    assert utils.l2_penalty([rv.tensor([3.0, 4.0])]).item() == 12.5


def test_parameters_go_to_a_vector_and_back():
    source, target = mlp(rv), mlp(rv)
    utils.vector_to_parameters(utils.parameters_to_vector(source.parameters()), target.parameters())
    assert_close(target.state_dict(), source.state_dict(), 0)
    with pytest.raises(rv.ShapeError, match="hold 231 numbers"):
        utils.vector_to_parameters(rv.tensor(np.zeros(3)), target.parameters())
