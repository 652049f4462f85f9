"""Pickles values so that they refer to one another, and to the modules that the worker imports."""

import annotationlib
import inspect
import io
import linecache
import marshal
import os
import sys
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from ...worker.guest import unpacking
from ...worker.guest.contents import MOCK, Home, Packed
from ...worker.guest.origins import Address, Origin, address_of, addresses, at, is_plain, maker, origin, origin_of
from ...worker.guest.recipes import recipe
from ...worker.guest.sketch import is_mock
from .reach import is_importable

ATTRIBUTES = ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__")


class Packer:
    def __init__(self, values: list[Any], referable: list[bool]) -> None:
        """`referable` says of each value whether others refer to it, in place of holding a copy."""
        self._values = values
        self._numbers: dict[int, int] = {}
        for number, value in enumerate(values):
            if referable[number] and not is_plain(value):
                self._numbers.setdefault(id(value), number)
        self._packed: dict[int, Packed | None] = {}  # None while it is under way
        self._homes: dict[int, Home] = {}

    def value(self, number: int) -> Packed:
        if number not in self._packed:
            self._packed[number] = None
            self._packed[number] = self.pack(self._values[number], number)
        return self._packed[number] or Packed(b"")

    def pack(self, thing: Any, number: int | None = None) -> Packed:
        file = io.BytesIO()
        try:
            _Pickler(file, self, number).dump(thing)
        except Exception as error:
            return Packed(b"", str(error))
        return Packed(file.getvalue())

    def number(self, thing: Any, within: int | None) -> int | None:
        """Of the value to refer to. In a cycle there is none, and the thing is copied."""
        number = self._numbers.get(id(thing))
        if number is None or number == within or self._packed.get(number, True) is None:
            return None
        self.value(number)
        return number

    def home(self, namespace: dict[str, Any]) -> Home:
        if id(namespace) not in self._homes:
            name = str(namespace.get("__name__"))
            listed = getattr(sys.modules.get(name), "__dict__", None) is namespace
            file = (namespace.get("__file__") or name) if is_importable(namespace) else ""
            folders = list(namespace["__path__"]) if "__path__" in namespace and not file else None
            if not listed and origin(namespace) is not Origin.OWN and _is_installed(name):
                listed, file = True, name
            self._homes[id(namespace)] = Home(name if listed else f"{name}@{len(self._homes)}", file, folders, listed)
        return self._homes[id(namespace)]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, packer: Packer, number: int | None) -> None:
        super().__init__(file)
        self._packer, self._number = packer, number

    def persistent_id(self, thing: Any) -> Any:
        if type(thing) is _Globals:
            return "home", *self._packer.home(thing.namespace)
        if issubclass(type(thing), ModuleType):
            return "home", *self._packer.home(vars(thing))
        if is_mock(thing):
            raise TypeError(MOCK)
        if (number := self._packer.number(thing, self._number)) is not None:
            return number
        address = _address(thing) if callable(thing) else None
        return address and ("address", *address)

    def reducer_override(self, thing: Any) -> Any:
        if made := recipe(thing):
            return tuple(made)
        if type(thing) is FunctionType and not (origin_of(thing) is Origin.FRAMEWORK and address_of(thing)):
            attributes = {name: getattr(thing, name) for name in ATTRIBUTES} | vars(thing)
            attributes["__annotations__"] = _annotations(thing)
            arguments = thing.__code__, _Globals(thing.__globals__), thing.__closure__, _cell_of(thing.__code__)
            return unpacking.function, arguments, attributes, None, None, unpacking.fill
        if type(thing) is CodeType:  # cloudpickle would drop the name of its file
            return marshal.loads, (marshal.dumps(thing),)
        if type(thing) is CellType:  # filled afterwards, since it may hold the function that holds it
            return unpacking.empty_cell, (), _held(thing), None, None, unpacking.fill_cell
        address = address_of(thing) if issubclass(type(thing), type) else None
        if address and not is_importable(vars(sys.modules[address.module])):
            return cloudpickle.cloudpickle._dynamic_class_reduce(thing)
        return super().reducer_override(thing)


class _Globals:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = namespace


def _is_installed(name: str) -> bool:
    """Some modules put a proxy in their own place, and some are only attributes, as `torch.ops.aten` is."""
    package, _, rest = name.partition(".")
    return name in sys.modules or at(Address(package, rest)) is not None


def _cell_of(code: CodeType) -> list[str]:
    return [] if os.path.exists(code.co_filename) else linecache.getlines(code.co_filename)


def _held(cell: CellType) -> list[Any] | None:
    try:
        return [cell.cell_contents]
    except ValueError:  # not yet assigned
        return None


def _address(thing: Any) -> Address | None:
    """Where a framework keeps this callable of its own, or kept it until a patch took its place."""
    if maker(thing) is not Origin.FRAMEWORK or inspect.ismethod(thing):
        return None
    for address in addresses(thing):
        module = getattr(sys.modules.get(address.module), "__dict__", None)
        if module and origin(module) is Origin.FRAMEWORK and not address.module.startswith("parity."):
            found = at(address)
            is_patch = is_mock(found) or (callable(found) and origin_of(found) is not Origin.FRAMEWORK)
            if found is thing or (is_patch and address.name == thing.__qualname__ and _is_whole(thing)):
                return address
    return None


def _is_whole(thing: Any) -> bool:
    """Whether all that it wraps is the framework's too."""
    return origin_of(inspect.unwrap(thing)) is Origin.FRAMEWORK


def _annotations(function: FunctionType) -> dict[str, Any]:
    """Triton reads them. They travel as text if one names what only a type checker imports."""
    try:
        return function.__annotations__
    except NameError:
        return annotationlib.get_annotations(function, format=annotationlib.Format.STRING)
