"""Taking nested tuples, lists and dicts apart into their leaves, and putting them together again."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any

# None for a leaf; otherwise (type, keys or None, a structure for each item).
Structure = tuple[Any, ...] | None


def flatten(tree: Any, leaves: list[Any], opens: Callable[[Any], bool] | None = None) -> Structure:
    """Add the leaves of `tree` to `leaves`. Objects for which `opens` is true are taken apart by attribute."""
    kind = type(tree)
    if kind in (tuple, list) or (issubclass(kind, tuple) and hasattr(kind, "_make")):
        return kind, None, tuple([flatten(item, leaves, opens) for item in tree])
    if kind is dict:
        return kind, tuple(tree), tuple([flatten(item, leaves, opens) for item in tree.values()])
    if opens is not None and opens(tree):
        return tree, None, (flatten(dict(tree) if isinstance(tree, dict) else vars(tree), leaves, opens),)
    leaves.append(tree)
    return None


def unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, parts = structure
    items = [unflatten(part, leaves) for part in parts]
    if not isinstance(kind, type):
        rebuilt = copy.copy(kind)
        (rebuilt if isinstance(rebuilt, dict) else vars(rebuilt)).update(items[0])
        return rebuilt
    return dict(zip(keys, items)) if keys is not None else getattr(kind, "_make", kind)(items)
