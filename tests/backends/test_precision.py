"""The two methods that round differently from a plain float32 sum, measured against float64."""

import numpy as np
import pytest

import ranvier as rv
import ranvier.nn.functional as F
from ranvier.backends.cpu.machine import host
from ranvier.core.ops.recurrence import recur
from ranvier.passes.kernels import Sweep


def differentiated(function):
    def both(*tensors):
        inputs = [tensor.detach().requires_grad_() for tensor in tensors]
        result = function(*inputs)
        return result.detach(), *rv.autograd.grad((result * result.detach().sin()).sum(), inputs)

    return both


def errors(compiled, *tensors):
    expected = compiled.__wrapped__(*(tensor.double() for tensor in tensors))
    return [((a - b).abs().max() / b.abs().max()).item() for a, b in zip(compiled(*tensors), expected)]


@pytest.mark.parametrize(
    ("batch", "channels", "side", "kernel", "stride"),
    [(8, 16, 32, 3, 1), (32, 64, 8, 3, 1), (2, 256, 20, 3, 1), (4, 64, 14, 5, 1), (4, 64, 18, 4, 1), (8, 64, 40, 4, 2)],
)
def test_winograd_is_within_five_millionths_of_the_largest_result(batch, channels, side, kernel, stride):
    compiled = rv.compile(
        differentiated(lambda x, w: F.conv2d(x, w, stride=stride, padding=kernel // 2 * (kernel % 2)))
    )
    images = rv.randn(batch, channels, side, side)
    filters = rv.randn(channels, channels, kernel, kernel) / (kernel * channels**0.5)
    assert max(errors(compiled, images, filters)) < 5e-6
    assert sum(isinstance(task, Sweep) and task.fixed > 0 for task in compiled._last[0].program.tasks) == 3


def _plain(products, inputs, states):
    return [(products[0] + inputs[0]).tanh()]


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x, w: x @ w / 12, [(100, 150), (150, 70)]),
        (lambda x, w: F.conv2d(x, w / 20, stride=2), [(8, 32, 12, 12), (64, 32, 4, 4)]),
        (lambda x, w: recur(_plain, w / 9, [x], [x[0, :, 0]])[0], [(5, 16, 1, 64), (64, 64)]),
    ],
    ids=["dense", "convolution", "recurrence"],
)
def test_bfloat16_rounds_to_about_three_digits_where_the_processor_has_it(function, shapes):
    worst = max(errors(rv.compile(differentiated(function), precision="bfloat16"), *(rv.randn(s) for s in shapes)))
    assert 1e-4 < worst < 2e-2 if host().has_bfloat16 else worst < 1e-5


def test_bfloat16_keeps_nan():
    x = rv.ones(64, 64)
    x[3, 5] = np.nan
    result = rv.compile(lambda x: x @ rv.ones(64, 64), precision="bfloat16")(x)
    assert result.isnan().any(1).nonzero().tolist() == [[3]]
