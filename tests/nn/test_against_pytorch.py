"""Every layer and loss from one table: results, gradients, state and starting weights, beside PyTorch's."""

from typing import NamedTuple

import numpy as np
import pytest
import torch

import ranvier as rv
from tests.nn.oracle import arrays, assert_close, leaves, runner, twins

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
rng = np.random.default_rng(0)


class Case(NamedTuple):
    """Source text that builds a module from `nn`, and its inputs. A tuple is the shape of a random float input."""

    source: str
    inputs: tuple
    call: str = "m(*x)"

    def build(self, library):
        return eval(self.source, {**vars(library.nn), "lib": library})

    def caller(self, library):
        names = {"F": library.nn.functional, "rnn": library.nn.utils.rnn, "lib": library}
        return eval(f"lambda m, x: ({self.call})", names)


def case(source, *inputs, call="m(*x)"):
    return Case(source, tuple(rng.normal(size=x) * 2 if isinstance(x, tuple) else x for x in inputs), call)


def function(call, *inputs):
    return case("Identity()", *inputs, call=call)


IMAGES, SEQUENCES, STEPS, ROWS = (2, 4, 7, 6), (2, 4, 9), (5, 3, 4), (6, 4)
LABELS, IGNORED = np.array([0, 3, 1, 1, 2, 0]), np.array([0, -100, 1, -100, 2, 0])
CHANCES, SIGNS = rng.dirichlet(np.ones(4), 6), rng.choice([-1, 1], ROWS)
KINKS, LENGTHS = np.array([-100, -6, -1, 0, 1, 6, 100.0]), np.array([2, 5, 3])
TIES = rng.integers(0, 2, IMAGES).astype(float)
BARRED, PADDING = np.triu(np.ones((5, 5), bool), 1), np.arange(5) >= LENGTHS[:, None]
WEIGHTS = "lib.tensor([1, 2, 0.5, 3])"
PACKED = "(lambda y, h: (rnn.pad_packed_sequence(y), h))(*m(rnn.pack_padded_sequence(*x, enforce_sorted=False)))"
ACTIVATIONS = [
    *("ReLU()", "ReLU6()", "LeakyReLU(0.2)", "PReLU()", "ELU(0.7)", "SELU()", "GELU()", "GELU('tanh')", "SiLU()"),
    *("Mish()", "Softplus()", "Softplus(2, 5)", "Sigmoid()", "Tanh()", "LogSigmoid()", "Softsign()", "Hardtanh()"),
    *("Softmax(0)", "LogSoftmax(0)"),
]

CASES = [
    *(case(source, np.concatenate([KINKS, rng.normal(size=12)])) for source in ACTIVATIONS),
    case("PReLU(4)", IMAGES),
    *(
        case(f"Sequential(Linear(4, 4), {source})", ROWS, call="(lambda h: (m[1](h), h))(m[0](x[0] * 1))")
        for source in ("ReLU(True)", "LeakyReLU(0.2, True)", "ELU(inplace=True)", "Dropout(1.0, True)")
    ),
    case("MSELoss(size_average=False)", ROWS, ROWS),
    case("CrossEntropyLoss(reduce=False)", ROWS, LABELS),
    function("F.nll_loss(*x, size_average=False)", ROWS, LABELS),
    function("F.smooth_l1_loss(*x)", (1, 3), (3,)),
    case("TripletMarginLoss(2)", ROWS, ROWS, ROWS),
    case("CosineSimilarity(0)", ROWS, ROWS),
    case("Sequential(PixelShuffle(2), UpsamplingBilinear2d(9), UpsamplingNearest2d(scale_factor=2))", IMAGES),
    case("DataParallel(Linear(4, 3))", ROWS),
    case(
        "Transformer(4, 2, 1, 2, 6, dropout=0)",
        *(STEPS, (2, 3, 4), PADDING),
        call="m(*x[:2], tgt_mask=m.generate_square_subsequent_mask(2) < 0, memory_key_padding_mask=x[2])",
    ),
    case("Softmax()", ROWS),
    case("Linear(4, 3)", ROWS),
    case("Linear(4, 3, bias=False)", STEPS),
    case("Linear(4, 3)", (4,)),
    case("Sequential(Flatten(), Unflatten(1, (-1, 6)), Identity(3))", IMAGES),
    case("Conv1d(4, 6, 3, stride=2, padding=1)", SEQUENCES),
    case("Conv1d(4, 6, 4, padding='same', groups=2)", (4, 9)),
    case("Conv2d(4, 5, 3, padding='valid')", IMAGES),
    case("Conv2d(4, 6, (3, 2), stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=2, bias=False)", IMAGES),
    case("Conv2d(4, 4, (2, 3), padding='same', dilation=(1, 2), groups=4)", IMAGES),
    case("Conv2d(4, 2, 3, padding=(1, 2), padding_mode='reflect')", IMAGES),
    case("Conv2d(4, 2, 2, padding='same', padding_mode='circular')", (4, 7, 6)),
    case("ConvTranspose1d(4, 2, 3, stride=2, output_padding=1)", SEQUENCES),
    case("ConvTranspose2d(4, 3, 4, 2, 1, bias=False)", IMAGES),
    case("ConvTranspose2d(4, 6, (3, 2), (3, 2), (1, 0), (2, 1), groups=2, dilation=(1, 2))", IMAGES),
    case("MaxPool1d(3, 2, 1)", SEQUENCES),
    case("MaxPool2d(2)", IMAGES),
    case("MaxPool2d(2, padding=1)", TIES),
    case("MaxPool2d(3, 2, 1)", TIES),
    case("MaxPool2d((3, 2), 2, ceil_mode=True)", (4, 8, 7)),
    case("MaxPool2d(2, (1, 2), (1, 0), dilation=2, return_indices=True)", IMAGES),
    case("MaxUnpool2d(2)", IMAGES, call="m(*F.max_pool2d(x[0], 2, return_indices=True))"),
    case("AvgPool1d(2)", SEQUENCES),
    case("AvgPool2d(2)", IMAGES),
    case("AvgPool2d(3, 2, 1, ceil_mode=True)", IMAGES),
    case("AvgPool2d(3, 1, 1, count_include_pad=False)", IMAGES),
    case("AvgPool2d(2, padding=1, ceil_mode=True, divisor_override=3)", IMAGES),
    case("AdaptiveAvgPool1d(4)", SEQUENCES),
    case("AdaptiveAvgPool2d(1)", IMAGES),
    case("AdaptiveAvgPool2d((None, 2))", IMAGES),
    case("AdaptiveMaxPool1d(3)", SEQUENCES),
    case("AdaptiveMaxPool2d((3, 4))", TIES),
    case("Upsample(scale_factor=2)", IMAGES),
    case("Upsample(scale_factor=(1.7, 0.6))", IMAGES),
    case("Upsample(13, mode='linear')", SEQUENCES),
    case("Upsample(scale_factor=1.5, mode='bilinear')", IMAGES),
    case("Upsample((9, 4), mode='bilinear', align_corners=True)", IMAGES),
    case("Upsample((9, 8), mode='bicubic')", IMAGES),
    case("Sequential(ZeroPad2d(1), ReflectionPad2d((1, 2, 0, 1)), ReplicationPad2d(1), ConstantPad2d(1, 3))", IMAGES),
    case("ConstantPad1d((2, -1), 0.5)", SEQUENCES),
    case("BatchNorm1d(4)", ROWS),
    case("BatchNorm1d(4, momentum=None)", SEQUENCES, call="m(x[0]), m(x[0] * 2)"),
    case("BatchNorm1d(4, affine=False)", ROWS, call="m(x[0]), m.eval()(x[0])"),
    case("BatchNorm2d(4, eps=0.1, momentum=0.3)", IMAGES),
    case("BatchNorm2d(4).eval()", IMAGES),
    case("BatchNorm2d(4, track_running_stats=False).eval()", IMAGES),
    case("LayerNorm(4)", STEPS),
    case("LayerNorm((3, 4), bias=False)", STEPS),
    case("GroupNorm(2, 4)", IMAGES),
    case("InstanceNorm2d(4, affine=True)", IMAGES),
    case("LocalResponseNorm(3, alpha=0.5)", IMAGES),
    case("LocalResponseNorm(2, 0.1, 0.5, 2)", SEQUENCES),
    case("Sequential(Dropout(), Dropout2d(), Flatten(2), Dropout1d()).eval()", IMAGES),
    case("Embedding(5, 3)", LABELS.reshape(2, 3)),
    case("Embedding(5, 3, padding_idx=-4)", LABELS),
    case("RNN(4, 3)", STEPS, (1, 3, 3)),
    case("RNN(4, 3, 2, 'relu', bias=False)", (5, 4)),
    case("LSTM(4, 3, 2, batch_first=True)", STEPS, (2, 5, 3), (2, 5, 3), call="m(x[0], (x[1], x[2]))"),
    case("LSTM(4, 3, bidirectional=True)", STEPS, LENGTHS, call=PACKED),
    case("GRU(4, 3, 2, bidirectional=True)", STEPS, (4, 3, 3)),
    case("GRU(4, 3, bias=False)", STEPS, LENGTHS, call=PACKED),
    case("RNNCell(4, 3)", ROWS, (6, 3)),
    case("LSTMCell(4, 3)", ROWS, call="m(x[0], m(x[0]))"),
    case("GRUCell(4, 3)", (4,), (3,)),
    function("rnn.pad_sequence(x, batch_first=True, padding_value=-1)", (2, 3), (4, 3)),
    function("F.scaled_dot_product_attention(*x, is_causal=True)", STEPS, STEPS, (5, 3, 2)),
    function("F.scaled_dot_product_attention(*x, scale=0.3)", STEPS, STEPS, STEPS, BARRED[2:, 2:]),
    case("MultiheadAttention(4, 2)", (2, 3, 4), STEPS, STEPS, PADDING),
    case("MultiheadAttention(4, 2, bias=False)", (5, 4), (2, 5, 5), call="m(x[0], x[0], x[0], attn_mask=x[1])"),
    case("TransformerEncoder(TransformerEncoderLayer(4, 2, 6, 0), 2, LayerNorm(4))", STEPS, BARRED, PADDING),
    case("TransformerEncoderLayer(4, 2, 6, 0, 'gelu', batch_first=True, norm_first=True)", STEPS),
    function("F.normalize(x[0]), F.cosine_similarity(*x)", ROWS, (1, 4)),
    case("MSELoss()", ROWS, ROWS),
    case("MSELoss(reduction='sum')", ROWS, ROWS),
    case("L1Loss(reduction='none')", ROWS, ROWS),
    case("HuberLoss(delta=2)", ROWS, ROWS),
    case("SmoothL1Loss(beta=0.5)", ROWS, ROWS),
    case("GaussianNLLLoss(full=True, eps=0.1)", ROWS, ROWS, CHANCES),
    case("GaussianNLLLoss()", ROWS, ROWS, CHANCES[:, 0]),
    case("CrossEntropyLoss()", ROWS, IGNORED),
    case("CrossEntropyLoss()", (4,), np.array(2)),
    case("CrossEntropyLoss(ignore_index=1, reduction='sum')", ROWS, LABELS),
    case(f"CrossEntropyLoss({WEIGHTS}, label_smoothing=0.2)", ROWS, IGNORED),
    case(f"CrossEntropyLoss({WEIGHTS}, label_smoothing=0.2)", ROWS, CHANCES),
    case(f"CrossEntropyLoss({WEIGHTS}, reduction='none')", (2, 4, 3), IGNORED.reshape(2, 3)),
    case(f"NLLLoss({WEIGHTS})", ROWS, IGNORED),
    case(f"BCELoss({WEIGHTS})", CHANCES, CHANCES[::-1]),
    case(
        "BCELoss(reduction='none')",
        np.array([0, 0, 1, 1.0]),
        call="m(x[0], lib.tensor([0, 1, 0, 1], dtype=x[0].dtype))",
    ),
    case(f"BCEWithLogitsLoss({WEIGHTS}, pos_weight={WEIGHTS})", ROWS, CHANCES),
    case("BCEWithLogitsLoss(reduction='none')", KINKS, np.full(7, 0.25)),
    case("KLDivLoss(reduction='batchmean')", ROWS, CHANCES),
    case("KLDivLoss(reduction='sum', log_target=True)", ROWS, ROWS),
    case(f"MultiMarginLoss(2, 0.5, {WEIGHTS})", ROWS, LABELS),
    case("HingeEmbeddingLoss(0.5)", ROWS, SIGNS),
]
every_case = pytest.mark.parametrize("case", CASES, ids=lambda c: c.call if c.source == "Identity()" else c.source)


def outcome(library, module, case, dtype, run):
    """The results, then the gradients of an uneven sum of them, then the module's state."""
    inputs = [
        library.tensor(x.astype(dtype), requires_grad=True) if x.dtype.kind == "f" else library.tensor(x)
        for x in case.inputs
    ]
    call = case.caller(library)

    @run
    def step():
        results = leaves(call(module, inputs))
        floats = [y.flatten() for y in results if y.requires_grad]
        sum((y * library.arange(len(y), dtype=y.dtype).cos()).sum() for y in floats).backward()
        return results

    return step(), [x.grad for x in (*inputs, *module.parameters())], module.state_dict()


@every_case
@pytest.mark.parametrize(("mode", "dtype", "tolerance"), [("eager", "float64", 1e-12), ("compiled", "float32", 2e-5)])
def test_results_gradients_and_state_match_pytorch(case, mode, dtype, tolerance):
    ours, theirs = twins(case.build, dtype)
    for tensor in theirs.state_dict().values():  # Scales of 1 and shifts of 0 would hide a mistake.
        if tensor.is_floating_point():
            tensor += torch.rand_like(tensor) * 0.3
    ours.load_state_dict(theirs.state_dict())
    expected = outcome(torch, theirs, case, dtype, runner("eager"))
    assert_close(outcome(rv, ours, case, dtype, runner(mode)), expected, tolerance)


@every_case
def test_numpy_arrays_give_the_same_results_as_tensors(case):
    def results(inputs):
        rv.manual_seed(0)
        return case.caller(rv)(case.build(rv), inputs)

    assert_close(results(case.inputs), results([rv.tensor(x) for x in case.inputs]), 0)


@pytest.mark.parametrize(
    "source",
    [
        "Linear(300, 400)",
        "Conv1d(40, 400, 5)",
        "Conv2d(40, 400, 3, groups=2)",
        "ConvTranspose2d(40, 400, 3)",
        "Embedding(300, 40, padding_idx=0)",
        "LSTM(30, 100, 2)",
        "GRUCell(30, 150)",
        "BatchNorm2d(5)",
        "LayerNorm(5)",
        "PReLU(5)",
        "MultiheadAttention(64, 2)",
    ],
)
def test_starting_weights_are_distributed_like_pytorchs(source):
    rv.manual_seed(0), torch.manual_seed(0)
    ours, theirs = (Case(source, ()).build(library).state_dict() for library in (rv, torch))
    for mine, expected in zip(arrays(ours), arrays(theirs), strict=True):
        quantiles = [np.quantile(x, [0.02, 0.25, 0.5, 0.75, 0.98]) for x in (mine, expected)]
        np.testing.assert_allclose(*quantiles, atol=8 * expected.std() / expected.size**0.5)


@pytest.mark.parametrize(
    "source", ["BatchNorm1d(4)", "LayerNorm(4)", "Sequential(Linear(4, 4), Softplus())", "LSTM(4, 3)", "GRU(4, 3)"]
)
def test_a_gradient_penalty_matches_pytorch(source):
    data, found = rng.normal(size=ROWS), []
    for library, layer in zip((rv, torch), twins(Case(source, ()).build)):
        x = library.tensor(data, requires_grad=True)
        output = layer(x)[0] if hasattr(layer, "hidden_size") else layer(x)
        (slope,) = library.autograd.grad((output**3).sum(), x, create_graph=True)
        (slope**2).sum().backward()
        found.append([x.grad, *(p.grad for p in layer.parameters())])
    assert_close(*found, 1e-10)
