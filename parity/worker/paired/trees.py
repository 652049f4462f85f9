"""Arguments and results, as trees of tuples, lists, mappings and records with arrays for leaves."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

_HOMES = {"torch": "torch", "jax": "jax", "jaxlib": "jax", "tensorflow": "tensorflow", "numpy": "numpy"}


def framework_of(thing: Any) -> str:
    """Whose array it is; empty if it is none."""
    homes = (_HOMES.get(each.__module__.partition(".")[0]) for each in type(thing).__mro__)
    is_array = hasattr(type(thing), "shape") and hasattr(type(thing), "dtype")
    return next(filter(None, homes), "") if is_array else ""


def children(tree: Any) -> dict[Any, Any] | None:
    """None for a leaf."""
    if isinstance(tree, Mapping):
        return dict(tree)
    if isinstance(tree, (tuple, list)):
        return dict(enumerate(tree))
    if isinstance(tree, SimpleNamespace):
        return dict(vars(tree))
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        return {each.name: getattr(tree, each.name) for each in dataclasses.fields(tree)}
    return None


def leaves(tree: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Each with its name, as in `batch['mask']`."""
    if (branches := children(tree)) is None:
        yield name, tree
    else:
        for key, branch in branches.items():
            yield from leaves(branch, f"{name}[{key!r}]")


def filled(tree: Any, name: str, replacements: Mapping[str, Any]) -> Any:
    """A copy in which these leaves are replaced."""
    if (branches := children(tree)) is None:
        return replacements.get(name, tree)
    new = {key: filled(branch, f"{name}[{key!r}]", replacements) for key, branch in branches.items()}
    if all(new[key] is branch for key, branch in branches.items()):
        return tree
    kind: Any = type(tree)
    if isinstance(tree, Mapping):
        return kind(new)
    if isinstance(tree, (tuple, list)):
        return kind(*new.values()) if hasattr(tree, "_fields") else kind(new.values())
    record = copy.copy(tree)
    for key, branch in new.items():
        object.__setattr__(record, key, branch)  # it may be frozen
    return record
