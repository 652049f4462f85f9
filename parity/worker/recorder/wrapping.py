"""Puts a function that takes notes in the place of a framework's."""

from __future__ import annotations

import functools
import inspect
import re
import sys
import threading
from collections.abc import Mapping
from typing import Any, Callable

from . import notes, sites
from .arrays import Backend

# Takes notes, given a call's site, arguments and keywords. It says whether they cover the calls inside it too.
Noter = Callable[[str, tuple[Any, ...], dict[str, Any]], bool]

_thread = threading.local()
_wrappers: dict[Any, Any] = {}  # by the original, which may have several public names
signature = functools.cache(inspect.signature)


def wrap_functions(module: Any, home: str, pattern: str, backend: Callable[[], Backend]) -> None:
    """Those of the module's functions whose names have the pattern. `home` is the module's name in a job."""
    for name, function in list(vars(module).items()):
        if inspect.isfunction(function) and re.search(pattern, name) and not name.startswith("_"):
            setattr(module, name, wrap_function(function, f"{home}.{name}", backend))


def wrap_function(function: Any, name: str, backend: Callable[[], Backend]) -> Any:
    def noter(site: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        notes.note(name, site, bound(function, arguments, keywords), backend())
        return True

    return wrap(function, name, noter, backend)


def bound(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    given = signature(function).bind(*arguments, **keywords).arguments
    return without_defaults(function, {name: value for name, value in given.items() if name != "name"})


def without_defaults(function: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """A number of another type is not the default, since a framework may refuse it."""
    defaults = {name: each.default for name, each in signature(function).parameters.items()}

    def is_default(name: str, value: Any) -> bool:
        default = defaults.get(name)
        is_comparable = type(value) is type(default) and isinstance(value, (int, float, str))
        return value is default or (is_comparable and value == default)

    return {name: value for name, value in given.items() if not is_default(name, value)}


def wrap(original: Any, name: str, noter: Noter, backend: Callable[[], Backend]) -> Any:
    if original in _wrappers:
        return _wrappers[original]

    def note_inlined() -> None:
        from .on_torch import traced_stack

        reason = "torch.compile hides its arguments, so record it uncompiled and set its mode"
        notes.note_unjudged(name, sites.site(traced_stack() + sites.stack()), reason)

    def take_notes(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        lines = sites.stack()
        if _is_a_frameworks_own(lines, name):
            return True
        site = sites.site(lines)
        try:
            site = sites.site(backend().stack() + lines)
            is_method = original.__name__ == "__call__"  # `fit` calls all of a model's losses from one site
            backend().count((name, site, id(arguments[0]) if is_method else None))
            return noter(site, arguments, keywords)
        except Exception as error:  # the script must go on as it would have
            notes.note_unjudged(name, site, f"its arguments could not be read ({type(error).__name__})")
            return True

    @functools.wraps(original)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        if _dynamo.is_tracing():
            note_inlined()
            return original(*arguments, **keywords)
        if getattr(_thread, "is_inside", False):
            return original(*arguments, **keywords)
        _thread.is_inside = untraced(take_notes)(arguments, keywords)
        try:
            return original(*arguments, **keywords)
        finally:
            _thread.is_inside = False

    vars(note_inlined)["_dynamo_marked_constant"] = True  # torch.compile runs it once, and leaves it out of the graph
    vars(wrapper)["__prepare_scriptable__"] = lambda: original  # TorchScript compiles this in its place
    vars(wrapper)["autograph_info__"] = None  # tf.function leaves its source as it is
    _wrappers[original] = _wrappers[wrapper] = wrapper
    return wrapper


def original_of(function: Any) -> Any:
    return next((original for original, wrapper in _wrappers.items() if wrapper is function), function)


def _is_a_frameworks_own(lines: list[sites.Line], name: str) -> bool:
    """A call by which Keras works out a shape or a metric, or a graph's repeat of a call that was noted in tracing."""
    caller = next(line for line in lines if not line.is_ours and "/torch/_dynamo/" not in line.file)
    if caller.is_in("keras", "tf_keras") and "keras" not in name:
        return True
    is_repeat = caller.file.startswith("<eval_with_key>") or caller.file.endswith("/torch/fx/interpreter.py")
    return is_repeat or any(line.function == "compute_output_spec" for line in lines)


class _Dynamo:
    is_tracing: Callable[[], bool] = bool  # until torch is imported


_dynamo = _Dynamo()


def watch_dynamo(is_tracing: Callable[[], bool]) -> None:
    _dynamo.is_tracing = is_tracing


def untraced(function: Any) -> Any:
    """Between its graphs, torch.compile tries to compile each function that is called."""
    disable = getattr(sys.modules.get("torch._dynamo"), "disable", None)
    return disable(function) if disable else function
