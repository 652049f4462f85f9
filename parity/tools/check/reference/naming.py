"""The names of a caller's objects."""

import functools
import inspect
from typing import Any


def label(function: Any) -> str:
    """For reports and the ids of checks."""
    if isinstance(function, functools.partial):
        return label(function.func)
    if isinstance(function, str):
        return function.rpartition(":")[2]
    owner = getattr(function, "__self__", None)
    return str(getattr(owner if isinstance(owner, type) else function, "__name__", type(function).__name__))


def variable(thing: Any, otherwise: str) -> str:
    """By which the calling code knows it, or the attribute of something that it knows."""
    if isinstance(thing, str):
        return repr(thing)
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == __name__.partition(".")[0]:
        frame = frame.f_back
    scope = frame.f_globals | frame.f_locals if frame else {}
    attribute = getattr(thing, "__name__", "")
    for name, known in scope.items():
        if known is thing and name.isidentifier() and not name.startswith("_"):
            return name
    for name, known in scope.items():
        is_member = inspect.ismodule(known) and vars(known).get(attribute) is thing
        if is_member or known is getattr(thing, "__self__", scope):
            return f"{name}.{attribute}"
    return otherwise
