"""Loads a user's loss function, to be called in place of a stock one."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import inspect
import itertools
import os
import re
import sys
from pathlib import Path
from typing import Any

from .guest import on_triton, settings
from .guest.unpacking import unpack
from .guest.visit import Visit

_visit = Visit()


def from_text(text: str) -> Any:
    """FILE.py:NAME or MODULE:NAME. A file is executed once, however many of its names are asked for."""
    place, _, name = text.rpartition(":")
    _visit.begin()
    if place.endswith(".py"):
        module = _from_file(Path(os.path.abspath(place)))
    else:
        sys.path.insert(0, os.getcwd())
        module = importlib.import_module(place)
    settings.write(_visit.settings | settings.carried())
    on_triton.prepare()
    return functools.reduce(getattr, name.split("."), module)


def _from_file(path: Path) -> Any:
    """It finds its siblings as a script does, and by relative imports as a member of a package does."""
    for module in _visit.modules().values():
        if os.path.realpath(vars(module).get("__file__") or "") == os.path.realpath(path):
            return module
    packages = list(itertools.takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents))
    if not packages and re.search(rb"(?m)^\s*from \.", path.read_bytes()):
        packages = [path.parent]  # a namespace package
    sys.path.insert(0, str(path.parent))
    if packages and not any("." in each.name for each in packages):
        sys.path.insert(0, str(packages[-1].parent))
        names = [each.name for each in reversed(packages)] + [path.stem] * (path.stem != "__init__")
        found = importlib.util.find_spec(names[0])
        if found and str(packages[-1]) in (found.submodule_search_locations or ()) and "." not in path.stem:
            return importlib.import_module(".".join(names))
    name = path.stem
    while name in sys.modules:
        name += "_"
    specification: Any = importlib.util.spec_from_file_location(name, path)
    module = sys.modules[name] = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


def from_caller(path: str, search_path: list[str]) -> Any:
    """What the calling process pickled a moment ago, into a private folder."""
    _visit.begin()
    sys.path[:] = search_path
    return unpack(path, _visit)


def forget() -> None:
    """Undoes what the loaders did to this process, so that it can serve another check."""
    _visit.end()


def ready_to_call(function: Any) -> Any:
    """A class is an autograd function, or a module that is built with its defaults."""
    if not callable(function):
        raise TypeError(f"a {type(function).__name__} cannot be called")
    if not inspect.isclass(function):
        return function
    made: Any = function
    return made.apply if hasattr(made, "backward") else made()
