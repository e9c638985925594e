import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import ranvier as rv
import ranvier.nn.functional as F
from ranvier import nn, optim
from ranvier.training import L1, L2, Split, evaluate
from ranvier.utils.data import BatchSampler, DataLoader, IterableDataset, TensorDataset
from ranvier.vision.augment import Augment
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


def loader_of(*arrays, **options):
    return DataLoader(TensorDataset(*map(rv.tensor, arrays)), **options)


@pytest.mark.parametrize("compile", [True, False])
def test_a_classifier_learns_and_generalises(compile):
    model = seeded(mlp)
    history = fit(model, X, Y, optimizer=adam(), batch_size=16, validation=blobs(seed=1), compile=compile)
    assert list(history) == ["epoch", "lr", "loss", "accuracy", "val_loss", "val_accuracy"]
    assert history["epoch"] == list(range(1, 11))
    assert history["loss"][-1] < history["loss"][0] / 4
    assert history["val_accuracy"][-1] > 0.9
    assert history["val_loss"][-1] == pytest.approx(evaluate(model, *blobs(seed=1))["loss"])


@pytest.mark.parametrize("compile", [True, False])
def test_training_matches_a_loop_written_in_pytorch(compile):
    model = seeded(mlp)
    peer = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.ReLU(), torch.nn.Linear(8, 3))
    peer.load_state_dict({name: torch.tensor(value) for name, value in weights_of(model).items()})
    optimizer = torch.optim.Adam(peer.parameters(), 0.02)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, 9)
    losses = []
    for start in [0, 16, 32] * 3:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(peer(torch.tensor(X[start:][:16])), torch.tensor(Y[start:][:16]))
        (loss + 0.1 * (peer[0].weight.square().sum() + peer[2].weight.square().sum()) / 2).backward()
        torch.nn.utils.clip_grad_norm_(peer.parameters(), 0.2)
        optimizer.step()
        scheduler.step()
        losses.append(loss.item())

    options = {"schedule": "one_cycle", "penalty": L2(0.1), "clip_norm": 0.2, "compile": compile}
    history = fit(model, X, Y, optimizer=adam(), epochs=3, batch_size=16, shuffle=False, **options)
    np.testing.assert_allclose(history["loss"], np.reshape(losses, (3, 3)).mean(1), rtol=1e-5)
    for name, value in weights_of(model).items():
        np.testing.assert_allclose(value, peer.state_dict()[name], atol=1e-5)


@pytest.mark.parametrize("loss", ["mae", nn.L1Loss(), nn.L1Loss(reduction="sum"), lambda out, y: abs(out - y)])
def test_the_epoch_loss_is_a_mean_over_examples_not_batches(loss):
    history = fit(constant(), column(1, 1, 1), column(1, 1, 4), loss=loss, optimizer=sgd(0), batch_size=2, epochs=1)
    assert history["loss"] == [2.0]


@pytest.mark.parametrize(("batch_size", "sizes"), [(None, [5]), (1, [1] * 5), (2, [2, 2, 1]), (99, [5])])
def test_every_row_is_seen_once_an_epoch_in_batches_of_the_size_asked_for(batch_size, sizes):
    seen = []

    def spy(batch, rng):
        seen.append(batch[:, 0].tolist())
        return batch

    fit(constant(), column(*range(5)), column(*range(5)), batch_size=batch_size, epochs=1, augment=spy, compile=False)
    assert list(map(len, seen)) == sizes
    assert sorted(row for batch in seen for row in batch) == list(range(5))


def test_rows_come_in_a_new_order_each_epoch_that_the_seed_decides():
    def orders(seed):
        seen = []
        model = seeded(mlp, seed)
        fit(model, X, Y, batch_size=24, epochs=2, augment=lambda x, rng: seen.append(x[:, 0]) or x, compile=False)
        return np.reshape(seen, (2, -1)).tolist()

    first, second = orders(0)
    assert first != second
    assert orders(0) == [first, second] != orders(1)


def test_memory_maps_tensors_loaders_and_other_number_types_train_as_arrays_do(tmp_path):
    np.save(tmp_path / "x.npy", X)
    in_order = {"batch_size": 16, "shuffle": False}
    results = []
    for data, options in [
        ((X, Y), in_order),
        ((np.load(tmp_path / "x.npy", mmap_mode="r"), Y), in_order),
        ((rv.tensor(X), rv.tensor(Y)), in_order),
        ((np.asfortranarray(X, np.float64), Y.astype(np.uint16)), in_order),
        ((X.tolist(), Y.tolist()), in_order),
        ((loader_of(X, Y, batch_size=16),), {}),
    ]:
        model = seeded(mlp)
        fit(model, *data, optimizer=adam(), epochs=2, **options)
        results.append(weights_of(model))
    for result in results[1:]:
        assert_same_bits(results[0], result)


def test_xor_is_learnt_from_lists_of_integers():
    model = seeded(lambda: nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 2)))
    x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    fit(model, x, y, optimizer=adam(0.1), epochs=100)
    assert rv.predict(model, x).argmax(1).tolist() == y


def test_a_stream_of_unknown_length_trains():
    class Stream(IterableDataset):
        def __iter__(self):
            return zip(X, Y)

    history = fit(seeded(mlp), DataLoader(Stream(), 16), optimizer=adam(), validation=DataLoader(Stream(), 48))
    assert history["val_accuracy"][-1] > 0.9


def test_layers_kept_in_a_plain_list_or_dict_are_trained():
    class Loose(nn.Module):
        def __init__(self):
            super().__init__()
            self.hidden, self.heads = [nn.Linear(4, 8)], {"class": nn.Linear(8, 3)}

        def forward(self, x):
            return self.heads["class"](self.hidden[0](x).relu())

    model = seeded(Loose)
    before = weights_of(model)
    fit(model, X, Y, optimizer=adam(), batch_size=16, epochs=1)
    assert len(before) == 4
    assert all((value != before[name]).any() for name, value in weights_of(model).items())


def test_a_model_with_several_inputs_and_outputs_trains():
    class Two(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = constant(), constant()

        def forward(self, a, b):
            return self.first(a), self.second(b)

    def loss(outputs, targets):
        return F.mse_loss(outputs[0], targets[0]) + F.mse_loss(outputs[1], targets[1])

    model, ones = Two(), column(1, 1)
    fit(model, (ones, 2 * ones), (3 * ones, -ones), loss=loss, optimizer=sgd(0.2), epochs=40)
    assert (model.first.weight.item(), model.second.weight.item()) == pytest.approx((3, -0.5))


@pytest.mark.parametrize("as_loader", [False, True])
def test_batch_norm_trains_on_33_rows_in_batches_of_32_and_predicts_one(as_loader):
    x, y = blobs(33)
    model = seeded(noisy_mlp)
    data, options = ((loader_of(x, y, batch_size=32),), {}) if as_loader else ((x, y), {"batch_size": 32})
    fit(model, *data, optimizer=adam(), epochs=40, **options)
    assert rv.predict(model, x[32:]).argmax() == y[32]
    assert model[1].num_batches_tracked.item() == 40


def test_padding_in_the_targets_counts_for_neither_loss_nor_accuracy():
    model = seeded(lambda: nn.Conv1d(4, 3, 1))
    x, y = X.reshape(8, 6, 4).transpose(0, 2, 1), Y.reshape(8, 6).copy()
    y[:, 4:] = -100
    padded, cut = evaluate(model, x, y, compile=False), evaluate(model, x[:, :, :4], y[:, :4], compile=False)
    assert padded == pytest.approx(cut)


def test_lbfgs_solves_least_squares():
    model, x = nn.Linear(4, 1), X.astype(np.float64)
    y = x @ [[1], [-2], [3], [0.5]] + 4
    history = fit(model.double(), x, y, optimizer=optim.LBFGS, batch_size=None, epochs=3)
    np.testing.assert_allclose(model.weight.detach(), [[1, -2, 3, 0.5]], atol=1e-3)
    assert history["loss"][0] > 1


def test_each_layer_ends_in_the_mode_that_it_began_in_and_trains_in_training_mode():
    model = seeded(noisy_mlp).eval()
    model[3].train()
    with rv.no_grad():
        fit(model, X, Y, optimizer=adam(), batch_size=16, epochs=2, validation=(X, Y))
    assert [module.training for module in model.modules()] == [False, False, False, False, True, False]
    assert model[1].num_batches_tracked.item() == 6


def test_validation_does_not_change_what_is_learnt():
    def trained(**options):
        model = seeded(noisy_mlp)
        fit(model, X, Y, optimizer=adam(), batch_size=16, epochs=2, **options)
        return weights_of(model)

    assert_same_bits(trained(), trained(validation=loader_of(X, Y, batch_size=48, shuffle=True)))


def test_held_out_rows_are_never_trained_on_and_stay_the_same_between_calls():
    def rows_trained_on():
        seen = set()
        x, y = column(*range(20)), column(*np.linspace(0, 1, 20))
        fit(constant(), x, y, validation=0.25, augment=lambda x, rng: seen.update(x[:, 0]) or x, compile=False)
        return seen

    assert len(rows_trained_on()) == 15
    assert rows_trained_on() == rows_trained_on()


def test_validation_images_are_cropped_centrally_when_training_images_are_cropped():
    images = np.random.default_rng(0).random((6, 1, 4, 4))
    model = nn.Sequential(nn.Flatten(), seeded(mlp))
    history = fit(model, images, Y[:6], augment=Augment(crop=2), validation=(images, Y[:6]), epochs=1, compile=False)
    assert history["val_loss"] == [evaluate(model, images[:, :, 1:3, 1:3], Y[:6], compile=False)["loss"]]


# Weights, metrics and penalties


@pytest.mark.parametrize("loss", ["mse", nn.MSELoss(), lambda out, y: (out - y) ** 2])
def test_sample_weights_give_the_weighted_mean(loss):
    model = constant()
    options = {"loss": loss, "optimizer": sgd(0.5), "epochs": 2, "batch_size": None}
    history = fit(model, column(1, 1, 1), column(0, 4, 99), sample_weight=[30, 10, 0], **options)
    assert model.weight.item() == pytest.approx(1)
    assert history["loss"] == pytest.approx([4, 3])


@pytest.mark.parametrize("class_weight", ["balanced", [1, 3], {1: 3}])
def test_class_weights_undo_an_imbalance_in_training_and_in_validation(class_weight):
    model, data = constant(-1), (column(1, 1, 1, 1), column(0, 0, 0, 1))
    options = {"loss": nn.BCEWithLogitsLoss(), "optimizer": sgd(4), "class_weight": class_weight}
    history = fit(model, *data, validation=data, **options)
    assert model.weight.item() == pytest.approx(0, abs=1e-5)
    assert history["val_loss"][-1] == pytest.approx(np.log(2))


def test_class_weights_apply_to_a_loader():
    model, loader = constant(-1), loader_of(column(1, 1, 1, 1), column(0, 0, 0, 1), batch_size=4)
    fit(model, loader, loss=nn.BCEWithLogitsLoss(), optimizer=sgd(2), class_weight=[1, 3], compile=False)
    assert model.weight.item() == pytest.approx(0, abs=1e-4)


def test_metrics_are_means_over_examples():
    metrics = {"mae": "mae", "above": lambda out, y: y > 2, "ratio": lambda out, y: (y.sum(), (y > 2).sum())}
    history = fit(constant(), column(1, 1, 1), column(1, 1, 4), optimizer=sgd(0), batch_size=2, metrics=metrics)
    assert [history[name][0] for name in metrics] == pytest.approx([2, 1 / 3, 6])


@pytest.mark.parametrize(
    ("loss", "outputs", "targets", "expected"),
    [
        ("cross_entropy", [[2.0, 1], [2, 1], [0, 1]], [0, 1, 1], 2 / 3),
        ("cross_entropy", [[2.0, 1], [2, 1], [0, 1]], [[0.9, 0.1], [0.2, 0.8], [0, 1]], 2 / 3),
        (nn.BCELoss(), [[0.4], [0.6], [0.3]], [[0.0], [1], [1]], 2 / 3),
        (F.binary_cross_entropy_with_logits, [[0.4, -1], [0.1, 2]], [[1.0, 0], [1, 0]], 3 / 4),
    ],
)
def test_accuracy_follows_the_kind_of_output(loss, outputs, targets, expected):
    assert evaluate(nn.Identity(), outputs, targets, loss=loss, compile=False)["accuracy"] == pytest.approx(expected)


@pytest.mark.parametrize(("penalty", "expected"), [(L1(1), 1.5), (L2(2), 1.0)])
def test_a_penalty_moves_the_minimum_but_is_not_in_the_reported_loss(penalty, expected):
    model = constant(1.2)
    history = fit(model, column(1), column(2), optimizer=sgd(0.25), penalty=penalty, epochs=30)
    assert model.weight.item() == pytest.approx(expected)
    assert history["loss"][-1] == pytest.approx((2 - expected) ** 2, rel=1e-5)


# Schedules


def rates(**options):
    options = {"optimizer": sgd(0.1), "epochs": 4, "batch_size": 1, "compile": False} | options
    return fit(constant(), column(0, 0), column(1, 1), **options)["lr"]


def test_a_scheduler_steps_each_epoch_or_on_request_each_batch():
    def halving(optimizer):
        return optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

    assert rates(schedule=halving) == pytest.approx(0.1 / np.array([1, 2, 4, 8]))
    assert rates(schedule=halving, schedule_every="batch") == pytest.approx(0.1 / np.array([1, 4, 16, 64]))


def test_named_schedules_follow_their_shapes():
    assert rates(schedule="cosine") == pytest.approx(0.05 + 0.05 * np.cos(np.arange(4) * np.pi / 4))
    assert rates(schedule="plateau", epochs=6) == pytest.approx([0.1] * 5 + [0.03])


def test_a_named_schedule_leaves_the_optimizer_ready_for_another_fit():
    model = constant()
    optimizer = optim.SGD(model.parameters(), 0.1, momentum=0.5)
    first, second = (fit(model, column(1), column(1), optimizer=optimizer, schedule="one_cycle") for _ in range(2))
    assert first["lr"] == second["lr"]
    assert max(first["lr"]) == pytest.approx(0.1)
    assert (optimizer.param_groups[0]["lr"], optimizer.param_groups[0]["momentum"]) == (0.1, 0.5)


# Mistakes


@pytest.mark.parametrize("compile", [True, False])
def test_a_model_ending_in_softmax_is_refused_under_a_loss_on_logits(compile):
    with pytest.raises(ValueError, match=r"(?i)softmax"):
        fit(nn.Sequential(mlp(), nn.Softmax(1)), X, Y, compile=compile)


def test_a_column_of_predictions_is_not_broadcast_against_a_row_of_targets():
    with pytest.raises(rv.ShapeError):
        fit(constant(1), column(0, 2), np.array([0.0, 2.0]))


def test_a_label_out_of_range_changes_no_weight():
    model = seeded(mlp)
    before = weights_of(model)
    with pytest.raises(IndexError, match="3"):
        fit(model, X, Y + 1, optimizer=adam(), batch_size=16)
    assert_same_bits(before, weights_of(model))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"y": Y[:-1]}, ValueError, "x has 48 rows, but y has 47"),
        ({"y": None}, ValueError, "Targets are missing"),
        ({"x": X[:0], "y": Y[:0]}, ValueError, "no examples"),
        ({"y": np.array(["cat"] * 48)}, TypeError, "np.unique"),
        ({"x": TensorDataset(rv.tensor(X)), "y": None}, TypeError, "Wrap it in a DataLoader"),
        ({"x": loader_of(X, Y), "y": None, "batch_size": 64}, ValueError, "makes its own batches"),
        ({"x": loader_of(X, Y), "y": None, "validation": 0.2}, ValueError, "random_split"),
        ({"x": loader_of(X, Y)}, ValueError, "brings its own targets"),
        ({"x": loader_of(X), "y": None}, ValueError, r"must be \(inputs, target\)"),
        ({"x": loader_of(X, Y, batch_size=99, drop_last=True), "y": None, "loss": "mse"}, ValueError, "no batches"),
        ({"epochs": 0}, ValueError, "epochs is a whole number"),
        ({"batch_size": 2.5}, ValueError, "batch_size is a whole number"),
        ({"time_limit": -1}, ValueError, "time_limit must be above 0"),
        ({"loss": "crossentropy"}, ValueError, "cross_entropy"),
        ({"loss": nn.CrossEntropyLoss}, TypeError, r"CrossEntropyLoss\(\)"),
        ({"metrics": ["f1"]}, ValueError, "accuracy"),
        ({"metrics": {"loss": "mae"}}, ValueError, "is taken"),
        ({"metrics": lambda out, y: 1.0}, TypeError, "must return a tensor"),
        ({"metrics": lambda out, y: out.numpy()}, rv.TraceError, "compile=False"),
        ({"optimizer": "lion"}, ValueError, "adam"),
        ({"optimizer": optim.Adam(mlp().parameters())}, ValueError, "none of this model's parameters"),
        ({"schedule": "linear"}, ValueError, "one_cycle"),
        ({"schedule": optim.lr_scheduler.StepLR(optim.Adam(mlp().parameters()), 1)}, ValueError, "another optimizer"),
        ({"schedule_every": "batch"}, ValueError, "needs a schedule"),
        ({"validation": 1.5}, ValueError, "between 0 and 1"),
        ({"validation": 20}, ValueError, "validation is a fraction"),
        ({"monitor": "val_loss"}, ValueError, "need validation="),
        ({"metrics": {"own": "accuracy"}, "monitor": "own"}, ValueError, "maximize=True"),
        ({"sample_weight": -np.ones(48)}, ValueError, "none below 0"),
        ({"sample_weight": np.ones(4)}, ValueError, "sample_weight has 4"),
        ({"sample_weight": np.ones(48), "loss": lambda out, y: out.mean()}, ValueError, "a loss for each"),
        ({"class_weight": [1, 2]}, IndexError, "2 classes"),
        ({"class_weight": {"cat": 2}}, ValueError, "class numbers"),
        ({"penalty": 0.1}, TypeError, "penalty takes a function"),
        ({"augment": lambda x, rng: x[:1]}, ValueError, "a batch of 48 rows"),
        ({"resume": True}, ValueError, "checkpoint=PATH"),
    ],
)
def test_a_bad_argument_is_explained_and_changes_no_weight(options, error, message):
    model = seeded(mlp)
    before = weights_of(model)
    with pytest.raises(error, match=message):
        fit(model, **{"x": X, "y": Y} | options)
    assert_same_bits(before, weights_of(model))


def test_plain_training_imports_no_heavy_library():
    script = (
        "import sys, ranvier as rv; rv.fit(rv.nn.Linear(1, 1), [[1.0]], [[1.0]], compile=False);"
        "print(sorted({'sklearn', 'scipy', 'matplotlib', 'jinja2'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_precision_is_that_of_a_compiled_step_written_by_hand():
    x, y = rv.randn(256, 256), rv.randn(256, 256)
    ours, by_hand = (seeded(lambda: nn.Linear(256, 256)) for _ in range(2))
    fit(ours, x, y, optimizer=sgd(100), epochs=1, batch_size=None, shuffle=False, precision="bfloat16")
    rv.compile(lambda x, y: F.mse_loss(by_hand(x), y).backward(), precision="bfloat16")(x, y)
    np.testing.assert_allclose(ours.weight, by_hand.weight - 100 * by_hand.weight.grad, atol=1e-6)
    for options, message in [
        ({"precision": "half"}, "must be"),
        ({"precision": "bfloat16", "compile": False}, "needs"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(ours, x, y, **options)


@pytest.mark.parametrize(
    ("outputs", "targets", "note"), [(1, Y % 2, "targets are integers"), (3, Y.astype(float), "are not integers")]
)
def test_a_guessed_loss_that_does_not_fit_says_that_it_was_guessed(outputs, targets, note):
    with pytest.raises(rv.ShapeError, match=note):
        fit(nn.Linear(4, outputs), X, targets)


@pytest.mark.parametrize(("padding", "weights"), [(-100, [1, 2]), (0, None), (0, [1, 2])])
def test_padding_changes_no_figure_and_no_update(padding, weights):
    def trained(length):
        rv.manual_seed(0)
        model = nn.Conv1d(1, 3, 1)
        x, y = np.ones((2, 1, length)), np.full((2, length), padding)
        y[0, :2], y[1, :1] = (1, 2), 2
        options = {"loss": nn.CrossEntropyLoss(ignore_index=padding), "sample_weight": weights, "compile": False}
        history = fit(model, x, y, optimizer=sgd(1), epochs=3, **options)
        return [*history["loss"], *history["accuracy"], *model.bias.tolist()]

    assert trained(7) == pytest.approx(trained(2), abs=1e-6)


def test_a_frame_of_numbers_and_booleans_trains_as_its_array_does():
    frame = pd.DataFrame({"a": [0.5, 1, 2], "b": [True, False, True], "c": pd.array([1, 2, 3], "Int64")})
    histories = [
        fit(seeded(lambda: nn.Linear(3, 2)), x, [0, 1, 0], shuffle=False, epochs=2, compile=False)
        for x in (frame, [[0.5, 1, 1], [1, 0, 2], [2, 1, 3]])
    ]
    assert histories[0] == histories[1]


def test_the_lone_last_row_of_a_batch_sampler_joins_the_batch_before():
    rows = TensorDataset(*map(rv.tensor, blobs(33)))
    loader = DataLoader(rows, batch_sampler=BatchSampler(range(33), 32, drop_last=False))
    fit(model := noisy_mlp(), loader, epochs=1, compile=False)
    assert model[1].num_batches_tracked.item() == 1


def test_a_split_with_an_empty_part_is_refused():
    with pytest.raises(ValueError, match="one part is empty"):
        fit(mlp(), *blobs(), validation=Split(np.arange(0), np.arange(3)))
