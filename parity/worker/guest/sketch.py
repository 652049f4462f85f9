"""A digest of a value that is the same in two processes if the value is.

A function's globals and an importable class's attributes are no part of it: each is compared by itself.
"""

from __future__ import annotations

import contextlib
import copyreg
import functools
import hashlib
import marshal
import sys
from collections.abc import Iterator
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

from .origins import PLAIN, Origin, address_of, addresses, is_plain, maker, origin_of
from .recipes import recipe

LONG = 1000  # elements, from which plain data is digested in one go
MEMBERS = {  # of types that do not say how to pickle them
    MethodType: ("__func__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset"),
}
SHALLOW = (type, FunctionType, BuiltinFunctionType, MethodDescriptorType, functools.partial, *MEMBERS)


class Sketcher:
    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}
        self._met: list[Any] = []  # alive, so that no id is used twice
        self.deep = True

    def __call__(self, value: Any, deep: bool = True) -> bytes:
        """Unless `deep`, data counts only inside the user's own objects. That is for a framework's names."""
        self._numbers, self._met, self.deep = {}, [], deep
        return hashlib.sha256(repr(self.outline(value)).encode(errors="replace")).digest()

    def outline(self, value: Any) -> Any:
        kind = type(value)
        if kind in PLAIN:
            return value
        if issubclass(kind, ModuleType):
            return "module", vars(value).get("__name__")
        if kind is tuple:
            return tuple(map(self.outline, value))
        if kind is frozenset or kind is set:
            return kind.__name__, sorted(repr(self.outline(each)) for each in value)
        if kind is CodeType:
            names = value.co_names, value.co_varnames, value.co_freevars, value.co_argcount, value.co_kwonlyargcount
            return value.co_code, getattr(value, "co_exceptiontable", b""), names, self.outline(value.co_consts)
        if id(value) in self._numbers:
            return "again", self._numbers[id(value)]
        self._numbers[id(value)] = len(self._met)
        self._met.append(value)
        deep = self.deep
        self.deep = deep or maker(value) is Origin.OWN
        outlines = [self.outline(part) for part in self.parts(value)]
        self.deep = deep
        return kind.__name__, outlines

    def parts(self, value: Any) -> list[Any]:
        kind = type(value)
        if not self.deep and not issubclass(kind, SHALLOW) and not is_mock(value):
            return [kind, _attributes(value).get("__wrapped__")]
        if kind is list or kind is dict or kind is MappingProxyType:
            if len(value) > LONG:
                with contextlib.suppress(ValueError):
                    return [hashlib.sha256(marshal.dumps(value, 2)).digest()]
            return list(value if kind is list else value.items())
        if issubclass(kind, type):
            return _of_class(value)
        if is_mock(value):
            return []
        if made := recipe(value):
            return [made.arguments, made.state]
        if kind is FunctionType:
            return _of_function(value)
        if kind is BuiltinFunctionType:
            return [value.__module__, value.__qualname__]
        if kind in MEMBERS:
            return [getattr(value, name) for name in MEMBERS[kind]]
        try:
            return [kind, *_of_instance(value)]
        except Exception:  # a file, a thread or a handle, of which only the type can be compared
            return [kind, *map(tuple, addresses(value)), _attributes(value) if maker(value) is Origin.OWN else None]


def is_mock(value: Any) -> bool:
    return any(kind.__name__ == "NonCallableMock" for kind in type(value).__mro__)


def members(kind: type) -> dict[str, Any]:
    """Without what Python notes about a class."""
    return {
        name: value
        for name, value in vars(kind).items()
        if name != "_abc_impl" and (not name.startswith("__") or callable(value) or type(value) in MEMBERS)
    }


def contents(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # not yet assigned
            yield cell.cell_contents


def _attributes(value: Any) -> dict[str, Any]:
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        return {}


def _of_class(kind: type) -> list[Any]:
    whole = origin_of(kind) is not Origin.FRAMEWORK and not address_of(kind)
    return [kind.__module__, kind.__qualname__, kind.__bases__, members(kind) if whole else None]


def _of_function(function: FunctionType) -> list[Any]:
    code, home = function.__code__, function.__globals__.get("__name__")
    defaults = function.__defaults__, function.__kwdefaults__
    if origin_of(function) is not Origin.FRAMEWORK:
        return [home, code, defaults, tuple(contents(function)), vars(function)]
    held = [each for each in contents(function) if _matters(each)]
    plain = [each for each in (*(defaults[0] or ()), *(defaults[1] or {}).values()) if is_plain(each)]
    return [home, code.co_name, code.co_firstlineno, *plain, *held, vars(function).get("__wrapped__")]


def _matters(value: Any) -> bool:
    """Of what a framework's wrapper holds. The rest is its caches."""
    return is_plain(value) or callable(value) or type(value).__name__ == "dtype"


def _of_instance(value: Any) -> list[Any]:
    kind, attributes = type(value), _attributes(value)
    if (torch := sys.modules.get("torch")) and issubclass(kind, torch.Tensor):
        data = value.detach().cpu().to_dense().flatten().clone(memory_format=torch.contiguous_format)
        digest = hashlib.sha256(data.view(torch.uint8).numpy()).digest()
        return [str((value.dtype, value.shape, value.device, value.requires_grad)), digest, attributes]
    if origin_of(kind) is Origin.FRAMEWORK and callable(value):
        if kind.__name__ == "ScriptFunction":
            return [value.code]
        if "__wrapped__" in attributes:
            public = [each for name, each in attributes.items() if not name.startswith("_") and _matters(each)]
            return [attributes["__wrapped__"], *public]
        if "_init_fn" in attributes:  # a custom operator of torch
            return [attributes.get(name) for name in ("_init_fn", "_backend_fns", "_backward_fn", "_setup_context_fn")]
        if address_of(value):
            return [tuple(addresses(value)[0])]
    reduced = copyreg.dispatch_table[kind](value) if kind in copyreg.dispatch_table else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [reduced]
    return [_short(list(part) if isinstance(part, Iterator) else part) for part in reduced]


def _short(part: Any) -> Any:
    """With digests in place of the bytes of arrays."""
    if type(part) is tuple:
        return tuple(map(_short, part))
    return hashlib.sha256(part).digest() if type(part) is bytes else part
