"""Eager code runs its heavy operations natively, and must mean what it does on NumPy alone."""

import copy
import gc
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import nn, optim
from ranvier.backends.cpu.program import Program
from ranvier.core import executor
from ranvier.core.errors import ShapeError
from ranvier.optim import native
from ranvier.runtime import eager, recycling
from tests.nn.oracle import arrays, assert_close

ROWS, IMAGES, STEPS = (96, 48), (6, 4, 14, 14), (12, 10, 40)
LABELS = np.arange(96) % 48


@pytest.fixture(autouse=True)
def _nothing_compiled_yet():
    eager.operations_of.cache_clear()


@pytest.fixture
def native_calls(monkeypatch):
    """A list that grows by one with each call into native code."""
    calls, run = [], Program.run
    monkeypatch.setattr(Program, "run", lambda *args: calls.append(None) or run(*args))
    return calls


class Applying(nn.Module):
    def __init__(self, function, layer=None):
        super().__init__()
        self.function, self.layer = function, layer

    def forward(self, x):
        return self.function(x) if self.layer is None else self.function(self.layer, x)


CASES = {
    "linear": (lambda: nn.Linear(48, 20), ROWS),
    "linear, no bias": (lambda: nn.Linear(40, 7, bias=False), STEPS),
    "x @ x.T": (lambda: Applying(lambda x: x @ x.T), ROWS),
    "one tensor twice": (lambda: Applying(lambda x: x @ x), (2, 50, 50)),
    "reversed rows": (lambda: Applying(lambda layer, x: layer(x.flip(0)), nn.Linear(48, 20)), ROWS),
    "shortcut": (lambda: Applying(lambda x: x.tanh() + x), (512, 256)),
    "conv2d": (lambda: nn.Conv2d(4, 8, 3, stride=2, padding=1), IMAGES),
    "conv1d": (lambda: nn.Conv1d(10, 6, 3, groups=2), STEPS),
    "transposed": (lambda: nn.ConvTranspose2d(4, 3, 3, stride=2), IMAGES),
    "max pool": (lambda: nn.MaxPool2d(3, 2, 1), IMAGES),
    "average pool": (lambda: nn.AvgPool2d(3, 2, ceil_mode=True), IMAGES),
    "adaptive pool": (lambda: nn.AdaptiveAvgPool2d(1), IMAGES),
    "batch norm": (lambda: nn.BatchNorm2d(4), IMAGES),
    "batch norm, eval": (lambda: nn.BatchNorm2d(4).eval(), IMAGES),
    "layer norm": (lambda: nn.LayerNorm(40), STEPS),
    **{name: (getattr(nn, name), ROWS) for name in "ReLU ReLU6 LeakyReLU Tanh Sigmoid ELU GELU SiLU Softplus".split()},  # noqa: SIM905
    "softmax": (lambda: nn.Softmax(1), ROWS),
    "nll": (lambda: Applying(lambda x: F.nll_loss(x.log_softmax(1), LABELS, ignore_index=3)), ROWS),
    "cross-entropy": (lambda: Applying(lambda x: F.cross_entropy(x, LABELS, rv.rand(48), label_smoothing=0.1)), ROWS),
    "embedding": (lambda: Applying(lambda x: F.embedding(LABELS, x, padding_idx=2)), ROWS),
    "dropout": (lambda: nn.Dropout(0.3), ROWS),
    "lstm": (lambda: Applying(lambda layer, x: layer(x)[0], nn.LSTM(40, 8)), STEPS),
    "lstm cell": (lambda: Applying(lambda cell, x: cell(x, cell(x))[0], nn.LSTMCell(48, 8)), ROWS),
    "gru cell": (lambda: Applying(lambda cell, x: cell(x, cell(x)), nn.GRUCell(48, 8, bias=False)), (48,)),
    "distances": (lambda: Applying(lambda x: rv.cdist(x, x[:9] + 1)), ROWS),
    "gru": (
        lambda: Applying(lambda layer, x: layer(x, lengths=[*range(2, 12)])[1], nn.GRU(40, 8, bidirectional=True)),
        STEPS,
    ),
}


def derivatives(build, shape, twice=False):
    rv.manual_seed(0)
    model, x = build(), rv.randn(shape).requires_grad_()
    y, leaves = model(x), [x, *model.parameters()]
    found = rv.autograd.grad((y * y * rv.rand(y.shape)).sum(), leaves, create_graph=twice)
    if twice:
        found = rv.autograd.grad(sum((g * g).sum() for g in found), leaves)
    return arrays([y, found, list(model.buffers())])


@pytest.mark.parametrize("twice", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_those_of_the_reference(name, twice, native_calls):
    with executor.reference():
        expected = derivatives(*CASES[name], twice)
    assert not native_calls
    assert_close(derivatives(*CASES[name], twice), expected, 2e-5)
    assert native_calls


def network():
    features = nn.Conv2d(4, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*features, nn.Flatten(), nn.Dropout(0.2), nn.Linear(288, 20))


def train(model, optimizer, steps=3):
    for _ in range(steps):
        optimizer.zero_grad()
        F.cross_entropy(model(rv.randn(IMAGES)), LABELS[:6]).backward()
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.5


def trained(kind=optim.Adam, wrap=lambda model: model):
    rv.manual_seed(0)
    model = network()
    train(wrap(model), kind(model.parameters(), lr=0.01))
    return arrays(model.state_dict())


@pytest.mark.parametrize("kind", [optim.SGD, optim.AdamW, optim.Adadelta])
def test_training_follows_the_reference(kind):
    with executor.reference():
        expected = trained(kind)
    assert_close(trained(kind), expected, 2e-5)
    assert_close(trained(kind, rv.compile), expected, 2e-5)


def test_the_first_run_and_the_second_give_the_same_bits():
    assert_close(trained(), trained(), 0)


@pytest.mark.parametrize("wrap", [lambda model: model, rv.compile], ids=["eager", "compiled"])
def test_a_step_neither_copies_nor_rearranges_a_weight_or_its_gradient(wrap):
    model = network()
    weight, forward, optimizer = model[-1].weight, wrap(model), optim.Adam(model.parameters())
    train(forward, optimizer, 2)
    memory = weight._value
    train(forward, optimizer, 1)
    assert weight._value is memory
    optimizer.zero_grad()
    forward(rv.randn(IMAGES)).sum().backward()
    assert weight.grad._value.strides == memory.strides


@pytest.mark.parametrize("wrap", [lambda model: model, rv.compile], ids=["eager", "compiled"])
def test_a_gradient_is_taken_at_the_values_that_the_forward_pass_saw(wrap):
    layer, data = nn.Linear(48, 100), np.ones(ROWS, np.float32)
    forward, optimizer = wrap(layer), optim.SGD(layer.parameters(), lr=1)
    forward(data).sum().backward()
    optimizer.step()
    x, before = rv.from_numpy(data).requires_grad_(), layer.weight.detach().clone()
    y = forward(x).relu()
    passes = (y > 0).float()
    total = y.sum()
    optimizer.step()
    with rv.no_grad():
        x[0] = 5
        y[1] = 7
    optimizer.zero_grad()
    total.backward()
    assert_close([x.grad, layer.weight.grad], [passes @ before, passes.T @ rv.ones(ROWS)], 1e-5)


def test_an_update_leaves_values_that_were_handed_out_alone():
    model = network()
    optimizer = optim.Adam(model.parameters())
    train(model, optimizer)
    seen = model[-1].weight.detach().numpy()
    expected = seen.copy()
    train(model, optimizer)
    assert np.array_equal(seen, expected)
    assert not np.array_equal(model[-1].weight.detach().numpy(), expected)


@pytest.mark.parametrize("create_graph", [False, True])
def test_hooks_run_once_and_can_replace_a_gradient(create_graph):
    layer, seen = nn.Linear(48, 100), []
    layer.bias.register_hook(seen.append)
    hidden = layer(rv.randn(ROWS))
    hidden.register_hook(lambda g: 2 * g)
    hidden.relu().sum().backward(create_graph=create_graph)
    assert_close(seen, [2 * (hidden > 0).float().sum(0)], 0)


def test_an_output_that_the_loss_does_not_use_sends_back_nothing():
    trunk, head, x = nn.Linear(4, 2), nn.Linear(2, 2), rv.ones(3, 4)

    def forward(x):
        y = trunk(x)
        return y, head(y), (y - y).square().sum().sqrt()

    rv.compile(forward)(x)[0].sum().backward()
    assert head.weight.grad is None
    assert_close(trunk.weight.grad, rv.full((2, 4), 3.0), 0)


def test_errors_are_the_usual_ones():
    x = rv.randn(ROWS).requires_grad_()
    with pytest.raises(IndexError, match="Label 48 is out of range"):
        F.cross_entropy(x, LABELS + 1)
    with pytest.raises(IndexError, match="Embedding index -1 is out of range"):
        F.embedding(LABELS - 1, x)
    with pytest.raises(ShapeError, match="expects 40 inputs"):
        nn.Linear(40, 3)(x)
    with pytest.raises(ValueError, match="output of softmax"):
        F.cross_entropy(x.softmax(1), LABELS)
    with pytest.raises(ValueError, match="output of sigmoid"):
        F.binary_cross_entropy_with_logits(x.sigmoid(), rv.rand(ROWS))
    assert F.cross_entropy(x, LABELS).isfinite()


def test_many_shapes_stay_on_numpy_until_they_repeat_and_few_are_kept(monkeypatch, native_calls):
    monkeypatch.setattr(eager, "COMPILED_AT_ONCE", 2)
    monkeypatch.setattr(eager, "MOST_KEPT", 4)

    @executor.heavy(1)
    def inner(x):
        return x + x

    def double(x):
        return inner(x)

    doubled = executor.heavy(1)(double)
    for size in range(1, 300):
        assert doubled(rv.ones(size)).sum() == 2 * size
    assert len(native_calls) == 2
    for size in range(300, 306):
        for _ in range(eager.SIGHTINGS):
            doubled(rv.ones(size))
    assert len(native_calls) == 2 + 6
    assert [parts[0][0] for parts in eager.operations_of(double).compiled] == [(1,), (2,), (304,), (305,)]


def test_memory_is_reused_only_once_every_view_of_a_result_is_gone():
    x = rv.ones(300, 300)
    row = x.relu().numpy()[1]
    address = row.ctypes.data
    assert (x * 2).relu().numpy()[1].ctypes.data != address
    assert (row == 1).all()
    del row
    assert x.relu().numpy()[1].ctypes.data == address


def test_idle_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(recycling, "MOST_IDLE", 2**21)
    results = [rv.ones(300, 300).relu() for _ in range(20)]
    del results
    assert 0 < recycling.idle_bytes() <= 2**21


def test_float64_stays_on_numpy(native_calls):
    model = network().double()
    train(model, optim.Adam(model.parameters()))
    assert not native_calls


def test_small_work_does_not_load_the_compiler():
    script = """
import sys, ranvier as rv
model = rv.nn.Sequential(rv.nn.Linear(2, 8), rv.nn.Tanh(), rv.nn.Linear(8, 2))
rv.nn.functional.cross_entropy(model(rv.randn(4, 2)), rv.tensor([0, 1, 1, 0])).backward()
rv.optim.Adam(model.parameters()).step()
rv.nn.Linear(500, 500)
assert "llvmlite" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_users_update_rule_runs_in_python_at_every_step():
    class Counting(optim.SGD):
        updates = 0

        def update(self, p, g, state, group):
            self.updates += bool(g.abs().sum().item())
            super().update(p, g, state, group)

    model = network()
    optimizer = Counting(model.parameters())
    train(model, optimizer)
    assert optimizer.updates == 3 * len(list(model.parameters()))


def test_an_update_that_cannot_be_compiled_or_keeps_changing_runs_plainly(monkeypatch):
    monkeypatch.setattr(native, "MOST_RECORDINGS", 2)
    for extra in ({"schedule": iter([])}, {}):
        weights = [rv.zeros(2000, requires_grad=True) for _ in range(4)]
        optimizer = optim.SGD([{"params": weights, **extra}], lr=1)
        for weight in weights:
            optimizer.zero_grad()
            weight.sum().backward()
            optimizer.step()
        assert (rv.stack(weights) == -1).all()
        assert native._updates[optimizer].compiled.recordings <= 2


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda pair: pickle.loads(pickle.dumps(pair))])
def test_a_copy_trains_on_by_itself_with_the_same_bits(duplicate):
    model = network()
    original = model, optim.Adam(model.parameters())
    train(*original)
    pairs = original, duplicate(original)
    for pair in pairs:
        rv.manual_seed(1)
        train(*pair)
    assert_close(*(model.state_dict() for model, _ in pairs), 0)


def test_compiled_code_keeps_no_model_alive():
    model = network()
    optimizer = optim.Adam(model.parameters())
    train(model, optimizer)
    watched = [weakref.ref(x) for x in (optimizer, *model.parameters())]
    del model, optimizer
    gc.collect()
    assert not any(reference() is not None for reference in watched)
