"""Finding columns that give the target away: a model that has them looks perfect, and is useless without them."""

import numpy as np
import pandas as pd

from ranvier.core.graph import Array
from ranvier.data.tables.names import listed

_MOST_ROWS, _MOST_TERMS = 5000, 200


def leaks(x: pd.DataFrame, y: pd.Series, is_classes: bool) -> list[str]:
    """A warning for each column, or sum of columns, from which `y` follows almost exactly."""
    some = np.random.default_rng(0).permutation(len(x))[:_MOST_ROWS]
    x, y = x.iloc[some], y.iloc[some]
    targets = pd.factorize(y)[0] if is_classes else y.to_numpy(float)
    alone = [name for name in x if _decides(x[name], targets, is_classes)]
    warnings = [_warning([name], "alone predicts") for name in alone[:10]]
    if not is_classes and len(terms := _terms(x.drop(columns=alone), targets)) > 1:
        warnings.append(_warning(terms, "add up, with weights, to"))
    return warnings


def _warning(names: list[str], verb: str) -> str:
    which = "it" if len(names) == 1 else "they"
    flags = " ".join(f'--drop "{name}"' for name in names[:12])
    return (
        f"Warning: {listed(names)} {verb} the target almost exactly, which may give it away. "
        f"If {which} will not be known when you predict, add {flags}"
    )


def _decides(values: pd.Series, targets: Array, is_classes: bool) -> bool:
    """Whether rows that are neighbours in `values` have much the same target, compared with rows taken at random."""
    codes, found = pd.factorize(values, sort=True)
    order = np.argsort(codes, kind="stable")
    steps = np.diff(targets[order])
    has_ties = len(found) <= len(codes) / 4 or isinstance(values.dtype, pd.CategoricalDtype)
    if has_ties:
        steps = steps[np.diff(codes[order]) == 0]
    if len(steps) < max(15, len(codes) / 2):
        return False
    if not is_classes:
        return bool(np.sum(steps**2) < 0.01 * 2 * targets.var() * len(steps))
    shares = np.bincount(targets) / len(targets)
    by_chance, borders = (1 - np.sum(shares**2)) * len(steps), 0 if has_ties else len(shares) - 1
    return bool(by_chance > 8 + 2 * borders and np.count_nonzero(steps) - borders <= 0.02 * by_chance)


def _terms(x: pd.DataFrame, y: Array) -> list[str]:
    """The columns of which `y` is a weighted sum, if it is one."""
    numbers = x.select_dtypes("number")
    numbers = numbers.loc[:, numbers.std() > 0]
    if not 1 < numbers.shape[1] <= min(_MOST_TERMS, len(y) / 3) or not y.std():
        return []
    scaled, y = ((numbers - numbers.mean()) / numbers.std()).fillna(0).to_numpy(), (y - y.mean()) / y.std()
    weights = np.linalg.lstsq(scaled, y)[0]
    return list(numbers.columns[np.abs(weights) > 1e-3]) if np.mean((scaled @ weights - y) ** 2) < 1e-5 else []
