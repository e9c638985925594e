import inspect
import io
import tracemalloc

import pytest

import ranvier as rv
from ranvier import nn
from ranvier.io import FormatError, kinds, modules
from tests.io.test_files import assert_same, round_trip


class Net(nn.Module):
    def __init__(self, outputs=2):
        super().__init__()
        self.layers = [nn.Linear(3, 3), nn.Linear(3, outputs)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def assert_rebuilt(model):
    loaded = round_trip(model)
    assert (type(loaded), repr(loaded)) == (type(model), repr(model))
    assert_same(loaded.state_dict(keep_vars=True), model.state_dict(keep_vars=True))
    assert [part.training for part in loaded.modules()] == [part.training for part in model.modules()]
    return loaded


def test_a_sequential_comes_back_without_the_users_code():
    block = nn.Residual(nn.Sequential(nn.Conv2d(4, 6, 3, padding="same", groups=2)), nn.Conv2d(4, 6, 1, bias=False))
    features = [nn.Conv2d(1, 4, (3, 2), 2), nn.BatchNorm2d(4, momentum=None), nn.PReLU(4), block, nn.MaxPool2d(2)]
    model = nn.Sequential({"features": nn.Sequential(*features), "flat": nn.Flatten(), "out": nn.Linear(24, 3)})
    images = rv.randn(5, 1, 9, 8)
    model(images)
    model.features.eval()
    model.out.bias.requires_grad_(False)
    assert assert_rebuilt(model)(images).tolist() == model(images).tolist()


@pytest.mark.parametrize("name", [name for name in modules.LAYERS if not name.startswith("Transformer")])
def test_every_layer_but_the_transformers_can_be_rebuilt(name):
    special = {"unflattened_size": (2, 2), "body": nn.Tanh(), "module": nn.Tanh()}
    arguments = inspect.signature(modules.LAYERS[name]).parameters.values()
    required = [x.name for x in arguments if x.default is x.empty and x.kind is x.POSITIONAL_OR_KEYWORD]
    extra = {"scale_factor": 2} if name.startswith("Upsampl") else {}
    assert_rebuilt(modules.LAYERS[name](**{key: special.get(key, 2) for key in required}, **extra))


@pytest.mark.parametrize("kind", ["lenet5"])
def test_every_zoo_model_can_be_rebuilt(kind):
    assert_rebuilt(kinds.class_of(kind, kinds.MODELS)())


def test_a_double_model_stays_double():
    assert_rebuilt(nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)).double())


def test_tied_weights_and_repeated_layers_stay_tied():
    twice = nn.Linear(2, 2)
    model = nn.Sequential(nn.Embedding(5, 2), twice, twice, nn.Linear(2, 5))
    model[3].weight = model[0].weight
    loaded = round_trip(model)
    assert loaded[3].weight is loaded[0].weight and loaded[1].bias is loaded[2].bias
    assert loaded(rv.tensor([1])).tolist() == model(rv.tensor([1])).tolist()


def test_saving_and_loading_draw_no_random_numbers():
    model, before = nn.Linear(2, 2), rv.get_rng_state().tolist()
    round_trip(model)
    assert rv.get_rng_state().tolist() == before


@pytest.mark.parametrize("target", [Net, Net()], ids=["class", "instance"])
@pytest.mark.parametrize("saved", [lambda model: model, Net.state_dict], ids=["model", "state dict"])
def test_the_users_own_class_is_filled(path, saved, target):
    rv.save(saved(model := Net()), path)
    assert_same(rv.load(path, module=target).state_dict(), model.state_dict())


def test_the_one_model_in_a_checkpoint_is_filled(path):
    rv.save({"epoch": 3, "model": (model := Net())}, path)
    target = Net()
    assert rv.load(path, module=target) == {"epoch": 3, "model": target}
    assert_same(target.state_dict(), model.state_dict())


def with_extra_parameter():
    layer = nn.Linear(2, 2)
    layer.gain = nn.Parameter(rv.ones(1))
    return layer


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: nn.Sequential(nn.ReLU(), Net()), "Net is not one of"),
        (lambda: type("Linear", (nn.Linear,), {})(2, 2), "Linear is not one of"),
        (lambda: nn.Residual(rv.tanh, nn.Linear(2, 2)), "given a function"),
        (lambda: nn.TransformerEncoderLayer(2, 1, 4), "TransformerEncoderLayer"),
        (lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(2, 1, 4), 2), "not enough to build it"),
        (with_extra_parameter, "changed after it was built"),
    ],
)
def test_a_model_that_needs_the_users_code_says_so_and_loads_with_it(path, make, reason):
    rv.save(model := make(), path)
    with pytest.raises(TypeError, match=f"(?s){reason}.*module=model"):
        rv.load(path)
    assert_same(rv.load(path, module=make()).state_dict(), model.state_dict())


@pytest.mark.parametrize(
    ("contents", "message"),
    [(Net(5), "does not fit"), ([Net(), Net()], "has 2"), ({"epoch": 1, "model": Net().state_dict()}, "'epoch'")],
)
def test_a_file_that_does_not_fit_leaves_the_model_untouched(path, contents, message):
    rv.save(contents, path)
    before = round_trip((model := Net()).state_dict())
    with pytest.raises((RuntimeError, ValueError), match=message):
        rv.load(path, module=model)
    assert_same(model.state_dict(), before)


def test_a_class_outside_the_tables_is_never_built(path, monkeypatch):
    rv.save(nn.ReLU(), path)
    monkeypatch.delitem(modules.LAYERS, "ReLU")
    with pytest.raises(FormatError, match="called 'ReLU'"):
        rv.load(path)


def test_a_model_trained_by_a_compiled_step_is_saved_as_it_now_is():
    model = round_trip(nn.Sequential(nn.Conv2d(3, 5, 3), nn.Flatten(), nn.Linear(20, 2)))
    optimizer, images, before = rv.optim.SGD(model.parameters(), lr=0.1), rv.randn(4, 3, 4, 4), model[0].weight.tolist()

    @rv.compile
    def step(images):
        optimizer.zero_grad()
        model(images).sum().backward()
        optimizer.step()

    step(images)
    step(images)
    assert assert_rebuilt(model)[0].weight.tolist() != before


def test_a_compiled_model_is_saved_as_the_model_itself():
    model = nn.Sequential(nn.Linear(2, 2))
    for compiled in (rv.compile(model), nn.Sequential(rv.compile(model[0]))):
        assert_same(round_trip(compiled).state_dict(), model.state_dict())


def test_saving_and_loading_make_no_weights_of_their_own():
    model = nn.Linear(1000, 1000)
    size, file = model.weight.numel() * 4, io.BytesIO()
    rv.save(model, file)

    def peak(action):
        tracemalloc.start()
        try:
            action()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(lambda: modules.SavedModule.of(model)) < size / 10
    assert peak(lambda: rv.load(io.BytesIO(file.getbuffer()))) < 3.5 * size  # The file, its bytes and the arrays.


def test_a_buffer_that_is_not_saved_is_worked_out_in_the_models_type():
    model = kinds.class_of("lenet5", kinds.MODELS)().double()
    assert_same(round_trip(model).C3.wiring, model.C3.wiring)
