"""What a callable holds besides its arguments: parameters, modules, constants and the frameworks that it names."""

from __future__ import annotations

import dis
import functools
import math
import os
import sys
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from ..signatures import parameters_of
from .order import FRAMEWORKS
from .trees import children, framework_of

DEPTH = 6  # how many references are followed
MOST_ITEMS = 64  # of a container


class Holdings:
    def __init__(self, function: Any, arguments: dict[str, Any]) -> None:
        """`arguments` are those of the example that are no arrays."""
        self.parameters: dict[str, Any] = {}
        self.modules: list[Any] = []  # torch's
        self.numbers: dict[float, None] = {}
        self.settings: dict[str, int] = {}
        self.frameworks: dict[str, None] = {}
        self.words: dict[str, None] = {}
        self.minds_nan = False
        self._seen: set[int] = set()
        self._visit(function, "", DEPTH)
        self._visit_all(arguments, "", DEPTH)

    def _visit_all(self, things: dict[Any, Any], owner: str, depth: int) -> None:
        for key, thing in things.items():
            self._visit(thing, f"{owner}.{key}" if owner else str(key), depth - 1)

    def _visit(self, thing: Any, name: str, depth: int) -> None:
        if _home(thing) == "keras" and hasattr(thing, "regularizer"):  # a variable, which wraps its backend's
            thing = thing.value
        if type(thing) in (int, float):
            self._note_number(thing, name)
        elif depth >= 0 and id(thing) not in self._seen:
            self._seen.add(id(thing))
            self._note_framework(thing)
            self._look_inside(thing, name, depth)

    def _note_number(self, number: float, name: str) -> None:
        if abs(number) < math.inf:
            self.numbers[number] = None
        if name and isinstance(number, int):
            self.settings.setdefault(name, number)

    def _note_framework(self, thing: Any) -> None:
        home = _home(thing)
        if home == "keras":
            home = _keras_backend()
        home = {"optax": "jax", "tf_keras": "tensorflow", "scipy": "numpy"}.get(home, home)
        if home in FRAMEWORKS:
            self.frameworks[home] = None

    def _look_inside(self, thing: Any, name: str, depth: int) -> None:
        if framework_of(thing):
            if is_trained(thing) and getattr(thing, "is_leaf", True):
                self.parameters[name] = thing
        elif isinstance(thing, functools.partial):
            self._visit_all({**dict(enumerate(thing.args)), **thing.keywords}, name, depth)
            self._visit(thing.func, name, depth)
        elif isinstance(thing, MethodType):
            self._visit(thing.__self__, name, depth)
            self._visit(thing.__func__, name, depth)
        elif isinstance(thing, FunctionType):
            self._look_inside_function(thing, depth)
        elif (branches := children(thing)) is not None:
            self._visit_all(dict(list(branches.items())[:MOST_ITEMS]), name, depth)
        elif isinstance(thing, type):
            self._look_inside_class(thing, depth)
        elif not isinstance(thing, ModuleType):
            self._look_inside_object(thing, name, depth)

    def _look_inside_function(self, function: FunctionType, depth: int) -> None:
        if _is_a_frameworks(function):
            self._visit(getattr(function, "__wrapped__", None), "", depth)
            return
        parameters = parameters_of(function, follow_wrapped=False)
        named = {each.name: each.default for each in parameters if each.default is not each.empty}
        for variable, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            with suppress(ValueError):  # it is not yet set
                named[variable] = cell.cell_contents
        self._visit_all(named, "", depth)
        self._look_inside_code(function.__code__, function.__globals__, depth)

    def _look_inside_code(self, code: CodeType, scope: dict[str, Any], depth: int) -> None:
        self.minds_nan |= bool({"isnan", "is_nan", "isfinite", "is_finite", "nanmean", "nansum"} & set(code.co_names))
        for step in dis.get_instructions(code):
            if step.opname == "LOAD_GLOBAL" and step.argval in scope:
                self._visit(scope[step.argval], step.argval, depth - 1)
            elif step.opname == "LOAD_SMALL_INT":  # which from Python 3.14 is not among the constants
                self._note_number(step.argval, "")
            elif step.opname == "IMPORT_NAME":
                self._note_framework(ModuleType(step.argval))
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                self._look_inside_code(constant, scope, depth)
            elif type(constant) in (int, float):
                self._note_number(constant, "")
            elif isinstance(constant, str) and constant.isidentifier():
                self.words[constant] = None

    def _look_inside_class(self, kind: type, depth: int) -> None:
        for base in kind.__mro__:
            self._note_framework(base)
            if not _is_a_frameworks(base):
                for key, member in vars(base).items():
                    if key == "__call__" or not key.startswith("__"):
                        self._visit(getattr(member, "__func__", member), key, depth - 1)

    def _look_inside_object(self, thing: Any, name: str, depth: int) -> None:
        torch = sys.modules.get("torch")
        if torch and isinstance(thing, torch.nn.Module):
            self.modules.append(thing)
            self._visit_all(dict(thing.named_parameters()), name, DEPTH)
            self._visit_all(dict(thing.named_children()), name, depth)
        elif hasattr(type(thing), "trainable_variables"):
            for number, each in enumerate(thing.trainable_variables):
                self._visit(each, ".".join(filter(None, (name, f"{each.name.partition(':')[0]}{number}"))), DEPTH)
        attributes = getattr(thing, "__dict__", {})
        self._visit(attributes.get("__wrapped__"), name, depth)
        if callable(thing) or not _is_a_frameworks(thing):
            usual = _usual_settings(thing)
            chosen = {key: each for key, each in attributes.items() if key[:1] != "_" and key not in usual}
            self._visit_all(chosen, name, depth)
            self._visit(type(thing), name, depth - 1)


def is_trained(tensor: Any) -> bool:
    return bool(getattr(tensor, "requires_grad", False) or getattr(tensor, "trainable", False))


def _home(thing: Any) -> str:
    module = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None)
    return str(module or type(thing).__module__).partition(".")[0]


def _is_a_frameworks(thing: Any) -> bool:
    """Or Python's own."""
    others = ("keras", "tf_keras", "jaxlib", "optax", "scipy", "triton", "builtins", "logging")
    return _home(thing) in (*FRAMEWORKS, *others, *getattr(sys, "stdlib_module_names", ()))


def _usual_settings(thing: Any) -> list[str]:
    """The integers that a framework's object has by default, such as `ignore_index`. The user has not stated them."""
    if not (_is_a_frameworks(thing) and isinstance(constructor := type(thing).__init__, FunctionType)):
        return []
    defaults = {each.name: each.default for each in parameters_of(constructor)}
    numbers = {name: each for name, each in getattr(thing, "__dict__", {}).items() if type(each) is int}
    return [name for name, number in numbers.items() if defaults.get(name) == number]


def _keras_backend() -> str:
    return (
        str(sys.modules["keras"].backend.backend())
        if "keras" in sys.modules
        else os.environ.get("KERAS_BACKEND") or "tensorflow"
    )
