import numpy as np
import pytest
import torch

import ranvier as rv
from ranvier.autograd import Function, Variable

both_ways = pytest.mark.parametrize("wrap", [lambda function: function, rv.compile], ids=["eager", "compiled"])


def leaf(*values):
    return rv.tensor(values, requires_grad=True)


def test_gradients_accumulate_until_cleared():
    x = leaf(1.0, 2.0)
    for _ in range(2):
        (x * x).sum().backward()
    assert x.grad.tolist() == [4, 8]


def test_a_second_backward_needs_retain_graph():
    x = leaf(3.0)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(rv.GradientError, match="retain_graph=True"):
        y.backward()
    assert x.grad.item() == 12


def test_operations_that_save_nothing_can_be_gone_through_again():
    x = leaf(1.0, 2.0)
    shared = rv.cat([x, -x[:1]]).view(3, 1) + 1
    for _ in range(2):
        (shared * 3).sum().backward()
    assert x.grad.tolist() == [0, 6]


def test_grad_leaves_dot_grad_alone_and_names_an_unused_input():
    x, unused = leaf(2.0), leaf(1.0)
    hidden = x**2
    assert [g.item() for g in rv.autograd.grad(hidden**2, [x, hidden], retain_graph=True)] == [32, 8]
    assert x.grad is None
    assert rv.autograd.grad(hidden, [x, unused], allow_unused=True, retain_graph=True)[1] is None
    with pytest.raises(rv.GradientError, match="input 1"):
        rv.autograd.grad(hidden, [x, unused])


def test_a_leaf_frozen_after_the_forward_pass_gets_no_gradient():
    x, y = leaf(1.0), leaf(2.0)
    product = x * y
    x.requires_grad = False
    product.backward()
    assert x.grad is None and y.grad == 1


@pytest.mark.parametrize("decorator", [rv.no_grad, rv.no_grad(), rv.inference_mode], ids=["bare", "called", "newer"])
def test_a_decorated_generator_has_the_mode_only_while_it_runs(decorator):
    @decorator
    def sampled():
        reply = yield rv.is_grad_enabled()
        yield reply, rv.is_grad_enabled()

    items = sampled()
    assert next(items) is False and rv.is_grad_enabled()
    assert [items.send("more"), *items] == [("more", False)] and rv.is_grad_enabled()
    assert decorator(rv.is_grad_enabled)() is False


def test_inference_mode_records_nothing():
    x = leaf(1.0)
    with rv.inference_mode():
        assert not (x * 2).requires_grad
    with rv.inference_mode(False):
        assert (x * 2).requires_grad
    assert not rv.inference_mode()(lambda: x * 2)().requires_grad and rv.is_grad_enabled()


def test_variable_makes_a_leaf_on_request():
    x = Variable(rv.ones(2), requires_grad=True)
    (x * Variable(x)).sum().backward()
    assert x.grad.tolist() == [1, 1]


def watched(T):
    x = T.tensor([1.0, 2.0], requires_grad=True)
    hidden = x * x
    hidden.retain_grad()
    hidden.retain_grad()
    hidden.register_hook(lambda g: g * 10)
    hidden.register_hook(lambda g: g * 1000).remove()
    x.register_hook(lambda g: g.clamp(max=100))
    x.register_hook(lambda g: None)
    [of_hidden] = T.autograd.grad(hidden.sum(), hidden)
    hidden.grad = None
    (hidden + hidden * 2).sum().backward()
    return x.grad, hidden.grad, of_hidden


@both_ways
def test_hooks_and_retained_gradients_act_as_in_pytorch(wrap):
    assert [g.tolist() for g in wrap(lambda: watched(rv))()] == [g.tolist() for g in watched(torch)]


@both_ways
def test_a_hook_on_a_parameter_takes_effect_whenever_it_is_added(wrap):
    w = leaf(1.0)
    step = wrap(lambda: (w * 3).sum().backward())
    step()
    handle = w.register_hook(lambda g: g * 10)
    step()
    handle.remove()
    step()
    assert w.grad.item() == 36


def test_a_hook_must_keep_the_shape_and_have_a_gradient_to_watch():
    x = leaf(1.0, 2.0)
    x.register_hook(lambda g: g.sum())
    with pytest.raises(rv.ShapeError, match="hook"):
        x.sum().backward()
    with pytest.raises(rv.GradientError, match="requires_grad=False"):
        rv.ones(1).retain_grad()


def own_gradients(T):
    class Reverse(T.autograd.Function):
        @staticmethod
        def forward(ctx, x, scale):
            ctx.scale = scale
            return x.view_as(x)

        @staticmethod
        def backward(ctx, g):
            return -ctx.scale * g, None

    class Several(T.autograd.Function):
        @staticmethod
        def forward(x, bias):
            return (x + bias).exp(), x.argmax(), x * 2

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(output[0], None, inputs[0] > 0)

        @staticmethod
        def backward(ctx, g, _, unused):
            exp, _, positive = ctx.saved_tensors
            return g * exp * positive + unused, g * exp if ctx.needs_input_grad[1] else None

    x, bias = T.tensor([-1.0, 0.5], requires_grad=True), T.tensor([0.25], requires_grad=True)
    exp, place, _ = Several.apply(Reverse.apply(x, 3), bias)
    first = T.autograd.grad(exp.sum(), [x, bias], create_graph=True)
    sum(g.sum() for g in first).backward()
    return exp, place, *first, x.grad, bias.grad


@both_ways
def test_a_function_with_its_own_gradient_acts_as_in_pytorch(wrap):
    for found, expected in zip(wrap(lambda: own_gradients(rv))(), own_gradients(torch), strict=True):
        np.testing.assert_allclose(found.numpy(), expected.detach().numpy(), rtol=1e-5)


def cube(gradient):
    class Cube(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, g):
            return gradient(g, *ctx.saved_tensors)

    return Cube.apply


def test_a_function_must_return_one_gradient_for_each_argument():
    with pytest.raises(rv.GradientError, match="returned 2 gradients, but forward took 1"):
        cube(lambda g, x: (g, g))(leaf(1.0)).backward()


@pytest.mark.parametrize("dtype", [rv.float32, rv.float64])
def test_gradcheck_passes_a_right_gradient_and_leaves_its_input_alone(dtype):
    x = rv.randn(2, 3, dtype=dtype, requires_grad=True)
    before = x.tolist()
    assert rv.gradcheck(cube(lambda g, x: 3 * x * x * g), x)
    assert rv.gradcheck(lambda x, w, dim: (x @ w).max(dim), (x, rv.randn(3, 4, dtype=dtype, requires_grad=True), 1))
    assert x.tolist() == before and x.grad is None


@pytest.mark.parametrize(
    "function",
    [
        cube(lambda g, x: 3.02 * x * x * g),
        cube(lambda g, x: (3 * x * x * g).flip(0)),
        cube(lambda g, x: g * rv.nan),
        rv.Tensor.detach,
    ],
    ids=["slightly off", "misplaced", "NaN", "missing"],
)
def test_gradcheck_catches_a_wrong_gradient(function):
    x = leaf(1.0, 2.0)
    assert not rv.gradcheck(function, x, raise_exception=False)
    with pytest.raises(rv.GradientError, match=r"element 0 of input 0 is .* by backpropagation, but .* by finite"):
        rv.gradcheck(function, x)


def test_gradcheck_reaches_parameters_that_the_function_reads_for_itself():
    w = rv.tensor([1.0, 2.0], dtype=rv.float64, requires_grad=True)
    assert not rv.gradcheck(lambda _: w * w.detach(), w, raise_exception=False)


def test_gradcheck_refuses_to_pass_without_checking_anything():
    w = leaf(1.0)
    with pytest.raises(ValueError, match=r"\.double\(\)"):
        rv.gradcheck(lambda _: w * w, w)
    with pytest.raises(ValueError, match="requires_grad=True"):
        rv.gradcheck(rv.exp, rv.ones(2))
