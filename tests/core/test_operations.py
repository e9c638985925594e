"""The table of operations: against PyTorch, compiled against eager, and given bad input."""

import numpy as np
import pytest
import torch

import ranvier as rv
from tests.core.operations import EAGER_ONLY, ERRORS, OPERATIONS, evaluate, gradients, inputs, tensors

EXPRESSIONS = [expression for family in OPERATIONS.values() for expression in family]
# By the type of the inputs, since a float64 result may have come from float32 work.
TOLERANCES = {np.float32: 2e-5, np.float64: 1e-10}


def assert_same(ours, expected, tolerance, label):
    assert len(ours) == len(expected), label
    for found, wanted in zip(ours, expected):
        found, wanted = found.detach().numpy(), wanted.detach().numpy()
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), label
        allowed = max(tolerance, TOLERANCES.get(wanted.dtype.type, 0)) if wanted.dtype.kind == "f" else 0
        scale = np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=1)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=allowed * scale, err_msg=label)


def values_and_gradients(library, expression, named):
    results = evaluate(library, expression, named)
    return results + gradients(library, expression, results, named)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_value_and_gradient_match_pytorch(expression):
    for seed, dtype in enumerate([np.float64, np.float64, np.float32, np.float32]):
        arrays = inputs(seed, dtype)
        ours, theirs = (values_and_gradients(library, expression, tensors(library, arrays)) for library in (rv, torch))
        assert_same(ours, theirs, 2e-5 if ".float()" in expression else TOLERANCES[dtype], f"seed {seed}")


@pytest.mark.parametrize("family", ["functions", "shapes", "pieces", "indexing", "writing", "products"])
def test_second_derivatives_match_pytorch(family):
    def second_derivative(library, expression):
        named = tensors(library, inputs(4, np.float64))
        cubes = [x**3 for x in evaluate(library, expression, named) if x.requires_grad]
        return gradients(library, expression, gradients(library, expression, cubes, named, create_graph=True), named)

    for expression in OPERATIONS[family]:
        ours, theirs = second_derivative(rv, expression), second_derivative(torch, expression)
        # A derivative that is zero everywhere may come back as zeros or as nothing.
        assert_same([g for g in ours if g.any()], [g for g in theirs if g.any()], 1e-10, expression)


@pytest.mark.parametrize(("seed", "family"), [row for row in enumerate(OPERATIONS) if row[1] != EAGER_ONLY])
def test_compiled_matches_eager(seed, family, device):
    def run(named):
        return [values_and_gradients(rv, expression, named) for expression in OPERATIONS[family]]

    named = tensors(rv, inputs(seed, np.float32))
    for expression, compiled, eager in zip(OPERATIONS[family], rv.compile(run)(named), run(named), strict=True):
        assert_same(compiled, eager, TOLERANCES[np.float32], expression)


@pytest.mark.parametrize("expression", OPERATIONS[EAGER_ONLY])
def test_compile_refuses_a_shape_that_depends_on_values(expression):
    with pytest.raises(rv.TraceError, match="needs a tensor's value"):
        rv.compile(lambda named: evaluate(rv, expression, named))(tensors(rv, inputs(0, np.float32)))


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("expression", ERRORS)
def test_bad_input_is_refused_with_its_reason(expression, compiled):
    def run(named):
        return evaluate(rv, expression, named)

    error, message = ERRORS[expression]
    with pytest.raises(error, match=message):
        (rv.compile(run) if compiled else run)(tensors(rv, inputs(0, np.float32)))


def test_pytorch_refuses_the_same_input():
    accepted = []
    for expression in ERRORS:
        try:
            evaluate(torch, expression, tensors(torch, inputs(0, np.float32)))
        except Exception:
            continue
        accepted.append(expression)
    assert not accepted
