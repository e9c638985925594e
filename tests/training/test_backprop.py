import numpy as np
import pytest

from ranvier import nn
from ranvier.training import backprop_step
from tests.training.problems import assert_same_bits, blobs, constant, noisy_mlp, seeded, weights_of


def test_the_step_matches_the_chain_rule_worked_out_by_hand():
    step = backprop_step(nn.Sequential(constant(2), nn.ReLU(), constant(3)), [[1.0]], [[4.0]], lr=0.1)
    assert step.loss == 4
    assert [layer.activation.item() for layer in step.layers] == [2, 2, 6]
    assert [layer.error.item() for layer in step.layers] == [12, 12, 4]
    assert [step[name].gradients["weight"].item() for name in "02"] == [12, 8]
    assert [step[name].updated["weight"].item() for name in "02"] == pytest.approx([0.8, 2.2])
    assert str(step).splitlines()[3].split() == ["0", "(Linear)", "2", "12", "weight", "12", "0.8"]


def test_the_output_error_of_cross_entropy_is_probability_minus_target_and_the_model_is_unchanged():
    model, (x, y) = seeded(noisy_mlp), blobs(6)
    before = weights_of(model)
    last = backprop_step(model, x, y).layers[-1]
    probabilities = np.exp(last.activation) / np.exp(last.activation).sum(1, keepdims=True)
    np.testing.assert_allclose(last.error, (probabilities - np.eye(3)[y]) / 6, atol=1e-7)
    assert_same_bits(before, weights_of(model))
    assert all(parameter.grad is None for parameter in model.parameters())
