"""The names of a caller's objects."""

import functools
import inspect
import sys
from collections.abc import Mapping
from typing import Any

from .asked import Variables


def label(function: Any) -> str:
    """For reports and the ids of checks."""
    if isinstance(function, functools.partial):
        return label(function.func)
    if isinstance(function, str):
        return function.rpartition(":")[2]
    owner = getattr(function, "__self__", None)
    return str(getattr(owner if isinstance(owner, type) else function, "__name__", type(function).__name__))


def variables(function: Any, reference: Any, example: Any) -> Variables:
    """By which a test beside the calling code can reach them."""
    shared, local = _scopes()
    names, imports = {}, []
    for part, thing in {"function": function, "reference": reference, "example": example}.items():
        name, home = _name_in(shared, thing), sys.modules.get(getattr(thing, "__module__", ""))
        if not name and home and (name := _name_in(vars(home), thing)):
            imports.append(f"from {home.__name__} import {name.partition('.')[0]}")
        names[part] = name or _name_in(local, thing) or part
    return Variables(**names, imports=tuple(imports))


def variable(thing: Any, otherwise: str) -> str:
    shared, local = _scopes()
    return _name_in(shared | local, thing) or otherwise


def _scopes() -> list[dict[str, Any]]:
    """The globals and then the locals of the code that called us."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == __name__.partition(".")[0]:
        frame = frame.f_back
    return [frame.f_globals, dict(frame.f_locals)] if frame else [{}, {}]


def _name_in(scope: Mapping[str, Any], thing: Any) -> str:
    """Its own name there, or that of its module or owner with its attribute."""
    if isinstance(thing, str):
        return repr(thing)
    attribute, owner = getattr(thing, "__name__", ""), getattr(thing, "__self__", scope)
    known = {name: each for name, each in scope.items() if name.isidentifier() and not name.startswith("_")}
    if names := [name for name, each in known.items() if each is thing]:
        return attribute if attribute in names else names[0]
    for name, each in known.items():
        if each is owner or (inspect.ismodule(each) and vars(each).get(attribute) is thing):
            return f"{name}.{attribute}"
    return ""
