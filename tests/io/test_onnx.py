import re

import numpy as np
import onnx
import onnxruntime
import pytest

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import nn
from ranvier.core import executor
from ranvier.io.onnx import ExportError, export
from tests.core.operations import EAGER_ONLY, OPERATIONS, evaluate, inputs
from tests.manual import code_on
from tests.nn import models
from tests.nn.oracle import assert_close
from tests.nn.test_against_pytorch import CASES

NOT_IN_ONNX = re.compile(r"solve|inverse|\.det\(|cholesky")
NEED_THE_SIZE = [
    *("i.prod(0)", "x.chunk(2)", "m.diag()", "x.diagonal(1, 2, 0)", "m.diagonal(-1)", "m.trace()", "tuple(m)"),
    *("x[range(A), 0]", "x[np.arange(A) > 0]", "(m * 1).fill_diagonal_(3)", 'T.einsum("ii", m @ m.T)'),
]


@pytest.fixture(autouse=True)
def _numpy_is_the_reference():
    with executor.reference():
        yield


def runtime(model):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda *arrays: session.run(None, {x.name: np.asarray(a) for x, a in zip(model.graph.input, arrays)})


def assert_same(run, function, *arrays):
    with rv.no_grad():
        assert_close(run(*arrays), function(*map(rv.tensor, arrays)), 2e-5)


def floats(*shape):
    return rv.randn(shape).numpy()


class Calls(nn.Module):
    def __init__(self, function, layer=None):
        super().__init__()
        self.function, self.layer = function, layer

    def forward(self, *x):
        return self.function(self.layer, *x)


def table(expressions):
    """A function of the operation table's inputs, those inputs, and the axes of those that have a batch."""
    arrays = inputs(0, np.float32)
    arrays["odd"] = np.nan_to_num(arrays["odd"], nan=1, posinf=np.inf, neginf=-np.inf)

    def function(*tensors):
        return [evaluate(rv, expression, dict(zip(arrays, tensors))) for expression in expressions]

    return function, arrays, {name: [0] for name, x in arrays.items() if x.ndim == 3 or name == "m"}


@pytest.mark.parametrize("family", [family for family in OPERATIONS if family != EAGER_ONLY])
def test_each_operation_gives_the_same_at_another_batch_size(family):
    kept = [each for each in OPERATIONS[family] if each not in NEED_THE_SIZE and not NOT_IN_ONNX.search(each)]
    function, arrays, axes = table(kept)
    model = export(function, tuple(arrays.values()), input_names=list(arrays), dynamic_axes=axes)
    longer = [np.concatenate([x, x[::-1], x[:1]]) if name in axes else x for name, x in arrays.items()]
    assert_same(runtime(model), function, *longer)


@pytest.mark.parametrize("expression", NEED_THE_SIZE)
def test_the_other_operations_are_refused_until_the_batch_size_is_fixed(expression):
    function, arrays, axes = table([expression])
    with pytest.raises(ExportError, match="dynamic_axes"):
        export(function, tuple(arrays.values()), input_names=list(arrays), dynamic_axes=axes)
    assert_same(runtime(export(function, tuple(arrays.values()), dynamic_axes={})), function, *arrays.values())


@pytest.mark.parametrize("case", CASES, ids=lambda c: c.call if c.source == "Identity()" else c.source)
def test_each_layer_and_loss_gives_the_same(case):
    call = case.caller(rv)
    model = Calls(lambda layer, *x: call(layer, x), case.build(rv)).eval()
    arrays = [x.astype(np.float32) if x.dtype.kind == "f" else x for x in case.inputs]
    assert_same(runtime(export(model, tuple(arrays), dynamic_axes={})), model, *arrays)


@pytest.mark.parametrize("build", [models.mlp, models.resnet, models.lstm, models.transformer])
def test_whole_models_give_the_same_at_any_batch_size(build):
    model, rng = build(rv), np.random.default_rng(0)
    x = models.MODELS[build][1](rng)[0]
    x = x.astype(np.float32) if x.dtype.kind == "f" else x
    model(rv.tensor(x))  # Batch norm now has statistics of its own.
    run = runtime(export(model, x[:1]))
    assert all(part.training for part in model.modules())
    for size in (1, 2, 3, 33):
        assert_same(run, model.eval(), x[rng.integers(len(x), size=size)])


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_recurrent_layers_take_any_length_and_any_batch(kind):
    model = kind(3, 5, num_layers=2, bidirectional=True)
    exported = export(model, floats(4, 4, 3), dynamic_axes={"input": {0: "time", 1: "batch"}})
    assert [axis.dim_param or axis.dim_value for axis in exported.graph.output[0].type.tensor_type.shape.dim] == [
        *("time", "batch", 10)
    ]
    for sizes in [(1, 1), (30, 2), (2, 9)]:
        assert_same(runtime(exported), model, floats(*sizes, 3))


def test_a_length_that_the_model_bounds_can_still_vary():
    model = Calls(lambda places, x: (x + places(rv.arange(x.shape[1]))).mean(1), nn.Embedding(6, 3))
    run = runtime(export(model, floats(1, 6, 3), dynamic_axes={"input": [0, 1]}))
    assert_same(run, model, floats(11, 3, 3))


def test_pooling_is_one_operator_and_images_may_have_any_size():
    model = nn.Sequential(nn.Conv2d(3, 4, 3, 2), nn.BatchNorm2d(4), nn.MaxPool2d(3, 2, 1), nn.AvgPool2d(2)).eval()
    exported = export(model, floats(1, 3, 20, 20), dynamic_axes={"input": [0, 2, 3]})
    assert {"MaxPool", "AveragePool"} <= {node.op_type for node in exported.graph.node}
    for shape in [(1, 3, 9, 10), (2, 3, 31, 16)]:
        assert_same(runtime(exported), model, floats(*shape))


def test_tiny_values_keep_their_digits():
    x = np.float32([1e-12, -3e-9, 1e-4])
    np.testing.assert_allclose(runtime(export(lambda x: (x.expm1(), x.log1p()), x))(x), [x, x], rtol=1e-4)


def test_arguments_names_and_metadata_follow_pytorch(tmp_path):
    model = Calls(lambda layer, x, pair, scale: {"sum": layer(x) * scale + pair[0], "last": pair[1]}, nn.Linear(2, 2))
    args = np.ones((3, 2)), (rv.ones(3, 2), rv.ones(5)), 0.3
    export(rv.compile(model), args, tmp_path / "m.onnx", input_names=["x"], metadata={"classes": "a, b"})
    saved = onnx.load(tmp_path / "m.onnx")
    assert [x.name for x in (*saved.graph.input, *saved.graph.output)] == ["x", "input_1", "input_2", "sum", "last"]
    assert saved.metadata_props[0].value == "a, b"
    assert_same(runtime(saved), lambda x, a, b: model(x, (a, b), 0.3), floats(4, 2), floats(4, 2), floats(5))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda _, x: rv.stack([row.sum() for row in x]), "Python loop"),
        (lambda _, x: x.view(4, 3), "other sizes than 4"),
        (lambda _, x: x / len(x) ** 0.5, "worked out in Python"),
        (lambda _, x: x[:100], "dynamic_axes={}"),
        (lambda _, x: x * (len(x) // 2), "in proportion"),
        (lambda _, x: F.dropout(x, training=True), "random numbers"),
        (lambda layer, x: x * layer.weight.add_(1), "changes a tensor"),
        (lambda _, x: x if x.sum() > 0 else -x, "needs a tensor's value"),
        (lambda _, x: rv.inverse(x.T @ x), "'solve'"),
        (lambda _, x: "text", "must return tensors"),
    ],
)
def test_what_cannot_be_translated_is_refused_and_nothing_is_changed(tmp_path, function, message):
    model = Calls(function, nn.LayerNorm(3))
    (tmp_path / "m.onnx").write_text("earlier")
    with pytest.raises(ExportError, match=message):
        export(model, floats(4, 3), tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").read_text() == "earlier" and model.training and (model.layer.weight == 1).all()


def test_the_example_in_the_manual_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code_on("docs/onnx.md"), names)
    assert_close(names["scores"], names["model"](names["words"]), 2e-5)


def test_what_an_onnx_file_cannot_hold_is_named(monkeypatch):
    with pytest.raises(TypeError, match="metadata is text"):
        export(nn.Linear(3, 2), floats(1, 3), metadata={"classes": ["a", "b"]})
    monkeypatch.setattr(onnx.checker, "MAXIMUM_PROTOBUF", 20)
    with pytest.raises(ExportError, match="at most 2 GB"):
        export(nn.Linear(3, 2), floats(1, 3))
