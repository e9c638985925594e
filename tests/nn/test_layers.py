"""What the comparison with PyTorch cannot show: random layers, our own additions, hard numbers and mistakes."""

import math

import numpy as np
import pytest

import ranvier as rv
from ranvier import nn
from ranvier.nn import functional as F
from ranvier.nn.utils import rnn
from tests.nn.oracle import assert_close


def value_and_gradient(run, function, values):
    x = rv.tensor(values, requires_grad=True)

    @run
    def step():
        y = function(x)
        y.sum().backward()
        return y

    return step().detach().numpy(), x.grad.numpy()


@pytest.mark.parametrize("loss", [F.mse_loss, F.l1_loss, F.huber_loss, F.binary_cross_entropy_with_logits])
def test_a_column_against_a_row_is_a_shape_error(loss, run):
    with pytest.raises(rv.ShapeError, match=r"shape \(2, 1\), but got \(2,\).\nWrite target.reshape\(-1, 1\)"):
        run(lambda x, y: loss(x, y))(rv.tensor([[0.0], [2.0]]), rv.tensor([0.0, 2.0]))


def test_a_repeated_embedding_row_collects_every_gradient(run):
    _, gradient = value_and_gradient(run, lambda table: F.embedding(rv.tensor([3, 3, 3]), table), [[1.0]] * 5)
    assert gradient.ravel().tolist() == [0, 0, 0, 3, 0]


@pytest.mark.parametrize("f", [F.sigmoid, F.tanh, F.softplus, F.logsigmoid, F.elu, F.selu, F.silu, F.mish, F.gelu])
def test_saturated_activations_have_finite_values_and_gradients(f, run):
    assert np.isfinite(value_and_gradient(run, f, [-1e4, -100.0, 100.0, 1e4])).all()


def test_a_confident_mistake_has_its_exact_loss(run):
    loss, gradient = value_and_gradient(run, lambda x: F.cross_entropy(x, rv.tensor([1])), [[200.0, -200.0]])
    assert loss == 400
    np.testing.assert_allclose(gradient, [[1, -1]], atol=1e-30)


@pytest.mark.parametrize("target", [[0], [[0.5, 0.0, 0.5]]])
def test_a_class_masked_with_minus_infinity_costs_nothing(target, run):
    loss, gradient = value_and_gradient(run, lambda x: F.cross_entropy(x, rv.tensor(target)), [[1, -math.inf, 1]])
    assert loss == pytest.approx(math.log(2))
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize(
    "layer", [nn.ReLU(), nn.LeakyReLU(), nn.Step(), nn.MaxPool2d(2), nn.MaxPool2d(3, 1, 1)], ids=repr
)
def test_nan_stays_nan(layer, run):
    assert np.isnan(run(lambda x: layer(x))(rv.tensor([[[[5, math.nan], [7, -1]]]])).numpy()).any()


@pytest.mark.parametrize(("layer", "dim"), [(nn.BatchNorm1d(64), 0), (nn.LayerNorm(64), 1)], ids=repr)
def test_normalising_values_with_a_large_mean_does_not_cancel(layer, dim, run):
    x = np.random.default_rng(0).normal(1e4, 1, (64, 64)).astype(np.float32)
    exact = (x - x.mean(dim, float, keepdims=True)) / x.std(dim, float, keepdims=True)
    np.testing.assert_allclose(run(lambda x: layer(x))(x).detach(), exact, atol=5e-3)


def test_an_empty_batch_passes_through_and_teaches_nothing(run):
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 3))
    y, _ = value_and_gradient(run, model, np.zeros((0, 1, 6, 6), np.float32))
    assert y.shape == (0, 3)
    assert model[1].running_var.tolist() == [1, 1]
    assert not any(parameter.grad.any() for parameter in model.parameters())


@pytest.mark.parametrize(
    ("activation", "loss"),
    [
        (nn.Softmax(1), nn.CrossEntropyLoss()),
        (lambda x: x.softmax(-1)[:, None].squeeze(1), F.cross_entropy),
        (lambda x: (e := x.exp()) / e.sum(1, keepdim=True), F.cross_entropy),
        (nn.Softmax(1), F.nll_loss),
        (lambda x: x.sigmoid()[:, 0], nn.BCEWithLogitsLoss()),
    ],
)
def test_probabilities_given_to_a_loss_on_logits_are_refused(activation, loss, run):
    layer = nn.Linear(2, 3)
    with pytest.raises(ValueError, match=r"but got the output of (softmax|sigmoid)"):
        run(lambda x, y: loss(activation(layer(x)), y))(rv.ones(2, 2), rv.tensor([0, 1]))


def test_a_softmax_is_seen_through_a_compiled_model():
    model, x, labels = nn.Sequential(nn.Linear(2, 3), nn.Softmax(1)), rv.randn(2, 2), rv.tensor([0, 1])
    assert_close(F.cross_entropy(rv.compile(model[0])(x), labels), F.cross_entropy(model[0](x), labels), 1e-6)
    with pytest.raises(ValueError, match="output of softmax"):
        F.cross_entropy(rv.compile(model)(x), labels)


def test_log_probabilities_and_scaled_scores_are_not_mistaken_for_probabilities():
    x, y = rv.randn(4, 3, requires_grad=True), rv.tensor([0, 1, 2, 0])
    for logits in x.log_softmax(1), x.softmax(1).log(), (2 * x) / 2:
        assert_close(F.cross_entropy(logits, y), F.cross_entropy(x, y), 1e-6)


@pytest.mark.parametrize("label", [3, -1])
def test_a_label_or_index_out_of_range_is_an_index_error(label, run):
    for function in (lambda y: F.cross_entropy(rv.zeros(2, 3), y), lambda y: F.embedding(y, rv.zeros(3, 2))):
        with pytest.raises(IndexError, match=f"{label} is out of range: it must be from 0 to 2"):
            run(function)(rv.tensor([0, label]))


def test_batch_norm_refuses_to_train_on_one_row_but_predicts_it(run):
    norm = nn.BatchNorm1d(2, eps=0)
    call = run(lambda x: norm(x))
    with pytest.raises(rv.ShapeError, match=r"model\.eval\(\)"):
        call(rv.ones(1, 2))
    assert norm.num_batches_tracked.item() == 0
    norm.eval()
    assert call(rv.ones(1, 2)).tolist() == [[1, 1]]


def test_dropout_is_fresh_each_call_repeatable_and_follows_its_rate(run):
    layer, x = nn.Dropout(0.25), rv.ones(100, 100)
    call = run(lambda x: layer(x))
    rv.manual_seed(1)
    first, second = call(x).numpy(), call(x).numpy()
    assert not np.array_equal(first, second)
    assert np.unique(first) == pytest.approx([0, 4 / 3])
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.02)
    rv.manual_seed(1)
    assert np.array_equal(layer(x), first)
    for layer.p in (0.6, 1.0, 0.0):
        assert (call(x).numpy() == 0).mean() == pytest.approx(layer.p, abs=0.02)


@pytest.mark.parametrize(("layer", "shape"), [(nn.Dropout1d(), (8, 8, 9)), (nn.Dropout2d(), (8, 8, 3, 3))])
def test_channel_dropout_keeps_or_drops_whole_channels(layer, shape):
    rv.manual_seed(0)
    assert set(layer(rv.ones(shape)).flatten(2).sum(2).flatten().tolist()) == {0, 18}


def test_recurrent_dropout_acts_between_layers_in_training_only():
    x, single, stacked = rv.ones(3, 2, 4), nn.GRU(4, 4, dropout=0.5), nn.GRU(4, 4, 2, dropout=0.5)
    assert_close(single(x), single(x), 0)
    assert not np.array_equal(stacked(x)[0].detach(), stacked(x)[0].detach())
    assert_close(stacked.eval()(x), stacked(x), 0)


@pytest.mark.parametrize("kind", [nn.RNN, nn.LSTM, nn.GRU])
def test_padding_changes_no_output_state_or_gradient(kind, run):
    rv.manual_seed(0)
    layer = kind(3, 4, 2, batch_first=True, bidirectional=True).double()
    sequences = [rv.randn(length, 3, dtype=rv.float64) for length in (2, 4, 1)]

    def final(state):
        return state[1] if kind is nn.LSTM else state

    @run
    def together(padded, lengths):
        output, state = layer(padded, lengths=lengths)
        return output, final(state), rv.autograd.grad(output.sum() + final(state).sum(), list(layer.parameters()))

    outputs, states = zip(*map(layer, sequences))
    output, state = rnn.pad_sequence(outputs, batch_first=True), rv.stack([final(s) for s in states], 1)
    expected = output, state, rv.autograd.grad(output.sum() + state.sum(), list(layer.parameters()))
    assert_close(together(rnn.pad_sequence(sequences, True, math.nan), rv.tensor([2, 4, 1])), expected, 1e-12)


def test_a_packed_sequence_gives_pytorchs_packed_form_and_pads_to_its_longest():
    packed = rnn.pack_padded_sequence(rv.tensor([[1, 0, 0], [2, 3, 0]]), [1, 2], batch_first=True)
    assert [part.tolist() for part in packed] == [[2, 1, 3], [2, 1], [1, 0], [1, 0]]
    assert rnn.pad_packed_sequence(packed, True, -1)[0].tolist() == [[1, -1], [2, 3]]
    assert rnn.pad_packed_sequence(packed, total_length=4)[0].shape == (4, 2)
    with pytest.raises(rv.TraceError, match="Pass total_length"):
        rv.compile(lambda x, n: rnn.pad_packed_sequence(rnn.pack_padded_sequence(x, n)))(packed.padded, packed.lengths)


def test_step_hinge_and_residual_follow_their_formulas():
    x = rv.tensor([-2.0, 0.0, 1e-6, 0.5, 3.0], requires_grad=True)
    assert nn.Step()(x).tolist() == [0, 0, 1, 1, 1]
    assert nn.HingeLoss(reduction="none")(x, rv.tensor([1, 1, -1, 1, 1])).tolist() == pytest.approx(
        [3, 1, 1 + 1e-6, 0.5, 0]
    )
    assert_close(nn.Residual(nn.ReLU())(x), x + x.relu(), 0)
    assert_close(nn.Residual(nn.ReLU(), nn.Tanh())(x), x.tanh() + x.relu(), 0)


def test_pretrained_embeddings_are_copied_and_frozen():
    table = nn.Embedding.from_pretrained(np.eye(3))
    assert table(np.array([2])).tolist() == [[0, 0, 1]]
    assert not table.weight.requires_grad


def test_float64_data_takes_the_type_of_the_weights():
    for layer in nn.Linear(3, 3), nn.Conv1d(3, 3, 1), nn.BatchNorm1d(3), nn.LayerNorm(3):
        assert F.mse_loss(layer(np.ones((3, 3, 3))), np.ones((3, 3, 3))).dtype == rv.float32


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("Linear(3, 2)(np.ones((2, 3), np.uint8))", "Expected floats, but got uint8"),
        ("Linear(3, 2)(ones(2, 4))", r"^Linear expects 3 inputs, but got shape \(2, 4\).\nGive it in_features=4"),
        ("Linear(1, 2)(ones(5))", r"x.reshape\(-1, 1\)"),
        ("Conv2d(1, 2, 3)(ones(8, 5, 5))", r"x.unsqueeze\(1\)"),
        ("Conv2d(3, 2, 3)(ones(1, 5, 5, 3))", r"x.movedim\(-1, -3\)"),
        ("Conv2d(1, 2, 5)(ones(1, 1, 4, 4))", r"filters, which span \(5, 5\)"),
        ("Conv2d(1, 2, 3)(ones(1, 25))", r"\(batch, channels, height, width\)"),
        ("Conv2d(3, 2, 3, groups=2)", "must divide"),
        ("Conv2d(1, 2, 3, stride=2, padding='same')", "needs a stride of 1"),
        ("Conv2d(1, 2, 3, stride=0)", "stride must be"),
        ("ConvTranspose2d(1, 1, 2, output_padding=1)(ones(1, 1, 2, 2))", "less than the stride"),
        ("MaxPool2d(3)(ones(1, 1, 2, 2))", "^MaxPool2d expects an input no smaller"),
        ("MaxPool2d(2, padding=2)(ones(1, 1, 4, 4))", "at most half"),
        ("BatchNorm2d(3)(ones(2, 4, 2, 2))", "3 channels, but got 4"),
        ("BatchNorm1d(3)(ones(2, 3, 2, 2))", r"\(batch, features\) or"),
        ("InstanceNorm2d(3)(ones(2, 4, 2, 2))", "3 channels"),
        ("LayerNorm(3)(ones(3, 2))", r"ends in \(3,\)"),
        ("Dropout(1.5)", "from 0 to 1"),
        ("Embedding(3, 2, max_norm=1)", "max_norm"),
        ("Upsample()(ones(1, 1, 2, 2))", "either size or scale_factor"),
        ("Residual(Linear(2, 1))(ones(3, 2))", "both paths"),
        ("LSTM(3, 2)(ones(4, 2, 5))", r"^LSTM expects \(steps, batch, 3\)"),
        ("LSTM(3, 2)(ones(4, 2, 3), ones(1, 2, 2))", r"a pair of tensors, \(h, c\)"),
        ("GRU(3, 2)(ones(4, 2, 3), ones(1, 5, 2))", r"state of shape \(1, 2, 2\)"),
        ("GRU(3, 2)(ones(4, 2, 3), lengths=[4, 5])", "from 1 to 4"),
        ("CrossEntropyLoss()(ones(2, 3), ones(2))", r"\.long\(\)"),
        ("CrossEntropyLoss()(ones(2, 3), ones(2, 1).long())", r"labels of shape \(2,\)"),
        ("CrossEntropyLoss(ones(2))(ones(2, 3), ones(2).long())", "each of 3 classes"),
        ("MSELoss(reduction='average')(ones(2), ones(2))", "reduction must be one of"),
        ("BCELoss()(2 * ones(2), ones(2))", "Predictions must be from 0 to 1, but got 2"),
        ("BCELoss()(ones(2), -ones(2))", "Targets must be from 0 to 1"),
        ("HingeLoss()(ones(2), 0 * ones(2))", "must be -1 or 1"),
        ("GaussianNLLLoss()(ones(2), ones(2), -1.0)", "variance is negative"),
    ],
)
def test_a_mistake_gets_an_error_that_names_it(source, message):
    with pytest.raises((ValueError, TypeError), match=message):
        eval(source, {**vars(nn), "ones": rv.ones, "np": np})
