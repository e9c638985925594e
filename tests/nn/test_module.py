import copy
import pickle
from collections import OrderedDict

import numpy as np
import pytest
import torch

import ranvier as rv
from ranvier import nn, optim
from tests.nn.oracle import assert_close, twins


class Listed(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = [nn.Linear(2, 3), nn.Tanh()]
        self.heads = {"main": (nn.Linear(3, 1), nn.Dropout(0))}
        self.offsets = [nn.Parameter(rv.zeros(1))]

    def forward(self, x):
        for layer in (*self.layers, *self.heads["main"]):
            x = layer(x)
        return x + self.offsets[0]


def tangle(lib):
    """Shared layers, tied weights, buffers, every container, and plain lists of parts that have names already."""
    nn = lib.nn
    model, shared = nn.Module(), nn.Linear(2, 2)
    model.blocks = [shared, nn.BatchNorm1d(2)]
    model.body = nn.Sequential(OrderedDict(first=shared, norm=model.blocks[1], again=shared))
    model.register_buffer("count", lib.zeros(1))
    model.register_buffer("scratch", lib.zeros(1), persistent=False)
    model.register_parameter("absent", None)
    model.scale = nn.Parameter(lib.ones(2))
    model.heads = nn.ModuleDict({"a": nn.ModuleList([nn.Linear(2, 2), nn.ReLU()])})
    model.heads["a"][0].weight = shared.weight
    model.extras = nn.ParameterList([nn.Parameter(lib.ones(1)), lib.zeros(2)])
    model.named = nn.ParameterDict({"gain": nn.Parameter(lib.ones(1))})
    model.decayed = [model.scale, shared.weight]
    model.body.norm.owner = [model]
    return model


@pytest.mark.parametrize("listing", ["named_parameters", "named_buffers", "named_modules", "named_children"])
def test_parts_are_listed_as_pytorch_lists_them(listing):
    ours, theirs = ([name for name, _ in getattr(model, listing)()] for model in twins(tangle))
    assert ours == theirs


def test_apply_and_eval_reach_every_module_children_first():
    ours, theirs = visits = [], []
    for model, seen in zip(twins(tangle), visits):
        model.eval().apply(lambda module, seen=seen: seen.append((type(module).__name__, module.training)))
    assert ours == theirs


def test_layers_in_plain_lists_and_dicts_are_trained_and_saved(run):
    rv.manual_seed(0)
    model, x = Listed(), np.eye(2, dtype=np.float32)
    before, optimizer = copy.deepcopy(model.state_dict()), optim.SGD(model.parameters(), 0.1)

    @run
    def step():
        optimizer.zero_grad()
        nn.functional.mse_loss(model(x), rv.ones(2, 1)).backward()
        optimizer.step()

    step()
    assert list(before) == ["offsets.0", "layers.0.weight", "layers.0.bias", "heads.main.0.weight", "heads.main.0.bias"]
    assert not any(np.array_equal(tensor, before[name]) for name, tensor in model.state_dict().items())
    fresh = Listed().eval()
    fresh.load_state_dict(model.state_dict())
    assert_close(fresh(x), model(x), 0)
    assert not fresh.heads["main"][1].training


def test_long_lists_are_searched_if_they_hold_layers():
    model = nn.Module()
    model.layers, model.memory = [nn.PReLU() for _ in range(300)], [(n, [n]) for n in range(300)]
    assert len(list(model.parameters())) == 300


def test_a_state_dict_follows_training_and_a_copy_does_not():
    layer = nn.Linear(2, 2)
    live, snapshot = layer.state_dict(), copy.deepcopy(layer.state_dict())
    layer.bias.data += 1
    assert_close(live["bias"], snapshot["bias"] + 1, 0)


@pytest.mark.parametrize("convert", [lambda x: x, lambda x: x.detach(), lambda x: x.detach().half().numpy()])
def test_pytorch_parameters_tensors_and_arrays_load(convert):
    ours, theirs = nn.Linear(3, 2), torch.nn.Linear(3, 2).half().float()
    ours.load_state_dict({name: convert(x) for name, x in theirs.named_parameters()})
    assert_close(ours.state_dict(), theirs.state_dict(), 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.pop("1.bias"), r"Missing keys: \['1.bias'\]"),
        (lambda state: state.update(extra=0), r"Unexpected keys: \['extra'\]"),
        (lambda state: state.update({"1.bias": np.zeros(1)}), r"1.bias has shape \(2,\) in the model, but \(1,\)"),
        (lambda state: state.update({"1.bias": "text"}), "text"),
    ],
)
def test_a_failed_load_leaves_the_model_untouched(change, message):
    model, other = (nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)) for _ in range(2))
    before, state = copy.deepcopy(model.state_dict()), other.state_dict()
    change(state)
    with pytest.raises((RuntimeError, ValueError), match=message):
        model.load_state_dict(state)
    assert_close(model.state_dict(), before, 0)


def test_a_lenient_load_reports_keys_and_old_files_need_no_batch_count():
    norm = nn.BatchNorm1d(1)
    assert norm.load_state_dict({"weight": [3], "running_var": [2], "running_mean": [1], "x": 0}, strict=False) == (
        ["bias"],
        ["x"],
    )
    assert norm.weight.item() == 3


def test_two_layers_can_swap_weights_through_their_own_state_dict():
    model = nn.Sequential(nn.PReLU(init=1), nn.PReLU(init=2))
    model.load_state_dict(dict(zip(["1.weight", "0.weight"], model.state_dict().values())))
    assert [p.item() for p in model.parameters()] == [2, 1]


def test_converting_keeps_parameters_and_their_gradients_and_leaves_counts_alone():
    norm = nn.BatchNorm1d(2)
    weight = norm.weight
    norm(rv.randn(3, 2)).sum().backward()
    assert norm.double().to("cpu").weight is weight
    assert weight.dtype == weight.grad.dtype == norm.running_var.dtype == rv.float64
    assert norm.num_batches_tracked.dtype == rv.int64
    assert norm.float().weight.dtype == rv.float32
    with pytest.raises(TypeError, match="must stay floats"):
        norm.to(rv.int64)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_is_independent_and_keeps_its_ties(clone):
    model = tangle(rv)
    twin = clone(model)
    twin.scale.data += 1
    assert model.scale.tolist() == [1, 1]
    assert twin.heads["a"][0].weight is twin.body.first.weight
    assert list(twin.state_dict()) == list(model.state_dict())


def test_a_parameter_owns_its_values_and_is_not_replaced_by_accident():
    array, layer = np.ones((1, 1), np.float32), nn.Linear(1, 1)
    layer.weight = nn.Parameter(rv.from_numpy(array))
    layer.weight.data += 1
    assert array.item() == 1
    with pytest.raises(TypeError, match="neither trained nor saved"):
        layer.weight = layer.weight * 2


def test_hooks_see_and_replace_values_until_they_are_removed(run):
    layer, x = nn.ReLU(), rv.tensor([-1.0, 2.0])
    call = run(lambda x: layer(x))
    assert call(x).tolist() == [0, 2]
    handle = layer.register_forward_hook(lambda module, args, output: output + args[0])
    with layer.register_forward_pre_hook(lambda module, args: -args[0]):
        assert call(x).tolist() == [2, -2]
    assert call(x).tolist() == [-1, 4]
    handle.remove(), handle.remove()
    assert call(x).tolist() == [0, 2]


def test_a_sequential_is_edited_like_a_list():
    a, b, c, d = (nn.Linear(1, 1) for _ in range(4))
    model = nn.Sequential(a, b).append(c).insert(0, d)
    assert list(model) == [d, a, b, c]
    assert list(model[2:].append(a)) == [b, c, a]
    assert list(model[3:].state_dict()) == ["3.weight", "3.bias"]
    model[-1] = d
    assert model.pop(1) is a
    assert list(model + model[:1]) == [d, b, d, d]
    assert model.get_submodule("1") is b
    with pytest.raises(TypeError, match=r"Unpack a list with \*"):
        nn.Sequential([a, b])


def test_a_model_prints_its_layers_and_their_settings():
    model = nn.Sequential(nn.Conv2d(1, 6, 5, bias=False), nn.Residual(nn.Dropout(0.1)))
    assert repr(model).splitlines() == [
        "Sequential(",
        "  (0): Conv2d(in_channels=1, out_channels=6, kernel_size=(5, 5), bias=False)",
        "  (1): Residual(",
        "    (body): Dropout(p=0.1)",
        "  )",
        ")",
    ]


def test_a_shape_error_names_the_layer_and_the_repair(run):
    model = nn.Sequential(OrderedDict(features=nn.Sequential(nn.ReLU(), nn.Linear(400, 10))))
    with pytest.raises(rv.ShapeError) as caught:
        run(lambda x: model(x))(rv.zeros(64, 16, 5, 5))
    expected = "features.1 (Linear) expects 400 inputs, but got shape (64, 16, 5, 5).\nPut nn.Flatten() before it."
    assert str(caught.value) == expected


def test_a_shape_error_in_a_users_own_forward_names_the_module():
    class Squash(nn.Module):
        def forward(self, x):
            return x.view(-1, 7)

    with pytest.raises(rv.ShapeError, match=r"^In 0 \(Squash\): Shape \(2, 3\)"):
        nn.Sequential(Squash())(rv.zeros(2, 3))


def test_a_layer_is_made_on_the_device_that_it_is_given():
    assert nn.Linear(2, 3, device="xla").weight.device == rv.device("xla")
