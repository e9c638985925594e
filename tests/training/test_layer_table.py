import pytest

import ranvier as rv
from ranvier import nn
from tests.training.problems import assert_same_bits, noisy_mlp, weights_of


def counts(model, shape):
    return [layer[2:] for layer in rv.summary(model, shape).layers]


@pytest.mark.parametrize(
    ("layer", "shape", "expected"),
    [
        (nn.Linear(960, 4), 960, ((4,), 3844, 3844)),
        (nn.Linear(3, 2, bias=False), (5, 3), ((5, 2), 6, 30)),
        (nn.Linear(1024, 4704), 1024, ((4704,), 4_821_600, 4_821_600)),
        (nn.Conv2d(1, 6, 5), (1, 32, 32), ((6, 28, 28), 156, 122_304)),
        (nn.Conv2d(4, 2, 3, stride=2, groups=2), (4, 7, 7), ((2, 3, 3), 38, 38 * 9)),
        (nn.Conv1d(2, 1, 3), (2, 5), ((1, 3), 7, 21)),
        (nn.ConvTranspose2d(2, 3, 2, stride=2), (2, 2, 2), ((3, 4, 4), 27, 8 * 12 + 48)),
        (nn.BatchNorm2d(3), (3, 2, 2), ((3, 2, 2), 6, 24)),
        (nn.LayerNorm(4), (3, 4), ((3, 4), 8, 24)),
        (nn.LSTM(2, 3, batch_first=True), (5, 2), ((5, 3), 84, 420)),
        (nn.MaxPool2d(2), (1, 4, 4), ((1, 2, 2), 0, 0)),
    ],
)
def test_each_kind_of_layer_is_counted(layer, shape, expected):
    assert counts(layer, shape) == [expected]


def test_token_numbers_can_be_the_input():
    assert counts(nn.Embedding(10, 4), 3) == [((3, 4), 40, 12)]


def test_packed_sequences_are_counted():
    class Packing(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = nn.LSTM(2, 3)

        def forward(self, x):
            return self.lstm(nn.utils.rnn.pack_padded_sequence(x, [5], batch_first=True))

    assert counts(Packing(), (5, 2)) == [((5, 3), 84, 420)]


def test_shared_weights_are_parameters_once_and_connections_each_time():
    shared, tied = nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False)
    tied.weight = shared.weight
    summary = rv.summary(nn.Sequential(shared, shared, tied), 2)
    assert (summary.parameters, summary.connections) == (4, 12)


class Scaling(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale, self.inner = nn.Parameter(rv.ones(1)), nn.Linear(3, 3)

    def forward(self, x):
        return self.inner(x) * self.scale


def test_a_layer_of_ones_own_is_marked_unknown_until_it_states_its_connections():
    class Stating(Scaling):
        def count_connections(self, input, output):
            return 12 + output.numel()

    assert counts(Scaling(), 3) == [((3,), 12, 12), ((3,), 1, None)]
    assert "at least 12" in str(rv.summary(Scaling(), 3))
    assert counts(nn.Sequential(Stating()), 3) == [((3,), 13, 15)]


def test_unused_and_frozen_parameters_are_counted_and_pointed_out():
    model = Scaling()
    model.spare = nn.Linear(4, 1).requires_grad_(False)
    summary = rv.summary(model, 3)
    assert (summary.parameters, summary.trainable) == (18, 13)
    assert "not used" in str(summary) and "13 of the parameters are trainable" in str(summary)


def test_the_model_is_left_as_it_was():
    model = noisy_mlp()
    before = weights_of(model)
    rv.summary(model, 4)
    assert_same_bits(before, weights_of(model))
    assert all(module.training and not module._forward_hooks for module in model.modules())


def test_a_shape_with_the_batch_in_it_is_explained():
    with pytest.raises(rv.ShapeError, match="leaves out the batch"):
        rv.summary(nn.Conv2d(1, 2, 3), (64, 1, 8, 8))
    with pytest.raises(ValueError, match="one example"):
        rv.summary(nn.Conv2d(1, 2, 3), (-1, 1, 8, 8))
