import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ranvier as rv
from ranvier import nn, optim
from ranvier.training import DivergenceError, evaluate
from ranvier.training.timetable import Timetable
from ranvier.utils.data import DataLoader, Dataset
from tests.training.problems import (
    adam,
    assert_same_bits,
    blobs,
    column,
    constant,
    fit,
    mlp,
    noisy_mlp,
    seeded,
    sgd,
    weights_of,
)

X, Y = blobs()
AT_ONCE = 1e-9  # A time limit that allows the one step that is always taken.
SMALL = {"optimizer": adam(), "batch_size": 16}


# Stopping


@pytest.mark.parametrize(("epochs", "stopped", "length"), [(3, None, 3), (20, "patience", 5)])
def test_the_best_weights_and_statistics_are_restored_however_training_ends(epochs, stopped, length):
    model, by_epoch = seeded(noisy_mlp), []
    contrary = X, (Y + 1) % 3  # The more is learnt, the worse this gets.

    def remember(history):
        by_epoch.append(weights_of(model))

    history = fit(model, X, Y, **SMALL, epochs=epochs, validation=contrary, patience=4, callbacks=remember)
    assert (history.stopped, len(history["loss"]), history.best_epoch) == (stopped, length, 1)
    assert_same_bits(by_epoch[0], weights_of(model))
    assert (by_epoch[-1]["1.running_mean"] != by_epoch[0]["1.running_mean"]).any()


def test_accuracy_is_best_when_highest():
    model = seeded(mlp)
    history = fit(model, X, Y, **SMALL, validation=(X, Y), patience=20, monitor="val_accuracy")
    assert history.best_epoch == 1 + np.argmax(history["val_accuracy"]) > 1
    assert evaluate(model, X, Y)["accuracy"] == max(history["val_accuracy"])


def test_only_a_callback_that_returns_true_stops_training():
    callbacks = [lambda history: 17, lambda history: history.last["epoch"] == 2]
    history = fit(seeded(mlp), X, Y, **SMALL, callbacks=callbacks)
    assert (history["epoch"], history.stopped) == ([1, 2], "callback")


def test_a_callback_can_change_the_rate_and_freeze_a_layer():
    model = seeded(mlp)
    optimizer, frozen = optim.Adam(model.parameters(), 0.02), []

    def change(history):
        optimizer.param_groups[0]["lr"] /= 2
        model[0].requires_grad_(False)
        frozen.append(weights_of(model[0]))

    history = fit(model, X, Y, optimizer=optimizer, batch_size=16, epochs=3, callbacks=change)
    assert history["lr"] == [0.02, 0.01, 0.005]
    assert_same_bits(frozen[0], frozen[-1])


def test_the_time_limit_stops_within_an_epoch_and_reports_that_part():
    history = fit(seeded(mlp), X, Y, **SMALL, validation=(X, Y), time_limit=AT_ONCE)
    assert (history.stopped, history["epoch"]) == ("time limit", [pytest.approx(1 / 3)])
    assert history["loss"][0] > 0 < history["val_loss"][0]


# Losses that are not finite


@pytest.mark.parametrize("compile", [True, False])
def test_a_nan_in_the_data_stops_training_says_where_and_keeps_the_last_good_weights(compile):
    model, reference, x = seeded(noisy_mlp), seeded(noisy_mlp), X.copy()
    x[40, 2] = np.nan
    options = {**SMALL, "shuffle": False, "epochs": 1, "compile": compile}
    rv.manual_seed(1)
    with pytest.raises(DivergenceError, match=r"(?s)nan in epoch 1, batch 3.*The data holds NaN"):
        fit(model, x, Y, **options)
    rv.manual_seed(1)
    fit(reference, X[:32], Y[:32], **options)
    assert_same_bits(weights_of(reference), weights_of(model))


def test_a_rate_that_is_too_high_leaves_weights_whose_loss_is_finite():
    model, data = constant(1), (column(1, 1), column(0, 0))
    with pytest.raises(DivergenceError, match=r"(?s)put back.*Lower the learning rate"):
        fit(model, *data, optimizer=sgd(100), epochs=100)
    assert np.isfinite(evaluate(model, *data)["loss"])


@pytest.mark.parametrize("epochs", [1, 2])
def test_a_nan_gradient_behind_a_finite_loss_is_caught_even_in_the_last_step(epochs, tmp_path):
    model, path = constant(1), tmp_path / "state"
    with pytest.raises(DivergenceError):
        options = {"optimizer": sgd(0.1), "epochs": epochs, "checkpoint": path}
        fit(model, column(1), column(1), loss=lambda out, y: ((out - y) ** 2).sqrt(), **options)
    assert model.weight.item() == 1
    assert not path.exists()


def test_a_nan_in_the_validation_data_is_named():
    with pytest.raises(DivergenceError, match=r"(?s)on the validation data after epoch 1.*The data holds NaN"):
        fit(seeded(mlp), X, Y, **SMALL, validation=(X * np.nan, Y))


# Resuming


class Jittered(Dataset):
    """Draws from the same random stream as dropout does."""

    def __len__(self):
        return len(X)

    def __getitem__(self, row):
        return rv.tensor(X[row]) + (rv.rand(4) if row % 8 == 0 else 0), Y[row]


def jitter(x, rng):
    return x + rng.normal(0, 0.1, x.shape)


RECIPES = {
    "arrays": lambda: {"x": X, "y": Y, "batch_size": 16, "augment": jitter, "schedule": "one_cycle"},
    "patience": lambda: {"x": X, "y": Y, "batch_size": 16, "validation": (X, (Y + 1) % 3), "patience": 2},
    "loader": lambda: {"x": DataLoader(Jittered(), 16, shuffle=True), "schedule": "plateau"},
    "own generator": lambda: {"x": DataLoader(Jittered(), 16, shuffle=True, generator=rv.Generator().manual_seed(5))},
}


def train(recipe="arrays", seed=0, **options):
    """A new model each time, as after a restart."""
    model = seeded(noisy_mlp, seed)
    history = fit(model, **{"optimizer": adam(), "epochs": 4} | RECIPES[recipe]() | options)
    return weights_of(model), history


def assert_same_run(first, second):
    assert_same_bits(first[0], second[0])
    assert (first[1], first[1].best_epoch, first[1].stopped) == (second[1], second[1].best_epoch, second[1].stopped)


@pytest.mark.parametrize("recipe", RECIPES)
def test_stopping_after_any_step_and_resuming_gives_the_same_bits(recipe, tmp_path):
    saving = {"checkpoint": tmp_path / "state", "resume": True}
    for seed in range(5):
        assert train(recipe, seed, time_limit=AT_ONCE, **saving)[1].stopped == "time limit"
    assert_same_run(train(recipe), train(recipe, seed=9, **saving))


def test_n_epochs_and_n_more_give_the_same_bits_as_2n(tmp_path):
    options = {"schedule": lambda optimizer: optim.lr_scheduler.StepLR(optimizer, 3)}
    train(epochs=2, checkpoint=tmp_path / "state", **options)
    assert_same_run(train(**options), train(seed=9, checkpoint=tmp_path / "state", resume=True, **options))


def interrupting(call):
    """An augmentation during whose `call`th use Ctrl-C is pressed."""
    calls = []

    def augment(x, rng):
        calls.append(x)
        if len(calls) == call:
            signal.raise_signal(signal.SIGINT)
        return jitter(x, rng)

    return augment, calls


@pytest.mark.parametrize("call", [1, 3, 5])
def test_ctrl_c_stops_after_the_step_saves_and_resumes_to_the_same_bits(call, tmp_path):
    augment, calls = interrupting(call)
    with pytest.raises(KeyboardInterrupt):
        train(augment=augment, checkpoint=tmp_path / "state")
    assert len(calls) == call
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    place = rv.load(tmp_path / "state")["place"]
    assert 3 * place["epoch"] + place["batch"] == (call if call > 1 else 0)  # The first step is not even compiled.
    assert_same_run(train(), train(seed=9, checkpoint=tmp_path / "state", resume=True))


def test_a_step_that_is_cut_in_half_is_not_saved(tmp_path):
    class Impatient(optim.SGD):
        def step(self):
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        train(optimizer=Impatient, checkpoint=tmp_path / "state", compile=False)
    assert not (tmp_path / "state").exists()


def test_training_works_outside_the_main_thread():
    with ThreadPoolExecutor(1) as pool:
        assert_same_run(train(), pool.submit(train).result())


def test_a_full_disk_leaves_the_earlier_checkpoint_usable(tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    saving = {"checkpoint": tmp_path / "state", "resume": True}
    train(time_limit=AT_ONCE, **saving)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("os.fsync", full)
        train(**saving)
    assert_same_run(train(), train(seed=9, **saving))


def test_a_checkpoint_is_never_overwritten_by_a_new_training(tmp_path):
    (tmp_path / "state").write_text("precious")
    with pytest.raises(FileExistsError, match="resume=True"):
        train(checkpoint=tmp_path / "state")
    assert (tmp_path / "state").read_text() == "precious"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"batch_size": 8}, "batch size was 16"),
        ({"epochs": 5}, "number of epochs"),
        ({"optimizer": "sgd"}, "optimizer was 'Adam'"),
        ({"x": X[:32], "y": Y[:32]}, "number of rows"),
    ],
)
def test_a_checkpoint_of_another_training_is_refused(change, message, tmp_path):
    train(time_limit=AT_ONCE, checkpoint=tmp_path / "state")
    with pytest.raises(ValueError, match=message):
        train(checkpoint=tmp_path / "state", resume=True, **change)


@pytest.mark.parametrize("damage", ["truncated", "altered", "a model"])
def test_a_damaged_checkpoint_is_refused_and_the_model_is_untouched(damage, tmp_path):
    path = tmp_path / "state"
    train(time_limit=AT_ONCE, checkpoint=path)
    content = path.read_bytes()
    path.write_bytes(content[:-9] if damage == "truncated" else content[:-1] + bytes([content[-1] ^ 1]))
    if damage == "a model":
        rv.save(nn.Sequential(nn.Linear(1, 1)), path)
    model = seeded(noisy_mlp, 9)
    before = weights_of(model)
    with pytest.raises(ValueError, match="state"):
        fit(model, **RECIPES["arrays"](), optimizer=adam(), epochs=4, checkpoint=path, resume=True)
    assert_same_bits(before, weights_of(model))


def test_a_checkpoint_of_another_model_is_refused(tmp_path):
    saving = {"checkpoint": tmp_path / "state", "resume": True, "epochs": 1, "compile": False}
    fit(nn.Linear(4, 3), X, Y, **saving)
    with pytest.raises(ValueError, match=r"(?s)state is of another model.*shape"):
        fit(nn.Linear(4, 5), X, Y, **saving)


@pytest.mark.parametrize("recipe", ["arrays", "loader"])
@pytest.mark.parametrize("steps", [2, 3])
def test_a_long_epoch_is_saved_as_it_goes_so_that_a_kill_loses_little(recipe, steps, tmp_path, monkeypatch):
    def killed_after_enough(timetable, state, path):
        save(timetable, state, path)
        if rv.load(path)["place"]["batch"] == steps:
            raise SystemExit

    save, saving = Timetable.save, {"checkpoint": tmp_path / "state", "resume": True}
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Timetable, "is_time_to_save", lambda _: True)
        patch.setattr(Timetable, "save", killed_after_enough)
        train(recipe, **saving)
    assert_same_run(train(recipe), train(recipe, seed=9, **saving))
