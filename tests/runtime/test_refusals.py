"""What a replay could not repeat is refused, on the line that does it, and with nothing changed."""

import random
import time
import types

import numpy as np
import pytest

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import nn, optim
from ranvier.runtime import compiled


def draws_in_python(x, state):
    return x * random.random()


def draws_in_numpy(x, state):
    return x * np.random.rand()


def draws_from_a_generator(x, state):
    return x * state.rng.normal()


def reads_a_value(x, state):
    return x / x.sum().item()


def branches(x, state):
    return x if x.sum() > 0 else -x


def selects_by_mask(x, state):
    return x[x > 0]


def counts(x, state):
    state.calls += 1


def appends(x, state):
    state.losses.append(x.sum())


def carries(x, state):
    state.hidden = x * 2


def fills_an_array(x, state):
    state.array[0] += 1


@pytest.mark.parametrize(
    ("offender", "line", "repair"),
    [
        (draws_in_python, "random.random()", "rv.rand"),
        (draws_in_numpy, "np.random.rand()", "rv.rand"),
        (draws_from_a_generator, "state.rng.normal()", "rv.rand"),
        (reads_a_value, "x.sum().item()", "Return the tensor"),
        (branches, "if x.sum() > 0", "rv.where"),
        (selects_by_mask, "x[x > 0]", "rv.where"),
        (counts, "state.calls += 1", "keep the state in a tensor"),
        (appends, "state.losses.append", "outside the function"),
        (carries, "state.hidden = x * 2", "copy_"),
        (fills_an_array, "state.array[0] += 1", "outside the function"),
    ],
)
def test_the_line_and_the_repair_are_named_and_nothing_changes(offender, line, repair):
    weight = rv.ones(3)
    state = types.SimpleNamespace(calls=0, losses=[], hidden=None, rng=np.random.default_rng(0), array=np.zeros(1))

    @rv.compile
    def step(x):
        weight.mul_(2)
        result = offender(x, state)
        weight.add_(1)
        return result

    with pytest.raises(rv.TraceError) as error:
        step(rv.ones(3))
    assert line in str(error.value)
    assert repair in str(error.value)
    assert (weight.tolist(), state.calls, state.losses, state.hidden) == ([1, 1, 1], 0, [], None)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * time.time(),
        lambda x: x * time.process_time(),
        lambda x: x * np.random.default_rng().normal(),
        lambda x: x * np.random.RandomState().rand(),
        lambda x: x * random.Random().random(),
        lambda x: x * rv.rand(2, generator=rv.Generator()),
        lambda x, n=iter([1, 2]): x * next(n),  # noqa: B008
    ],
)
def test_what_cannot_be_watched_is_refused(function):
    with pytest.raises(rv.TraceError, match="compiled function uses"):
        rv.compile(function)(rv.ones(2))


def test_backward_into_an_outer_computation_is_refused():
    outer = rv.ones(2, requires_grad=True) * 2
    with pytest.raises(rv.TraceError, match="computed outside"):
        rv.compile(lambda x: x.sum().backward())(outer)


def test_a_hook_with_effects_is_refused_when_backward_is_outside():
    p, total = rv.ones(2, requires_grad=True), rv.zeros(2)

    def forward():
        y = p * 2
        y.register_hook(total.add_)
        return y + 1

    with pytest.raises(rv.TraceError, match="hook"):
        rv.compile(forward)()


def test_a_gradient_with_two_names_is_refused():
    p, buffer = rv.ones(2, requires_grad=True), rv.zeros(2)
    p.grad = buffer
    with pytest.raises(rv.TraceError, match="another name"):
        rv.compile(lambda: (p.sum().backward(), buffer.sum()))()


def test_new_shapes_that_alternate_settle_when_the_table_is_full():
    function = rv.compile(lambda x: x + 1)
    for size in [*range(1, compiled.MOST_SIGNATURES + 1)] * compiled.INTERPRETED_CALLS + [64, 65] * 20:
        function(rv.ones(size))
    assert function.recordings == compiled.MOST_SIGNATURES + 2


@pytest.mark.parametrize("label", [3, -1, 2**40])
def test_a_label_out_of_range_changes_no_state(label):
    model = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Dropout(0.1))
    optimizer = optim.Adam(model.parameters())

    @rv.compile
    def step(x, y):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()

    def everything():
        moments = [value for state in optimizer.state.values() for value in state.values()]
        return [t.clone() for t in (*model.state_dict().values(), *moments, model[0].weight.grad, rv.get_rng_state())]

    x = rv.randn(3, 4)
    step(x, np.array([0, 1, -100]))
    before = everything()
    with pytest.raises(IndexError, match=str(label)):
        step(x, np.array([0, label, 2]))
    assert all(map(rv.equal, before, everything()))


def test_an_index_out_of_range_is_an_error_for_reads_and_writes():
    table = rv.zeros(5, 3)
    for function in (lambda rows: table[rows], lambda rows: table.__setitem__(rows, 1.0)):
        with pytest.raises(IndexError, match="1000000000000"):
            rv.compile(function)(np.array([1, 10**12]))
    assert not table.any()


def test_many_shapes_keep_few_recordings_and_compile_few():
    weight = rv.randn(4, 4)
    function = rv.compile(lambda x: (x @ weight).relu().sum(0))
    for size in range(1, 150):
        x = rv.randn(size, 4)
        np.testing.assert_allclose(function(x), (x @ weight).relu().sum(0), rtol=1e-4, atol=1e-5)
    replays = [replay for some in function._replays.values() for replay in some]
    assert len(replays) <= compiled.MOST_SIGNATURES
    assert sum(not replay.interpreted_calls for replay in replays) == compiled.EAGERLY_COMPILED
    for _ in range(compiled.INTERPRETED_CALLS):
        function(x)
    assert function.explain().kernels
