"""Each scenario is a small program that runs twice, plain and compiled, and must report the same values."""

import copy
import dataclasses
import math
import pickle
import time
import types

import numpy as np
import pytest

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import nn, optim
from ranvier.runtime.state import CALLS_TO_SETTLE

SCENARIOS = []
scenario = SCENARIOS.append
SCALE = 1.0


def batch(size=8, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal((size, 4), np.float32), rng.integers(0, 3, size)


def network(*middle):
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), *middle, nn.Linear(8, 3))


def trainer(wrap, model, optimizer):
    @wrap
    def step(x, y):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return step


def weights(model):
    return [value.clone() for value in model.state_dict().values()]


@scenario
def optimizer_settings_change(wrap):
    model = network()
    optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    step = trainer(wrap, model, optimizer)
    for name, value in [("lr", 0.1), ("lr", 0.5), ("momentum", 0.2), ("weight_decay", 0.3), ("lr", 0.0), ("lr", 1)]:
        optimizer.param_groups[0][name] = value
        yield step(*batch())
    yield from weights(model)


@scenario
def a_schedule_changes_rate_and_betas(wrap):
    model = network()
    optimizer = optim.Adam(model.parameters())
    schedule, step = optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=9), trainer(wrap, model, optimizer)
    for _ in range(8):
        yield step(*batch())
        schedule.step()


@scenario
def modes_rates_frozen_parameters_and_layers_change(wrap):
    model = network(nn.Dropout(0.5))
    step, saved = trainer(wrap, model, optim.SGD(model.parameters(), lr=0.1)), copy.deepcopy(model.state_dict())
    for change in [
        model.train,
        model.eval,
        model.train,
        lambda: setattr(model[2], "p", 0.1),
        lambda: setattr(model[2], "p", 0.8),
        lambda: model[0].weight.requires_grad_(False),
        lambda: model.__setitem__(1, nn.ReLU()),
        lambda: model.load_state_dict(saved),
        lambda: model[0].weight.requires_grad_(True),
    ]:
        change()
        yield step(*batch())
        yield from weights(model)


@scenario
def values_in_closures_globals_and_attributes_change(wrap):
    global SCALE
    settings, table, array, flag, shift = types.SimpleNamespace(power=2), {"bias": [1.0]}, np.ones(4), True, 0.0
    function = wrap(lambda x: (x * SCALE + shift if flag else -x) ** settings.power + table["bias"][0] + array.sum())
    x = rv.tensor(batch()[0])
    for turn in range(1, 5):
        SCALE = turn / 2
        yield function(x)
        shift, settings.power = turn * 0.1, turn
        yield function(x)
        table["bias"][0] += 1
        array[turn - 1] = 7
        flag = not flag
        yield function(x)


@scenario
def numbers_as_arguments_in_arithmetic_branches_and_sizes(wrap):
    def function(x, rate, count, name="a"):
        scaled = x * (rate / (1 + count)) if rate > 0.25 else x * math.exp(rate)
        return scaled[:count] + len(name), count + 1

    function = wrap(function)
    for count in range(1, 7):
        yield from function(rv.tensor(batch()[0]), count / 10, count, name="b" * count)


@scenario
def random_numbers_are_fresh_and_follow_the_seed(wrap):
    draw = wrap(lambda x: (F.dropout(x, 0.5), rv.rand(3, 5), rv.randn(17)))
    for seed in (1, None, None, 1):
        if seed:
            rv.manual_seed(seed)
        yield from draw(rv.ones(9, 7))
        yield rv.rand(2)


@scenario
def writes_through_data_masks_and_views(wrap):
    p, kept = rv.randn(4, 6), rv.zeros(2, 6)
    row, alias = p[1], p.detach()

    @wrap
    def change(x):
        p.data -= 0.1 * x
        p[p > 1] = 0.5
        p.T[2].mul_(3)
        kept[1] = row + kept[0]
        kept[0].copy_(kept[1].flip(0))

    for _ in range(3):
        before = p.numpy()
        change(rv.randn(6))
        yield from (rv.tensor(before), p.clone(), row.clone(), alias.clone(), kept.clone())


@scenario
def assigning_data_leaves_earlier_views_alone(wrap):
    p = rv.randn(5)

    @wrap
    def change():
        old = p.data
        p.data = p.data * 2
        return old + 0

    for _ in range(2):
        earlier = p.data
        yield from (change(), earlier, p.clone())


@scenario
def state_is_swapped_and_transposed(wrap):
    a, b = rv.randn(20, 20), rv.randn(20, 20)

    @wrap
    def swap():
        old = a.clone()
        a.copy_(b)
        b.copy_(old.T)
        a.copy_(a @ a / 9)

    for _ in range(3):
        swap()
        yield from (a.clone(), b.clone())


@scenario
def a_kept_state_dict_follows_training_and_a_kept_gradient_does_not(wrap):
    model = network()
    step, kept, gradients = trainer(wrap, model, optim.Adam(model.parameters())), model.state_dict(), []
    for seed in range(3):
        step(*batch(seed=seed))
        gradients.append(model[0].weight.grad)
    yield from (*kept.values(), *gradients)


@scenario
def state_is_touched_after_many_quiet_steps(wrap):
    model = network()
    step, weight = trainer(wrap, model, optim.SGD(model.parameters(), lr=0.01)), model[0].weight
    for touch in [
        lambda: weight.grad,
        weight.numpy,
        lambda: weight.detach()[0],
        lambda: weight.data.mul_(0.5),
        lambda: model.zero_grad() or 0,
        lambda: (weight * weight).sum(),
    ]:
        for _ in range(CALLS_TO_SETTLE + 5):
            step(*batch())
        kept = touch()
        yield from (step(*batch()), kept, weight.clone(), weight.grad)


@scenario
def arguments_and_settings_change_after_many_equal_calls(wrap):
    total, settings, x = rv.zeros(4), {"scale": 1.0}, batch()[0][0]
    function = wrap(lambda x: total.add_(x.detach() if rv.is_tensor(x) else x).mul_(0.5) * settings["scale"] + x)
    strided, tracked = batch()[0][:4, 0], rv.ones(4, requires_grad=True)
    for other in [strided, x[:1], x.astype(np.float64), rv.tensor(batch()[0])[2], total, total[:], tracked, 2.0, x]:
        for _ in range(CALLS_TO_SETTLE + 5):
            function(x)
        settings["scale"] += other is x
        result = function(other)
        yield from (result, result.requires_grad)


@scenario
def batch_sizes_change_with_batch_norm(wrap):
    model = network(nn.BatchNorm1d(8))
    step = trainer(wrap, model, optim.SGD(model.parameters(), lr=0.1))
    yield from [step(*batch(size)) for size in (64, 17, 64)]
    model.eval()
    yield step(*batch(1))
    yield from weights(model)


@scenario
def inputs_are_repeated_strided_read_only_or_float64(wrap):
    model = network()
    function = wrap(lambda a, b: model(a) * model(b))
    x = batch(16)[0]
    frozen = x[:8].copy()
    frozen.flags.writeable = False
    pairs = [(x[:8], x[:8]), (x[::2], np.asfortranarray(x[8:])), (frozen, x[::-2]), (x[:8].astype(np.float64), x[8:])]
    yield from [function(a, b) for a, b in pairs]


@scenario
def arguments_are_written_to_or_have_two_names(wrap):
    total = rv.ones(3)

    @wrap
    def function(a, b):
        a += 1
        total.mul_(2)
        return a * b

    x, y = rv.randn(3), rv.randn(3)
    for a, b in [(x, y), (x, x), (x, total), (total, y), (x, x.flip(0)), (y[:], y)]:
        yield from (function(a, b), x.clone(), y.clone(), total.clone())


@scenario
def an_argument_gets_a_gradient(wrap):
    model = network()
    function = wrap(lambda x: model(x).square().sum().backward())
    for seed in range(2):
        x = rv.tensor(batch(seed=seed)[0], requires_grad=True)
        for _ in range(2):
            function(x)
            yield x.grad.clone()


@scenario
def a_leaf_is_a_view_and_has_a_hook(wrap):
    w, factor = rv.ones(2).detach().requires_grad_(), 10.0
    w.register_hook(lambda gradient: gradient * factor)
    inside, outside = wrap(lambda: (w * w).sum().backward()), wrap(lambda: (w * 3).sum())
    for factor in (10.0, 2.0, 3.0):  # noqa: B007
        inside()
        outside().backward()
        yield w.grad.clone()


@scenario
def weights_are_tied_and_gradients_accumulate(wrap):
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
    model[2].weight = model[0].weight
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    accumulate = wrap(lambda x, y: F.cross_entropy(model(x), y).backward())
    update = wrap(lambda: (optimizer.step(), optimizer.zero_grad()))
    for seed in range(7):
        accumulate(*batch(seed=seed))
        if seed % 3 == 2:
            update()
    yield from (*weights(model), model[0].weight.grad)


@scenario
def two_optimizers_and_a_target_network(wrap):
    actor, critic = network(), nn.Linear(3, 1)
    target = copy.deepcopy(actor)
    first, second = optim.Adam(actor.parameters(), 0.01), optim.SGD(critic.parameters(), 0.1)

    @wrap
    def step(x):
        second.zero_grad()
        (critic(actor(x).detach()) - target(x).detach().sum(1, keepdim=True)).square().mean().backward()
        second.step()
        first.zero_grad()
        critic(actor(x)).mean().backward()
        first.step()
        with rv.no_grad():
            for mine, theirs in zip(target.parameters(), actor.parameters()):
                mine.lerp_(theirs, 0.1)

    for seed in range(4):
        step(batch(seed=seed)[0])
        if seed == 1:
            target.load_state_dict(actor.state_dict())
    yield from (*weights(actor), *weights(critic), *weights(target))


@scenario
def the_function_sets_the_mode_itself(wrap):
    model = network(nn.Dropout(0.5))
    function = wrap(lambda x: model.train()(x).detach())
    for _ in range(2):
        model.eval()
        yield from (function(batch()[0]), model.training)


@scenario
def a_compiled_model_is_differentiated_outside(wrap):
    model = wrap(network(nn.BatchNorm1d(8), nn.Dropout(0.2)))
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    for seed in range(3):
        optimizer.zero_grad()
        x = rv.tensor(batch(seed=seed)[0], requires_grad=True)
        loss = F.cross_entropy(model(x * 2), batch()[1]) + model(x).mean()
        loss.backward()
        optimizer.step()
        yield from (loss, x.grad)
    yield from weights(model)


@scenario
def an_array_shared_with_a_tensor_changes(wrap):
    array = np.ones((4, 4), np.float32)
    shared = rv.from_numpy(array)
    function = wrap(lambda x: rv.tensor(x) @ shared.add_(1))
    for turn in range(3):
        array[turn] = 5
        yield from (function(batch()[0]), array.copy())


@scenario
def settings_are_read_in_indirect_ways(wrap):
    settings, p = types.SimpleNamespace(temperature=1.0), nn.Parameter(rv.ones(4))

    class Policy:
        def __init__(self, x):
            self.logits = x / settings.temperature

    class Model(nn.Module):
        def forward(self, x):
            return getattr(self, "act" + "0")(x) * getattr(Model, "scale", 1.0)

    model, p.rate = Model(), 1.0
    model.act0 = rv.tanh
    function = wrap(lambda x: model(Policy(x).logits) * p.rate * len(p))
    for change in [
        lambda: None,
        lambda: setattr(settings, "temperature", 2.0),
        lambda: setattr(p, "rate", 3.0),
        lambda: setattr(p, "data", rv.ones(7)),
        lambda: setattr(model, "act0", rv.sigmoid),
        lambda: setattr(Model, "scale", 5.0),
        lambda: setattr(Model, "forward", lambda self, x: -x),
    ]:
        change()
        yield function(rv.tensor(batch()[0]))


@scenario
def numbers_go_through_long_chains_and_bit_operations(wrap):
    def function(x, t, n):
        for _ in range(2000):
            t = t - 0.001 * t
        return x * t * (1 << n) * (2 if n & 1 else divmod(n, 2)[0])

    function = wrap(function)
    yield from [function(rv.ones(2), 1.0 + n, n) for n in range(5)]


@scenario
def a_gradient_is_a_view_of_a_flat_buffer(wrap):
    p, flat = nn.Parameter(rv.ones(4)), rv.zeros(8)
    p.grad = flat[2:6]
    function = wrap(lambda x: (p * x).sum().backward())
    for _ in range(2):
        function(rv.randn(4))
        yield flat.clone()


@scenario
def a_quotient_of_strided_values_is_summed(wrap):
    yield wrap(lambda a: (a[:, 0] / a[:, 1]).mean())(rv.rand(10, 2) + 1)


@dataclasses.dataclass(slots=True)
class Result:
    value: object
    label: str


@scenario
def results_and_arguments_are_nested(wrap):
    function = wrap(lambda tree: {"sum": tree["a"][0] + tree["b"], "more": [Result(tree["a"][1] * 2, "x"), None]})
    for _ in range(2):
        result = function({"a": (rv.randn(3), rv.randn(2)), "b": 1.5})
        assert result["more"][0].label == "x"
        yield from (result["sum"], result["more"][0].value)


@pytest.mark.parametrize("program", SCENARIOS, ids=lambda program: program.__name__)
def test_compiled_reports_what_eager_does(program, device):
    reports = []
    for wrap in (lambda function: function, rv.compile):
        rv.manual_seed(0)
        reports.append(list(program(wrap)))
    assert reports[0]
    for number, (eager, compiled) in enumerate(zip(*reports, strict=True)):
        np.testing.assert_allclose(compiled, eager, rtol=1e-4, atol=1e-5, err_msg=f"report {number}")


def test_optimizer_settings_need_no_new_recording():
    model = network()
    optimizer = optim.Adam(model.parameters(), weight_decay=0.1)
    step = trainer(rv.compile, model, optimizer)
    for turn in range(1, 6):
        optimizer.param_groups[0].update(lr=0.1 / turn, betas=(0.9 / turn, 0.99), weight_decay=turn / 100)
        step(*batch())
    assert step.recordings == 1


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_a_rate_that_numpy_computed_needs_no_new_recording(kind):
    weight = nn.Parameter(rv.zeros(2))
    optimizer = optim.SGD([weight])
    step, weight.grad = rv.compile(optimizer.step), rv.ones(2)
    for turn in range(1, 6):
        optimizer.param_groups[0]["lr"] = kind(turn)
        step()
    assert (weight.tolist(), step.recordings) == ([-15, -15], 1)


def test_numpys_functions_of_a_changing_number_are_recorded_at_most_twice():
    def annealed(x, turn):
        return x / (1 + np.exp(np.float64(-0.5) * turn)) + rv.tensor(turn) * (2 if np.less(turn, 99) else 3)

    function = rv.compile(annealed)
    for turn in range(8):
        assert function(rv.ones(1), turn).item() == pytest.approx(1 / (1 + math.exp(-turn / 2)) + 2 * turn)
    assert function.recordings == 2
    assert function(rv.ones(1), 100).item() == 301


def test_numbers_that_keep_changing_are_recorded_at_most_twice():
    settings = types.SimpleNamespace(scale=1.5)
    function = rv.compile(lambda x, rate, count: x * rate / count * settings.scale)
    for count in range(1, 30):
        settings.scale += 1
        assert function(rv.ones(2), 0.5 * count, count)[0].item() == pytest.approx(0.5 * settings.scale)
    assert function.recordings == 2


def test_what_the_function_does_not_name_may_change_freely():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.losses = nn.Linear(4, 1), []

        def forward(self, x):
            return self.layer(x)

    model = Model()
    function = rv.compile(lambda x: model(x).detach())
    for _ in range(3):
        model.losses.append(function(batch()[0]).sum().item())
    assert function.recordings == 1


def test_a_trainer_may_keep_time_and_a_history_outside_its_step():
    class Trainer:
        def __init__(self):
            self.model, self.losses, self.batches = nn.Linear(4, 1), [], iter([batch()[0]] * 5)

        @rv.compile
        def step(self, data):
            self.model.train()
            return self.model(data.value).sum().detach() if hasattr(self, "model") else None

        def train(self):
            self.started = time.time()
            while (x := next(self.batches, None)) is not None:
                self.losses.append(self.step(Result(x, "a batch")).item())

    Trainer().train()
    assert Trainer.step.recordings == 1


def test_a_method_can_be_compiled():
    class Counter:
        def __init__(self):
            self.total = rv.zeros(())

        @rv.compile
        def add(self, amount):
            self.total += amount

    first, second = Counter(), Counter()
    for counter in (first, second, first):
        counter.add(2.0)
    assert (first.total.item(), second.total.item()) == (4, 2)


def test_a_compiled_module_copies_and_pickles_as_the_module():
    model = rv.compile(network())
    expected = model(batch()[0])
    assert isinstance(model, nn.Module)
    assert model.eval() is model
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin[0].weight is not model[0].weight
        np.testing.assert_allclose(twin(batch()[0]), expected, rtol=1e-6)


def test_explain_lists_kernels_and_changes_nothing():
    model = network()
    step = trainer(rv.compile, model, optim.SGD(model.parameters(), lr=0.1))
    step(*batch())
    before = weights(model)
    assert "[8x8] over [4] product add tanh" in str(step.explain())
    assert all(map(rv.equal, before, weights(model)))
