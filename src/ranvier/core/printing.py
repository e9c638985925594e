"""How tensors print."""

from __future__ import annotations

from typing import Any

import numpy as np

from ranvier.core.graph import Array

_options: dict[str, Any] = {"precision": 4, "threshold": 1000, "edgeitems": 3, "linewidth": 80, "sci_mode": None}


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    *,
    sci_mode: bool | None = None,
) -> None:
    """Set the decimals shown, the size above which only `edgeitems` at each end are, and the use of exponents."""
    given = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems, "linewidth": linewidth}
    _options.update({name: value for name, value in given.items() if value is not None}, sci_mode=sci_mode)


def _float_format(array: Array) -> str:
    """One format for all the elements, so that they line up."""
    finite = array[np.isfinite(array)]
    sizes, whole = np.abs(finite[finite != 0], dtype=float), bool((finite == finite.round()).all())
    scientific = _options["sci_mode"]
    if scientific is None:
        scientific = sizes.size and (sizes.max() > min(1e8, 1000 * sizes.min()) or sizes.min() < 1e-4)
    style = f".{_options['precision']}e" if scientific else "#.0f" if whole else f".{_options['precision']}f"
    width = max(len(format(x, style)) for x in (finite.min(), finite.max()))
    return style.replace(".", f"{width}.")


def formatted(array: Array) -> str:
    """The elements, laid out to follow "tensor("."""
    style = _float_format(array) if array.dtype.kind == "f" and np.isfinite(array).any() else ""
    with np.printoptions(threshold=_options["threshold"], edgeitems=_options["edgeitems"]):
        formatter: Any = {"float_kind": lambda x: format(x, style)}
        return np.array2string(array, _options["linewidth"], separator=", ", prefix="tensor(", formatter=formatter)
