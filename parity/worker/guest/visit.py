"""The stay of a user's code in a worker, which leaves nothing behind."""

from __future__ import annotations

import contextlib
import importlib
import linecache
import os
import sys
from types import ModuleType
from typing import Any

from . import settings
from .origins import Origin, address_of, maker, origin_of

ABSENT = object()


class Visit:
    def __init__(self) -> None:
        self._undo = contextlib.ExitStack()
        self._before: dict[str, Any] | None = None
        self.settings: dict[str, Any] = {}  # the worker's own

    def begin(self) -> None:
        if self._before is not None:
            return
        self._before, self.settings = dict(sys.modules), settings.read()
        self._undo.callback(setattr, sys, "path", list(sys.path))
        self._undo.callback(set_variables, dict(os.environ))
        self._undo.callback(settings.write, self.settings)
        self._undo.callback(self._drop_modules, self._before)
        self._undo.callback(_unpatch, [(owner, dict(vars(owner))) for owner in _owners()])
        with contextlib.suppress(OSError):  # a test's folder may be gone by then
            self._undo.callback(_return_to, os.getcwd())
        importlib.invalidate_caches()
        linecache.checkcache()

    def end(self) -> None:
        self._before = None
        self._undo.close()

    def modules(self) -> dict[str, ModuleType]:
        """Those imported since it began."""
        return _new_modules(self._before or {})

    def patch(self, owner: Any, name: str, value: Any) -> None:
        """Until the end of the visit."""
        previous = vars(owner).get(name, ABSENT)
        _put(owner, name, value)
        if origin_of(owner) is not Origin.OWN:
            _drop_compiled()
            self._undo.callback(_drop_compiled)
        self._undo.callback(_put, owner, name, previous)

    def stand_in(self, name: str, value: Any) -> None:
        """Puts something else in the place of a module."""
        if name in sys.modules:
            self._undo.callback(sys.modules.update, {name: sys.modules[name]})
        self._undo.callback(sys.modules.pop, name, None)
        sys.modules[name] = value

    @staticmethod
    def _drop_modules(before: dict[str, Any]) -> None:
        """A package with compiled code stays, since that cannot be imported twice."""
        new = _new_modules(before)
        staying = {
            name.partition(".")[0]
            for name, module in new.items()
            if str(vars(module).get("__file__")).endswith((".so", ".pyd")) or origin_of(module) is not Origin.OWN
        }
        for name, module in new.items():
            package = name.partition(".")[0]
            if name == "__main__" or not (package in staying or package in before):
                del sys.modules[name]
                for value in list(vars(module).values()):
                    if (type(value).__module__, type(value).__name__) == ("torch.library", "Library"):
                        value._destroy()  # or its operators could not be defined again
        sys.modules.update({name: module for name, module in before.items() if name in new})
        if cloudpickle := sys.modules.get("cloudpickle.cloudpickle"):
            getattr(cloudpickle, "_DYNAMIC_CLASS_TRACKER_BY_ID", {}).clear()  # it would reuse the classes


def set_variables(values: dict[str, str]) -> None:
    for name in os.environ.keys() - values.keys():
        del os.environ[name]
    os.environ.update(values)


def _return_to(directory: str) -> None:
    with contextlib.suppress(OSError):
        os.chdir(directory)


def _new_modules(before: dict[str, Any]) -> dict[str, ModuleType]:
    modules = list(sys.modules.items())
    return {name: each for name, each in modules if issubclass(type(each), ModuleType) and before.get(name) is not each}


def _put(owner: Any, name: str, value: Any) -> None:
    if value is not ABSENT:
        setattr(owner, name, value)
    elif name in vars(owner):
        delattr(owner, name)


def _owners() -> list[Any]:
    """The public modules and their classes, which the user's modules may patch as they are imported."""
    modules = [each for name, each in _new_modules({}).items() if "._" not in name and ".python." not in name]
    classes = {
        id(each): each for module in modules for each in list(vars(module).values()) if issubclass(type(each), type)
    }
    return [*modules, *classes.values()]


def _unpatch(snapshots: list[tuple[Any, dict[str, Any]]]) -> None:
    """Other changes are a library's own business."""
    for owner, before in snapshots:
        for name in [name for name, value in list(vars(owner).items()) if before.get(name, ABSENT) is not value]:
            value, previous = vars(owner)[name], before.get(name, ABSENT)
            if _is_swap(name, previous, value) or maker(value) is Origin.OWN:
                _put(owner, name, previous)
                _drop_compiled()


def _is_swap(name: str, previous: Any, value: Any) -> bool:
    """Whether one public function was put in the place of another, and does not merely wrap it."""
    if name.startswith("_") or not (callable(previous) and callable(value)):
        return False
    return bool(address_of(value)) and getattr(value, "__wrapped__", None) is not previous


def _drop_compiled() -> None:
    """Traces hold the functions that a library had when they were made."""
    if jax := sys.modules.get("jax"):
        jax.clear_caches()
    if dynamo := sys.modules.get("torch._dynamo"):
        dynamo.reset()
