"""Views and in-place writes. Each scenario runs in PyTorch, eagerly and compiled, and must give the same tensors."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
import torch

import ranvier as rv

SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)
    return function


def grid(T, requires_grad=False):
    return T.tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]], requires_grad=requires_grad)


@scenario
def a_write_shows_in_the_base_and_in_every_other_view(T):
    x = grid(T)
    row, column, flat, transposed, detached = x[1], x[:, 0], x.view(-1), x.t(), x.detach()
    row += 10
    transposed[2].mul_(2)
    x[0, 0] = -1
    flat[::2] = flat[1::2].clone()
    return x, row, column, flat, transposed, detached


@scenario
def pieces_and_diagonals_are_views(T):
    x = grid(T)
    x.chunk(3, 1)[1].zero_()
    x.unbind()[0].add_(1)
    x.diagonal(1).fill_(9)
    for row in x:
        row *= 2
    return [x]


@scenario
def copies_are_left_alone(T):
    x = grid(T)
    copies = [
        x.clone(),
        x.t().contiguous(),
        x.t().reshape(-1),
        x[:, :2].flatten(),
        x[[0, 1]],
        x.flip(0),
        x.repeat(1, 1),
    ]
    copies += [x.double(), x + 0, x.sum(0), x.roll(0, 0), x[0].expand(2, 3).reshape(-1)]
    for copy in copies:
        copy += 100
    x[0] = 0
    return [x, *copies]


@scenario
def an_index_held_in_a_tensor_gives_a_view(T):
    x, (i, j) = grid(T), T.tensor([1, 2])
    x[i][j] = 0
    x[:, j] += 1
    x[i, j - 2].mul_(3)
    return [x]


@scenario
def overlapping_rows_are_read_before_they_are_written(T):
    x = T.arange(6.0)
    x[1:] = x[:-1].clone()
    x[[0, 0, 2]] += 1
    return [x]


@scenario
def setting_data_leaves_earlier_views_behind(T):
    x = grid(T, requires_grad=True)
    follows = x.detach()
    x.data -= 1
    x.data[0] *= 2
    x.data = x.data * 10
    x.data.add_(1)
    return x, follows


@scenario
def gradients_flow_through_writes_to_views(T):
    x, w = grid(T, requires_grad=True), T.tensor([2.0, 3.0], requires_grad=True)
    y = x * 1
    earlier = y.t()
    y[:, 1] = w
    y[0].mul_(3)
    (earlier**2).sum().backward()
    return y, x.grad, w.grad


@scenario
def a_buffer_gains_a_history_when_written_to(T):
    w, buffer = T.tensor([2.0, 3.0, 4.0], requires_grad=True), T.zeros(6).view(2, 3)
    for step in range(2):
        buffer[step] = w ** (step + 2)
    buffer.sum().backward()
    return [w.grad]


@scenario
def a_detached_tensor_gains_its_own_history(T):
    x, w = grid(T, requires_grad=True), T.tensor([2.0, 3.0, 4.0], requires_grad=True)
    y = x + 1
    detached = y.detach()
    column = detached[:, 0]
    detached[0] = w * w
    (detached.sum() + column.sum() + y.sum()).backward()
    return y, w.grad, x.grad


@scenario
def what_is_overwritten_has_a_gradient_of_zero(T):
    x = grid(T, requires_grad=True)
    y = x * 2
    row = y[0]
    y.fill_(1)
    (row.sum() + y.sum()).backward()
    return [x.grad]


@scenario
def a_view_can_be_a_leaf(T):
    w = T.arange(6.0).view(2, 3).detach().requires_grad_()
    transposed = w.t()
    for _ in range(2):
        (transposed**2).sum().backward()
        with T.no_grad():
            w -= 0.1 * w.grad
            w.grad.zero_()
    return w, transposed


@scenario
def gradients_sent_to_two_leaves_stay_separate(T):
    a, b = grid(T, requires_grad=True), grid(T, requires_grad=True)
    (a + b).sum().backward()
    a.grad[0] = 5
    (a * b).sum().backward()
    return a.grad, b.grad


@scenario
def detaching_in_place_cuts_the_history(T):
    x = grid(T, requires_grad=True)
    hidden = x * 2
    hidden.detach_()
    (hidden * x).sum().backward()
    return [x.grad]


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("function", SCENARIOS)
def test_as_in_pytorch(function, compiled):
    ours = rv.compile(lambda: function(rv))() if compiled else function(rv)
    for found, expected in zip(ours, function(torch), strict=True):
        np.testing.assert_allclose(found.numpy(), expected.detach().numpy(), rtol=1e-6)


def test_a_write_after_the_forward_pass_does_not_change_the_gradient():
    array = np.array([1.0, 2.0], np.float32)
    for x in (rv.tensor(array), rv.from_numpy(array.copy())):
        for write in (lambda x: x.mul_(10), lambda x: x[0].zero_(), lambda x: x.__setitem__([1], 7)):
            w, before = rv.ones(2, requires_grad=True), x.tolist()
            loss = (w * x[:]).sum()
            write(x)
            loss.backward()
            assert w.grad.tolist() == before != x.tolist()


def test_a_leaf_that_is_a_view_refuses_a_recorded_write():
    w = rv.zeros(4).view(2, 2).requires_grad_()
    for target in (w, w[0]):
        with pytest.raises(rv.GradientError, match="changed in place"):
            target += 1


def test_from_numpy_shares_memory_both_ways():
    array = np.zeros((2, 3))
    x = rv.from_numpy(array)
    row = x[1]
    x += 1
    row[[0, 2]] = 5
    array[1, 1] = 7
    assert array.tolist() == x.tolist() == [[1, 1, 1], [5, 7, 5]] and row.tolist() == [5, 7, 5]
    assert rv.as_tensor(array).zero_() is not None and not array.any()


def test_tensor_copies_its_array():
    array = np.zeros(2)
    x = rv.tensor(array)
    x[0], array[1] = 1, 2
    assert (x.tolist(), array.tolist()) == ([1, 0], [0, 2])


@pytest.mark.parametrize(
    ("read", "requires_grad"), [(np.asarray, False), (rv.Tensor.numpy, False), (rv.Tensor.numpy, True)]
)
def test_a_read_only_array_keeps_its_values(read, requires_grad):
    x = rv.zeros(2, 2, requires_grad=requires_grad)
    whole, row = read(x), read(x.detach()[0])
    x.data[0, 0] = 1
    x.data[[1]] = 2
    assert not whole.any() and not row.any()
    with pytest.raises(ValueError, match="read-only"):
        whole[0] = 1
    with pytest.raises(ValueError, match="read-only NumPy array"):
        rv.from_numpy(whole).add_(1)


def test_writing_a_row_does_not_copy_the_table():
    table, rows = rv.zeros(100_000, 10), rv.tensor([5, 6])
    tracemalloc.start()
    table[0] = 1
    table[1] += 2
    table[2][3].fill_(3)
    table[rows] = 4
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert table.sum() == 10 + 20 + 3 + 80 and peak < 100_000


def test_a_detached_tensor_lets_the_history_go_but_still_shares_its_data():
    gc.disable()
    try:
        y = (rv.ones(4, requires_grad=True) * 2).exp()
        record, first, second = weakref.ref(y.grad_fn), y.detach(), y[1:].data
        y.data.fill_(3)
        del y
        assert record() is None
    finally:
        gc.enable()
    first[1] = 5
    assert second.tolist() == [5, 3, 3]


def test_a_compiled_function_writes_through_views_made_outside_it():
    x, y = rv.zeros(2, 3), rv.ones(3, requires_grad=True) * 2
    row, detached = x[1], y.detach()
    step = rv.compile(lambda: row.add_(detached).sum())
    assert step() == 6
    del y
    detached += 1
    assert step() == 15 and x.tolist() == [[0, 0, 0], [5, 5, 5]]


@pytest.mark.parametrize(
    "make", [lambda: rv.ones(4).view(2, 2), lambda: rv.ones(2, 2).detach()], ids=["view", "detach"]
)
def test_a_compiled_function_fills_in_the_gradient_of_a_leaf_that_is_a_view(make):
    w = make().requires_grad_()
    step = rv.compile(lambda: (w * w).sum().backward())
    step()
    step()
    assert w.grad.tolist() == [[4, 4], [4, 4]]
