"""The operations that exist only between the passes, on the way to native code."""

from __future__ import annotations

from typing import Any, NamedTuple

from ranvier.core.dtypes import float32
from ranvier.core.graph import Primitive, Shape
from ranvier.passes.views import Affine

CHANNELS_LAST = (0, 2, 3, 1)


class Factor(NamedTuple):
    places: tuple[Affine, ...]  # Which element each term reads. Positions outside the tensor read zero.
    order: tuple[int, ...]  # The best order of its axes in memory, other things being equal.


class Contraction(NamedTuple):
    """`out[shape] = sum over depth of left[...] * right[...]`, with loops numbered through `shape + depth`.

    The factors are float32, or both uint32 that hold two bfloat16 each, whose two products are added.
    """

    shape: Shape
    depth: Shape
    left: Factor
    right: Factor


def no_reference(*_: Any, **__: Any) -> Any:
    raise NotImplementedError("This operation is tested through the primitives that it stands for.")


CONTRACT = Primitive("contract", lambda left, right, form: (form.shape, float32), no_reference)
# Small square filters at stride 1. If `flipped`, they are those of the convolution whose input gradient this is.
WINOGRAD = Primitive("winograd", lambda x, w, shape, padding, flipped: (shape, float32), no_reference)
WINOGRAD_FILTERS = Primitive("winograd_filters", lambda x, g, shape, padding: (shape, float32), no_reference)
