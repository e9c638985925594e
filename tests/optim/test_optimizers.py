import copy

import numpy as np
import pytest
import torch

import ranvier as rv
from ranvier import nn, optim
from tests.nn.models import assert_float32_training_matches, assert_float64_training_matches, classifier_step, mlp
from tests.nn.oracle import arrays, assert_close, twins, unchanged

OPTIMIZERS = [
    "SGD(p, 0.1)",
    "SGD(p, 0.05, momentum=0.9, dampening=0.3, weight_decay=0.01)",
    "SGD(p, 0.05, momentum=0.9, nesterov=True)",
    "SGD(p, 0.01, maximize=True)",
    "Adagrad(p, 0.05, lr_decay=0.1, weight_decay=0.01, initial_accumulator_value=0.1)",
    "RMSprop(p)",
    "RMSprop(p, 0.003, alpha=0.9, weight_decay=0.01, momentum=0.5, centered=True)",
    "Adadelta(p, weight_decay=0.01)",
    "Adam(p, 0.01)",
    "Adam(p, 0.01, (0.5, 0.9), weight_decay=0.1, amsgrad=True)",
    "Adamax(p, 0.01, weight_decay=0.1)",
    "AdamW(p, 0.01, weight_decay=0.1)",
    "Adam([{'params': next(p), 'lr': 0.1, 'weight_decay': 0.1}, {'params': p}])",
]
every_optimizer = pytest.mark.parametrize("source", OPTIMIZERS)
X, LABELS = np.random.default_rng(0).normal(size=(10, 6)), np.arange(10) % 3


def maker(source):
    return lambda package, params: eval(source, {**vars(package), "p": params})


def training(lib, model, source, run=unchanged):
    """An optimizer, and a function that takes some steps with it."""
    optimizer = maker(source)(lib.optim, model.parameters())
    step = run(classifier_step(lib, model, lambda *_: optimizer))
    return optimizer, lambda steps: [step(lib.tensor(X), lib.tensor(LABELS)) for _ in range(steps)]


@every_optimizer
def test_twenty_steps_in_float64_match_pytorch(source, run):
    assert_float64_training_matches(mlp, maker(source), run)


@every_optimizer
def test_twenty_steps_in_float32_match_pytorch(source, run):
    assert_float32_training_matches(mlp, maker(source), run)


@every_optimizer
def test_a_run_resumed_from_a_file_gives_the_same_bits(source, tmp_path):
    model, resumed = mlp(rv), mlp(rv)
    optimizer, train = training(rv, model, source)
    train(3)
    rv.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, tmp_path / "checkpoint")
    train(3)
    saved, (optimizer, train) = rv.load(tmp_path / "checkpoint"), training(rv, resumed, source)
    resumed.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    train(3)
    assert_close(resumed.state_dict(), model.state_dict(), 0)


@every_optimizer
def test_a_run_begun_in_pytorch_continues_here(source):
    ours, theirs = twins(mlp)
    (optimizer, train), (their_optimizer, their_train) = training(rv, ours, source), training(torch, theirs, source)
    their_train(3)
    ours.load_state_dict(theirs.state_dict())
    optimizer.load_state_dict(their_optimizer.state_dict())
    assert_close(train(3), their_train(3), 1e-10)


@pytest.mark.parametrize("source", ["SGD(p, 0.1, momentum=0.9)", "Adam(p)", "AdamW(p, weight_decay=0)"])
def test_changed_settings_take_effect_without_tracing_again(source):
    def trained(lib, model, run):
        optimizer = maker(source)(lib.optim, model.parameters())
        step = run(classifier_step(lib, model, lambda *_: optimizer))
        step(lib.tensor(X), lib.tensor(LABELS))
        for lr, momentum, decay in (0.03, 0.8, 0.1), (0.02, 0.5, 0.0), (0.01, 0.7, 0.2):
            changes = {"momentum": momentum} if "SGD" in source else {"betas": (momentum, 0.99)}
            optimizer.param_groups[0].update(changes, lr=lr, weight_decay=decay)
            step(lib.tensor(X), lib.tensor(LABELS))
        return step

    ours, theirs = twins(mlp)
    assert trained(rv, ours, rv.compile).recordings == 1
    trained(torch, theirs, unchanged)
    assert_close(ours.state_dict(), theirs.state_dict(), 1e-10)


def test_state_loaded_after_the_first_compiled_call_takes_effect():
    model = mlp(rv)
    optimizer, train = training(rv, model, "Adam(p, 0.01)", rv.compile)
    train(2)
    weights, state = copy.deepcopy((model.state_dict(), optimizer.state_dict()))
    expected = train(3)
    model.load_state_dict(weights)
    optimizer.load_state_dict(state)
    assert_close(train(3), expected, 0)


def test_a_frozen_parameter_is_left_alone_even_by_weight_decay(run):
    model = mlp(rv)
    _, train = training(rv, model, "AdamW(p, 0.1, weight_decay=0.5)", run)
    train(2)
    model[0].requires_grad_(False)
    frozen, free = arrays([model[0].weight, model[2].weight])
    train(2)
    assert np.array_equal(model[0].weight.detach(), frozen)
    assert not np.array_equal(model[2].weight.detach(), free)


def test_state_that_does_not_fit_is_refused_and_changes_nothing():
    optimizer, train = training(rv, mlp(rv), "Adam(p, 0.01)")
    train(1)
    before = copy.deepcopy(optimizer.state_dict())
    wrong_shape = copy.deepcopy(before)
    wrong_shape["state"][5]["exp_avg"], wrong_shape["param_groups"][0]["lr"] = rv.zeros(99), 5
    for state, message in [
        (wrong_shape, r"exp_avg has shape \(99,\)"),
        (optim.SGD(mlp(rv).parameters()).state_dict(), "no betas"),
        (optim.Adam(nn.Linear(2, 2).parameters()).state_dict(), r"groups of \[6\] parameters"),
    ]:
        with pytest.raises(ValueError, match=message):
            optimizer.load_state_dict(state)
    assert optimizer.state_dict()["param_groups"] == before["param_groups"]
    assert_close(optimizer.state_dict()["state"], before["state"], 0)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("SGD([])", "no parameters"),
        ("SGD(p[0])", "Expected model.parameters"),
        ("SGD([p[0] * 2])", "computed tensor"),
        ("SGD([1.0])", "Only tensors"),
        ("SGD(set(p))", "fixed order"),
        ("SGD([{'params': p}, {'params': p[0]}])", "two groups"),
        ("SGD(p, -0.1)", "lr must be 0 or more"),
        ("SGD(p, nesterov=True)", "nesterov needs momentum"),
        ("Adam(p, betas=(0.9, 1))", "betas must be"),
        ("Adam(p, capturable=True)", "capturable"),
        ("LBFGS(p).step()", "pass a function"),
    ],
)
def test_bad_arguments_are_refused(source, message):
    with pytest.raises((TypeError, ValueError), match=message):
        maker(source)(optim, list(nn.Linear(2, 2).parameters()))


def test_zero_grad_forgets_or_zeroes_and_step_returns_the_closures_loss():
    weight = nn.Parameter(rv.tensor([3.0]))
    optimizer = optim.SGD([weight], lr=0.25)

    def closure():
        (loss := (weight**2).sum()).backward()
        return loss

    with rv.no_grad():
        assert optimizer.step(closure).item() == 9
    assert weight.item() == 1.5
    gradient = weight.grad
    optimizer.zero_grad(set_to_none=False)
    assert weight.grad is gradient and gradient.item() == 0
    optimizer.zero_grad()
    assert weight.grad is None


def lbfgs(lib, model, settings):
    optimizer = lib.optim.LBFGS(model.parameters(), **settings)

    def closure():
        optimizer.zero_grad()
        loss = lib.nn.functional.cross_entropy(model(lib.tensor(X)), lib.tensor(LABELS))
        loss = loss + 0.02 * sum((p**2).sum() for p in model.parameters())
        loss.backward()
        return loss

    return optimizer, lambda steps: [optimizer.step(closure) for _ in range(steps)]


@pytest.mark.parametrize(
    "settings",
    [
        {"lr": 0.3, "max_iter": 1},
        {"lr": 0.5, "max_iter": 3, "history_size": 4},
        {"max_iter": 2, "max_eval": 25, "line_search_fn": "strong_wolfe"},
        {"lr": 30, "max_iter": 2, "max_eval": 6, "line_search_fn": "strong_wolfe"},
        {"lr": 0.001, "max_iter": 2, "max_eval": 4, "line_search_fn": "strong_wolfe"},
    ],
    ids=str,
)
def test_twenty_lbfgs_steps_match_pytorch(settings):
    ours, theirs = twins(mlp)
    assert_close(lbfgs(rv, ours, settings)[1](20), lbfgs(torch, theirs, settings)[1](20), 1e-8)
    assert_close(ours.state_dict(), theirs.state_dict(), 1e-8)


def test_lbfgs_resumes_from_a_file(tmp_path):
    model, settings = mlp(rv), {"lr": 0.5, "max_iter": 2}
    optimizer, train = lbfgs(rv, model, settings)
    train(2)
    rv.save(optimizer.state_dict(), tmp_path / "state")
    optimizer, resumed = lbfgs(rv, copy.deepcopy(model), settings)
    optimizer.load_state_dict(rv.load(tmp_path / "state"))
    assert_close(resumed(3), train(3), 0)


def test_lbfgs_finds_the_bottom_of_rosenbrocks_valley():
    point = nn.Parameter(rv.tensor([-1.2, 1.0], dtype=rv.float64))
    optimizer = optim.LBFGS([point], max_iter=100, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        (loss := (1 - point[0]) ** 2 + 100 * (point[1] - point[0] ** 2) ** 2).backward()
        return loss

    optimizer.step(closure)
    assert point.tolist() == pytest.approx([1, 1], abs=1e-4)
    with pytest.raises(rv.TraceError, match="Compile its closure"):
        rv.compile(lambda: optimizer.step(closure))()
