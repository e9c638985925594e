"""How a tensor meets Python, NumPy and other libraries."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from tensorboardX import SummaryWriter
from tensorboardX.proto.event_pb2 import Event

import ranvier as rv
from tests.manual import code_on


def test_importing_loads_nothing_heavier_than_numpy():
    code = "import sys, numpy; before = {*sys.modules}; import ranvier; print(*{*sys.modules} - before)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names - {"numpy"} == {"ranvier"}


def test_an_unknown_name_is_an_attribute_error():
    assert not hasattr(rv, "no_such_function") and rv.__version__[0].isdigit()


def test_one_element_acts_as_a_python_number():
    x = rv.tensor([2.5])
    assert (x.item(), float(x), int(x), bool(x), f"{x:.2f}", f"{x[0]}") == (2.5, 2.5, 2, True, "2.50", "2.5")
    assert "abc"[rv.tensor(1)] == "b" and 2.5 in x and 3 not in x
    for read in (rv.Tensor.item, float, bool):
        with pytest.raises(rv.ShapeError, match="one element"):
            read(rv.zeros(2))


@pytest.mark.parametrize(
    "data",
    [
        3,
        1.5,
        [1.0, 2.0],
        [[0.25, -1.0], [3.0, 0.12345]],
        [True, False],
        [1, 20],
        [1e-6, 1.0],
        [np.nan, -0.5],
        [np.inf],
        [],
    ],
)
def test_printing_looks_as_in_pytorch(data):
    assert repr(rv.tensor(data)) == repr(torch.tensor(data))


def test_print_options_take_effect():
    try:
        rv.set_printoptions(precision=2, threshold=4, edgeitems=1, sci_mode=False)
        assert repr(rv.tensor([1e-6, 0, 0, 0, 0.126])) == "tensor([0.00, ..., 0.13])"
    finally:
        rv.set_printoptions(precision=4, threshold=1000, edgeitems=3)


@pytest.mark.parametrize("key", [[[0, 1], [1, 0]], [rv.arange(2), rv.arange(2)], rv.ones(2, dtype=rv.uint8), True])
def test_an_index_with_two_readings_is_refused(key):
    with pytest.raises(IndexError, match=r"ambiguous|cannot be used"):
        rv.zeros(2, 2)[key]


def test_printing_notes_an_unusual_type_and_a_history():
    x = rv.ones(1, dtype=rv.double, requires_grad=True)
    assert repr(x) == "tensor([1.], dtype=float64, requires_grad=True)" and "grad_fn=<mul>" in repr(x * 2)


def test_a_shape_is_a_tuple_that_constructors_take_as_sizes():
    x = rv.zeros(np.int64(2), np.int32(3))
    assert x.shape == x.size() == rv.Size([2, 3]) == (2, 3) and x.shape.numel() == x.numel() == 6
    assert rv.LongTensor(x.shape).shape == (2, 3) and rv.LongTensor((2, 3)).tolist() == [2, 3]


def test_types_go_by_their_pytorch_names():
    x = rv.zeros(1, dtype=rv.long)
    assert isinstance(x, rv.LongTensor) and not isinstance(x, rv.FloatTensor) and x.type() == "ranvier.LongTensor"
    assert [x.to(kind).dtype for kind in (rv.float, rv.bool, float)] == [rv.float32, np.bool_, rv.float64]


def test_the_usual_choice_of_device_gives_the_cpu():
    device = rv.device("cuda" if rv.cuda.is_available() else "cpu")
    x = rv.ones(2, device=device)
    assert x.to(device, non_blocking=True) is x is x.cpu() and x.to("cpu", copy=True) is not x
    assert x.device == device and str(device) == device.type == "cpu"
    assert not rv.accelerator.is_available() and rv.accelerator.current_accelerator() is None
    with pytest.raises(ValueError, match="does not name a device"):
        rv.device("gpu")


def test_tensors_mix_with_numpy():
    x = rv.tensor([1.0, 2.0])
    assert all(isinstance(y, rv.Tensor) for y in (np.ones(2) * x, np.float32(2) - x, x + np.ones(2), np.ones(2) @ x))
    assert (x * np.float64(2)).dtype == rv.float32
    assert np.array([x, x]).shape == (2, 2) and np.mean([x[0], x[1]]) == 1.5


def test_comparing_with_another_kind_of_object_is_false():
    x = rv.ones(2)
    assert x not in [None, "x", object()] and {x: 1}[x] == 1


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_keeps_values_and_gradient_but_shares_nothing(duplicate):
    x, large = rv.tensor([1.0, 2.0], requires_grad=True), rv.zeros(100_000)
    (x * x).sum().backward()
    x.note = "kept"
    same, again, part = duplicate([x, x, large[:2]])
    same.data += 1
    part += 1
    assert same is again and same.requires_grad and same.note == "kept"
    assert (same.tolist(), same.grad.tolist(), x.tolist()) == ([2, 3], [2, 4], [1, 2]) and not large.any()
    assert len(pickle.dumps(part)) < 1000


def test_equal_and_allclose_answer_in_python():
    x = rv.tensor([1.0, rv.inf])
    assert rv.equal(x, x.clone()) is True and not rv.equal(x, x[None]) and not rv.equal(x, -x)
    assert rv.allclose(x, x + 1e-6) is True and not rv.allclose(x, x + 1e-3) and not rv.allclose(x, rv.ones(2))


def test_tensorboardx_logs_tensors(tmp_path):
    x = rv.tensor([1.0, 2.0, 6.0], requires_grad=True)
    with SummaryWriter(str(tmp_path)) as writer:
        writer.add_scalar("loss", x.mean(), 0)
        writer.add_histogram("weights", rv.nn.Parameter(x), 0)
        writer.add_image("image", rv.rand(3, 4, 5), 0)
    [path] = tmp_path.iterdir()
    log, values = path.read_bytes(), {}
    while log:  # Each record is its length, a checksum, an event and another checksum.
        end = 12 + int.from_bytes(log[:8], "little")
        values |= {value.tag: value for value in Event.FromString(log[12:end]).summary.value}
        log = log[end + 4 :]
    assert (values["loss"].simple_value, values["weights"].histo.max, values["image"].image.width) == (3, 6, 5)


def test_the_class_prints_plainly_without_tensorboardx(monkeypatch):
    monkeypatch.delitem(sys.modules, "tensorboardX")
    assert repr(rv.Tensor) == "<class 'ranvier.Tensor'>"


def test_the_examples_in_the_manual_run_and_learn(capsys):
    exec(code_on("docs/tensors.md"), {})
    assert capsys.readouterr().out == "3.00\n"
