"""Packs the caller's objects for a worker."""

import os
import sys
import tempfile
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import cloudpickle

from ...errors import ParityError


def loader(thing: Any, folder: Path) -> str:
    """Writes `thing` to a new file, and returns the expression of worker/kernel.py that gives it back."""
    with tempfile.NamedTemporaryFile(prefix="parcel-", dir=folder, delete=False) as file:
        file.write(_pickled(thing))
    return f"from_caller({file.name!r}, {[os.path.abspath(each) for each in sys.path]!r})"


def _pickled(thing: Any) -> bytes:
    """Functions travel by name where the worker can import their module, and otherwise whole."""
    parts = thing.values() if isinstance(thing, dict) else [thing]
    modules = {sys.modules.get(getattr(part, "__module__", "")) for part in parts}
    whole = [each for each in modules if each and not PathFinder.find_spec(each.__name__.partition(".")[0])]
    for module in whole:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(thing))
    except Exception as error:
        raise ParityError(f"the function cannot be sent to a worker ({error}): put it in a module of its own") from None
    finally:
        for module in whole:
            cloudpickle.unregister_pickle_by_value(module)
