"""Whose code an object is, and the name under which it can be found."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
from collections.abc import Mapping
from enum import Enum
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

FRAMEWORKS = {"torch", "triton", "jax", "jaxlib", "tensorflow", "keras", "tf_keras", "numpy", "ml_dtypes"}
TOOLS = {"pytest", "_pytest", "pluggy", "cloudpickle", "parity"}
PYTHON = (os.path.dirname(os.__file__) + os.sep, sysconfig.get_path("platstdlib") + os.sep, "<frozen")
PARITY = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))) + os.sep
GENERATED = ("pybind11_", "nanobind", "_cython_")  # the modules that such code claims
PLAIN = (type(None), bool, int, float, complex, str, bytes)


class Origin(Enum):
    OWN = "the user's files, scripts and notebooks"
    LIBRARY = "an installed package"
    FRAMEWORK = "a framework or Python itself, whose state belongs to each process"


class Address(NamedTuple):
    module: str
    name: str  # dotted, for a member of a class


def origin(namespace: Mapping[str, Any]) -> Origin:
    """Of the module that has these globals."""
    name = str(namespace.get("__name__"))
    package = getattr(sys.modules.get(name.partition(".")[0]), "__dict__", {})  # compiled submodules have no file
    return _origin(name, str(namespace.get("__file__") or package.get("__file__") or ""))


@functools.cache
def _origin(name: str, file: str) -> Origin:
    package = name.partition(".")[0]
    if package in FRAMEWORKS | TOOLS or package in sys.builtin_module_names or file.startswith(PARITY):
        return Origin.FRAMEWORK
    if name.startswith(GENERATED):
        return Origin.FRAMEWORK
    if name.startswith("namedtuple_"):
        return Origin.LIBRARY
    if name == "__main__":
        return Origin.OWN
    if {"site-packages", "dist-packages"} & set(file.split(os.sep)):
        return Origin.LIBRARY
    return Origin.FRAMEWORK if file.startswith(PYTHON) else Origin.OWN


def origin_of(definition: Any) -> Origin:
    """Of a module, a function or a class. A wrapper copies `__module__`, so a function goes by its globals."""
    if isinstance(definition, FunctionType):
        return origin(definition.__globals__)
    if issubclass(type(definition), ModuleType):
        return origin(vars(definition))
    name = str(getattr(definition, "__module__", ""))
    return origin(getattr(sys.modules.get(name), "__dict__", {"__name__": name}))


def maker(value: Any) -> Origin:
    """Of any value: an instance goes by its class."""
    return origin_of(value if issubclass(type(value), (FunctionType, type)) else type(value))


def is_plain(value: Any) -> bool:
    return type(value) in PLAIN or (type(value) is tuple and all(map(is_plain, value)))


def addresses(definition: Any) -> list[Address]:
    """Where a function or a class says that it is."""
    try:
        module, *names = (getattr(definition, key, None) for key in ("__module__", "__qualname__", "__name__"))
    except Exception:  # an object may answer an unknown name with any error
        return []
    return [Address(module, name) for name in names if isinstance(module, str) and isinstance(name, str)]


def at(address: Address) -> Any:
    """What is there now, or None."""
    found: Any = sys.modules.get(address.module)
    for name in address.name.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found.__func__ if type(found) is staticmethod else found


def address_of(definition: Any) -> Address | None:
    return next((each for each in addresses(definition) if at(each) is definition), None)
