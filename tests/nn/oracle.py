"""Building one thing in both Ranvier and PyTorch, and comparing what comes out."""

import numpy as np
import torch

import ranvier as rv

torch.set_num_threads(1)  # These models are tiny, and its threads stall on a busy machine.


def twins(build, dtype="float64"):
    """`build(library)` in Ranvier and in PyTorch, with PyTorch's weights in both."""
    torch.manual_seed(0)
    ours, theirs = build(rv).to(getattr(rv, dtype)), build(torch).to(getattr(torch, dtype))
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def leaves(nested):
    """The tensors in nested tuples, lists and dicts."""
    if isinstance(nested, dict):
        nested = list(nested.values())
    if isinstance(nested, tuple | list):
        return [leaf for item in nested for leaf in leaves(item)]
    return [] if nested is None else [nested]


def arrays(nested):
    return [np.array(x.detach().numpy() if hasattr(x, "detach") else x) for x in leaves(nested)]


def assert_close(ours, theirs, tolerance):
    """Equal shapes and types, and values within `tolerance`, relative to 1 or to the largest if that is more."""
    for mine, expected in zip(arrays(ours), arrays(theirs), strict=True):
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        np.testing.assert_allclose(mine, expected, rtol=0, atol=tolerance * scale, strict=True)


def unchanged(function):
    """What stands where `rv.compile` would, in an eager run."""
    return function


def runner(mode):
    return rv.compile if mode == "compiled" else unchanged
