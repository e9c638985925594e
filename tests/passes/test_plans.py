"""What the passes make of ordinary steps."""

import math

import numpy as np
import pytest

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import nn, optim
from ranvier.passes.kernels import Sweep
from ranvier.passes.nests import flatten
from ranvier.passes.pipeline import plan


def planned(function, *arguments):
    compiled = rv.compile(function)
    compiled(*arguments)
    return plan(compiled._last[0].graph, lanes=16)


def operations(kernel):
    return {expr.op for expr in kernel.outside}


def test_bias_and_activation_are_the_epilogue_of_a_product():
    layer = nn.Linear(64, 64)
    [kernel] = planned(rv.no_grad()(lambda x: layer(x).relu()), rv.randn(32, 64)).tasks
    assert {"product", "add", "relu"} <= operations(kernel)


def test_the_update_is_the_epilogue_of_the_weight_gradient():
    layer = nn.Linear(64, 64, bias=False)
    optimizer = optim.Adam(layer.parameters())

    def step(x):
        optimizer.zero_grad()
        layer(x).square().sum().backward()
        optimizer.step()

    [kernel] = [task for task in planned(step, rv.randn(32, 64)).tasks if task.shape == (64, 64)]
    assert {"product", "sqrt"} <= operations(kernel)
    assert all(buffer.argument is not None for buffer in kernel.writes)


def test_a_narrow_convolution_puts_the_batch_in_the_lanes_and_a_wide_one_its_channels():
    for channels, lanes_hold in [(6, 64), (32, 32)]:
        layer = nn.Conv2d(3, channels, 5)
        tasks = planned(rv.no_grad()(lambda x, layer=layer: F.max_pool2d(layer(x), 2)), rv.randn(64, 3, 28, 28)).tasks
        [kernel] = [task for task in tasks if task.is_product]
        assert kernel.shape[kernel.lane] == lanes_hold


def test_a_small_table_is_multiplied_before_its_rows_are_looked_up():
    model = nn.Sequential(nn.Embedding(10, 32), nn.Linear(32, 48))

    def step(tokens):
        model.zero_grad()
        model(tokens).square().sum().backward()

    products = [task for task in planned(step, rv.randint(10, (20, 30))).tasks if task.is_product]
    assert [sorted(kernel.shape + kernel.depth) for kernel in products] == [[10, 32, 48]] * 3


def test_pooling_keeps_only_its_maxima_for_the_gradient_of_a_relu_and_a_bias():
    bias = rv.zeros(16, 1, 1, requires_grad=True)

    def gradient(x):
        return rv.autograd.grad(F.max_pool2d((x + bias).relu(), 2).square().sum(), bias)

    x = rv.randn(4, 16, 20, 20)
    *_, last = planned(gradient, x).tasks
    assert math.prod(last.shape + last.depth) == x.numel() // 4


@pytest.mark.parametrize("summed", [(0, 2, 3), (2, 3), (1, 2, 3), (0, 3), (2,), (0, 1, 2, 3)])
def test_the_gradient_of_pooling_is_the_same_with_ties_and_nans(summed):
    def gradient(x):
        x = x.clone().requires_grad_()
        [g] = rv.autograd.grad((F.max_pool2d(x.relu(), 2) * rv.arange(3)).sum(), x)
        return g, g.sum(summed)

    x = rv.tensor(np.random.default_rng(0).choice(np.float32([-1, 0, 0, 1, 1, 2, np.nan]), (3, 5, 4, 6)))
    assert all(map(rv.equal, rv.compile(gradient)(x), gradient(x)))


def test_a_recurrence_computes_its_activations_only_on_the_way_forward():
    layer = nn.LSTM(8, 16)

    def step(x):
        layer.zero_grad()
        layer(x)[0].square().sum().backward()

    cells = [task.kernels[-1] for task in planned(step, rv.randn(10, 4, 8)).tasks if isinstance(task, Sweep)]
    assert [operations(cell) & {"sigmoid", "tanh"} for cell in cells] == [{"sigmoid", "tanh"}, set()]


def test_a_deep_chain_reuses_memory_and_kernels():
    weights = [rv.randn(64, 64) / 8 for _ in range(20)]

    def chain(x):
        for weight in weights:
            x = (x @ weight).tanh()
        return x

    result = planned(chain, rv.randn(32, 64))
    assert result.arena.size == 2 * 32 * 64 * 4
    assert len({flatten(task)[0] for task in result.tasks}) == 1


def test_the_plan_for_a_recurrence_does_not_grow_with_its_length():
    layer = nn.LSTM(8, 16)

    def step(x):
        layer.zero_grad()
        layer(x)[0].sum().backward()

    assert len({len(planned(step, rv.randn(steps, 4, 8)).tasks) for steps in (10, 100)}) == 1


def test_a_graph_ten_thousand_deep_compiles():
    def deep(x):
        y = x = x.detach().requires_grad_()
        for _ in range(5000):
            y = y * 0.9999 + x
        return y.detach(), rv.autograd.grad(y.sum(), x)[0]

    x = rv.randn(5)
    for result, expected in zip(rv.compile(deep)(x), deep(x)):
        np.testing.assert_allclose(result, expected, rtol=1e-6)
