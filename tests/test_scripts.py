"""Idioms of course scripts that no table covers. Each runs with `T` as Ranvier and as PyTorch."""

import os

import numpy as np
import pytest
import torch

import ranvier as rv

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def a_variable_starts_a_new_history(T):
    w = T.tensor([1.0, 2.0], requires_grad=True)
    wrapped = T.autograd.Variable(w * 3)
    (wrapped * w).sum().backward()
    return w.grad, wrapped.requires_grad, isinstance(w, T.autograd.Variable)


def backward_fills_only_the_inputs_given(T):
    a, b = (T.tensor([1.0, 2.0], requires_grad=True) for _ in range(2))
    for _ in range(2):
        (a * b).sum().backward(inputs=[a])
    return a.grad, b.grad is None


def jacobians_and_hessians(T):
    x, y, D = T.tensor([[1.0, 2.0]]), T.tensor(3.0), T.autograd.functional
    first, second = D.jacobian(lambda x, y: (x * x * y, y + 1), (x, y))
    return *first, *second, D.hessian(lambda x: (x**3).sum() * x[0, 0], x), D.hessian(lambda x: x.sum(), x)


def backward_hooks_see_and_replace_gradients(T):
    model, seen = T.nn.Sequential(T.nn.Linear(2, 2), T.nn.Tanh(), T.nn.Linear(2, 1)), []
    for parameter in model.parameters():
        T.nn.init.constant(parameter, 0.5)
    model[0].register_full_backward_hook(lambda _, into, out: seen.extend([into == (None,), *out]))
    model[2].register_full_backward_hook(lambda _, into, out: seen.extend([*into, *out]))
    with model[1].register_full_backward_hook(lambda _, into, out: (into[0] * 10,)):
        model(T.ones(3, 2)).sum().backward()
    model(T.ones(3, 2)).sum().backward()
    return *seen, model[0].weight.grad


def an_encoder_takes_the_flag_that_silences_pytorchs_warning(T):
    layer = T.nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0)
    for parameter in layer.parameters():
        T.nn.init.constant(parameter, 0.5)
    return [T.nn.TransformerEncoder(layer, 1, enable_nested_tensor=False)(T.eye(4))]


@pytest.mark.parametrize(
    "script",
    [
        a_variable_starts_a_new_history,
        backward_fills_only_the_inputs_given,
        jacobians_and_hessians,
        an_encoder_takes_the_flag_that_silences_pytorchs_warning,
        backward_hooks_see_and_replace_gradients,
    ],
)
def test_the_results_are_pytorchs(script):
    for ours, theirs in zip(script(rv), script(torch), strict=True):
        expected = np.asarray(theirs.detach() if torch.is_tensor(theirs) else theirs)
        np.testing.assert_allclose(np.asarray(ours), expected, rtol=1e-5, strict=True)


def test_a_compiled_model_with_activations_in_place_has_the_same_gradients():
    model = rv.nn.Sequential(rv.nn.Conv2d(1, 2, 3), rv.nn.ReLU(True), rv.nn.Flatten(), rv.nn.LeakyReLU(inplace=True))
    x = rv.randn(2, 1, 4, 4)
    eager, compiled = (rv.autograd.grad(m(x).sum(), model[0].weight)[0] for m in (model, rv.compile(model)))
    np.testing.assert_allclose(compiled, eager, atol=1e-5)


def test_settings_are_accepted_only_if_they_hold(monkeypatch):
    monkeypatch.setenv("RANVIER_THREADS", str(rv.get_num_threads()))
    rv.set_num_threads(3)
    assert os.environ["RANVIER_THREADS"] == "3"
    rv.set_default_tensor_type(rv.FloatTensor)
    rv.set_default_device("cpu")
    rv.set_float32_matmul_precision("high")
    assert rv.seed() == rv.random.initial_seed() != rv.seed()
    for setting, value in [
        (rv.set_default_dtype, rv.float64),
        (rv.set_num_threads, 0),
        (rv.set_default_device, "cuda"),
    ]:
        with pytest.raises((ValueError, RuntimeError)):
            setting(value)
    with pytest.warns(UserWarning, match="anomalies"):
        rv.autograd.set_detect_anomaly(True)
