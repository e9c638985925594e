"""Taking nested tuples, lists, dicts and simple objects apart into their leaves, and putting them together again."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

# None for a leaf; otherwise (type, keys or None, a structure for each item).
Structure = tuple[Any, ...] | None


def fields(value: Any) -> dict[Any, Any]:
    """The items of a dict, or the attributes of another object."""
    if isinstance(value, dict):
        return value
    if dataclasses.is_dataclass(value) and not hasattr(value, "__dict__"):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return getattr(value, "__dict__", {})


def flatten(tree: Any, leaves: list[Any], opens: Callable[[Any], bool]) -> Structure:
    """Add the leaves of `tree` to `leaves`. Other objects are taken apart if `opens` is true of them."""
    kind = type(tree)
    if kind in (tuple, list) or (issubclass(kind, tuple) and hasattr(kind, "_make")):
        return kind, None, tuple([flatten(item, leaves, opens) for item in tree])
    if kind in (dict, OrderedDict) or opens(tree):
        parts = fields(tree)
        return kind, tuple(parts), tuple([flatten(item, leaves, opens) for item in parts.values()])
    leaves.append(tree)
    return None


def unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, parts = structure
    items = [unflatten(part, leaves) for part in parts]
    if keys is None:
        return kind(items) if kind in (tuple, list) else kind._make(items)
    rebuilt = kind.__new__(kind)
    for key, item in zip(keys, items):
        (kind.__setitem__ if issubclass(kind, dict) else object.__setattr__)(rebuilt, key, item)
    return rebuilt
