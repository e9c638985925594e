"""The XLA back end beside our own. The tables of operations and of compiled steps run through both elsewhere."""

import copy

import numpy as np
import pytest

import ranvier as rv
from ranvier import data, nn, optim
from ranvier.cli import main
from ranvier.core.cell import Resident
from ranvier.estimators import NeuralClassifier
from ranvier.zoo.lenet5 import LeNet5, rbf_loss
from tests.nn.models import MODELS, dcgan, lstm, mlp, resnet
from tests.runtime.test_same_as_eager import trainer as wrapped_trainer

XLA = "cuda" if rv.cuda.is_available() else "xla"
without_a_gpu = pytest.mark.skipif(rv.cuda.is_available(), reason="This computer has a GPU.")


def trainer(model, **options):
    return wrapped_trainer(rv.compile(**options), model, optim.SGD(model.parameters(), lr=0.1, momentum=0.9))


def batch(rows=8):
    rng = np.random.default_rng(rows)
    return rng.standard_normal((rows, 4), np.float32), rng.integers(3, size=rows)


def is_on_the_device(model):
    return all(type(parameter._value) is Resident for parameter in model.parameters())


def assert_same_weights(first, second, tolerance=1e-5):
    for (name, ours), theirs in zip(first.state_dict().items(), second.state_dict().values(), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("build", [mlp, resnet, lstm, dcgan], ids=lambda build: build.__name__)
def test_twenty_steps_match_our_own_back_end_and_the_models_can_be_exchanged(build, tmp_path):
    (make_step, draw), models, losses = MODELS[build], [], []
    for device in ("cpu", XLA):
        rv.manual_seed(0)
        model, rng = build(rv).to(device), np.random.default_rng(0)
        step = rv.compile(make_step(rv, model, lambda optim, weights: optim.SGD(weights, 0.02, momentum=0.9)))
        batches = ([x.astype(np.float32) if x.dtype.kind == "f" else x for x in draw(rng)] for _ in range(20))
        losses.append([step(*arrays).numpy() for arrays in batches])
        assert is_on_the_device(model) == (device == XLA)
        rv.save(model, tmp_path / device)
        models.append(model)
    np.testing.assert_allclose(*losses, atol=1e-4)
    assert_same_weights(*models, tolerance=1e-4)
    assert_same_weights(rv.load(tmp_path / XLA, module=build(rv)), models[1], tolerance=0)
    assert_same_weights(rv.load(tmp_path / "cpu", module=build(rv).to(XLA)), models[0], tolerance=0)


def test_state_stays_on_the_device_in_donated_buffers_until_it_is_read():
    model = nn.Linear(4, 3)
    step, predict = trainer(model, device=XLA), rv.compile(rv.no_grad()(lambda x: model(x)), device=XLA)
    step(*batch())
    earlier = model.weight._value.buffer
    step(*batch()), step(*batch(5)), predict(batch()[0]), model.weight.shape
    assert is_on_the_device(model) and earlier.is_deleted()
    np.testing.assert_allclose(predict(batch()[0]), model(rv.tensor(batch()[0])).detach(), atol=1e-6)
    assert not is_on_the_device(model)


def test_steps_on_both_back_ends_can_take_turns():
    mixed = nn.Linear(4, 3)
    plain = copy.deepcopy(mixed)
    steps = [rv.compile(lambda: mixed.weight.data.mul_(0.99).sum(), device=device) for device in ("cpu", XLA)]
    read = rv.compile(lambda: mixed.weight.detach() + 0, device=XLA)
    for which in [0] * 60 + [1, 0, 1, 1, 0]:
        steps[which](), plain.weight.data.mul_(0.99)
        np.testing.assert_allclose(read(), plain.weight.detach(), atol=1e-6)


def test_a_copy_made_on_the_device_outlives_the_update_of_its_source():
    online, target = nn.Linear(4, 3), nn.Linear(4, 3)
    step, sync = trainer(online, device=XLA), rv.compile(lambda: target.weight.data.copy_(online.weight), device=XLA)
    step(*batch())
    with rv.no_grad():
        kept = sync().numpy()
    step(*batch())
    np.testing.assert_array_equal(target.weight.detach(), kept)


def test_a_label_out_of_range_is_refused_and_changes_nothing():
    model = nn.Linear(4, 3)
    step, (x, y) = trainer(model, device=XLA), batch()
    step(x, y)
    before = copy.deepcopy(model)
    with pytest.raises(IndexError):
        step(x, y + 3)
    assert_same_weights(model, before, tolerance=0)


def test_moving_a_model_moves_the_step_that_was_compiled_for_it():
    model = nn.Linear(4, 3)
    step = trainer(model)
    for device in ("cpu", XLA, "cpu"):
        assert model.to(device).weight.device == rv.device(device)
        step(*batch())
        assert is_on_the_device(model) == (device == XLA)


def test_an_uncompiled_loop_says_that_it_does_not_run_on_the_device():
    model = nn.Linear(4, 3).to(XLA)
    rv.compile(model)(rv.tensor(batch()[0]).to(XLA)).sum().backward()
    np.testing.assert_allclose(model.weight.grad[0], batch()[0].sum(0), atol=1e-6)
    with pytest.warns(UserWarning, match="Only compiled code"):
        optim.SGD(model.parameters(), 0.1).step()


@pytest.mark.parametrize(("precision", "marker"), [("float32", "HIGHEST"), ("tensorfloat32", "HIGH,")])
def test_products_are_full_float32_unless_less_is_asked_for(precision, marker):
    product, x = rv.compile(lambda a: a @ a, device=XLA, precision=precision), np.ones((4, 4), np.float32)
    product(x)
    assert marker in product._last[0].program._step.lower([], [x]).as_text()


def test_lenet_learns_through_xla():
    digits, model = data.load("mnist-sample"), LeNet5()
    rv.fit(
        model, digits.train_images[::4], digits.train_labels[::4], loss=rbf_loss, epochs=3, batch_size=20, device=XLA
    )
    assert (rv.predict(model, digits.test_images).argmax(1) == digits.test_labels).mean() > 0.8


@without_a_gpu
@pytest.mark.parametrize(
    "ask",
    [
        lambda: rv.compile(lambda x: x, device="cuda"),
        lambda: nn.Linear(4, 3).to("cuda"),
        lambda: rv.fit(nn.Linear(4, 3), *batch(), device="cuda"),
    ],
)
def test_asking_for_a_gpu_that_is_not_there_is_an_error(ask):
    with pytest.raises(RuntimeError, match=r"'cuda' was asked for(.|\n)*\[gpu\]"):
        ask()


@without_a_gpu
def test_a_command_refuses_a_gpu_that_is_not_there_before_it_writes(tmp_path, capsys):
    assert main(["run", "lenet5", "--device", "cuda", "--out", str(tmp_path / "run")]) == 1
    assert "'cuda' was asked for" in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_an_estimator_learns_through_xla_and_its_file_needs_no_device(tmp_path):
    x = np.random.default_rng(0).normal(size=(200, 3))
    estimator = NeuralClassifier(device=XLA, epochs=20, random_state=0).fit(x, x[:, 0] > 0)
    assert estimator.score(x, x[:, 0] > 0) > 0.9
    rv.save(estimator, tmp_path / "model")
    np.testing.assert_allclose(rv.load(tmp_path / "model").predict_proba(x), estimator.predict_proba(x), atol=1e-5)
