"""Opens a parcel: imports the caller's modules, and gives each name that differs the caller's value."""

from __future__ import annotations

import builtins
import contextlib
import functools
import importlib
import importlib.util
import io
import linecache
import os
import pickle
import pkgutil
import sys
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from . import on_triton, settings
from .contents import MOCK, Binding, Contents, Home, Owner, Packed
from .origins import Address, Origin, origin_of
from .recipes import is_cached
from .sketch import Sketcher
from .visit import ABSENT, Visit, set_variables

PACKAGE = __name__.rpartition(".worker.")[0]  # a worker has its own name for parity
ADVICE = "; define it in a module that the worker can import"


class Refused(Exception):
    """The worker would run other code than the caller has."""


def function(code: CodeType, home: Any, closure: tuple[CellType, ...] | None, cell: list[str]) -> FunctionType:
    """`cell` has the lines of the notebook's cell that defined it, which compilers and tracebacks read."""
    if cell:
        linecache.cache[code.co_filename] = (0, None, cell, code.co_filename)
    return FunctionType(code, vars(home), None, None, closure)


def fill(made: FunctionType, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(made, name, value)


def empty_cell() -> CellType:
    return CellType()


def fill_cell(cell: CellType, contents: list[Any]) -> None:
    (cell.cell_contents,) = contents


class _Unpickler(pickle.Unpickler):
    """For files that the controller wrote a moment ago, into a private folder."""

    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(
            PACKAGE + module[len("parity") :] if module.startswith("parity.worker.") else module, name
        )


def unpack(path: str, visit: Visit) -> Any:
    with open(path, "rb") as file:
        contents: Contents = _Unpickler(file).load()
    set_variables(contents.variables | {name: os.environ[name] for name in contents.reserved & os.environ.keys()})
    os.chdir(contents.directory)
    on_triton.prepare()
    thing = _Unpacker(contents, visit).thing()
    settings.write(visit.settings | contents.settings)
    on_triton.prepare()
    return thing


class _Unpacker:
    def __init__(self, contents: Contents, visit: Visit) -> None:
        self.contents, self.visit = contents, visit
        self._homes: dict[str, ModuleType] = {}
        self._values: dict[int, Any] = {}  # by the number of the binding
        self._displaced: dict[tuple[int, str], Any] = {}  # what a patch took the place of
        for home in sorted((each.home for each in contents.owners if each.needed), key=lambda home: bool(home.file)):
            self._module(home)
        self._owners = [self._owner(each) for each in contents.owners]

    def thing(self) -> Any:
        differing = self._compare()
        lazy = {(each.owner, name) for each in differing.values() if self._is_lazy(each) for name in each.filled_with}
        # Small values first: making an object can run code that reads modules and constants.
        for number, binding in sorted(differing.items(), key=lambda each: len(each[1].value.pickled)):
            if not (binding.filled_with and (binding.owner, binding.name) in lazy):
                self._patch(self._holder(binding), binding.name, self._value(number))
        for owner, found in zip(self.contents.owners, self._owners):
            if owner.names is not None:
                self._remove(found, (self.contents.names & vars(found).keys()) - owner.names)
        for name, value in self._load(self.contents.stand_ins, "an entry of sys.modules").items():
            self.visit.stand_in(name, value)
        return self._load(self.contents.thing, "the function")

    def _compare(self) -> dict[int, Binding]:
        """Keeps what the imports made as the caller has it, and returns the rest by number."""
        sketch, differing = Sketcher(), {}
        for number, binding in enumerate(self.contents.bindings):
            if (holder := self._holder(binding)) is not None:
                value = vars(holder).get(binding.name, ABSENT)
                if value is ABSENT or sketch(value, binding.deep) != binding.sketch:
                    differing[number] = binding
                else:
                    self._values[number] = value
                    if is_cached(value):  # a library's may be left from the check before
                        value.cache_clear()
        return differing

    def _holder(self, binding: Binding) -> Any:
        return None if binding.owner is None else self._owners[binding.owner]

    def _is_lazy(self, binding: Binding) -> bool:
        """Whether it is a cache that cannot travel, and that starts empty."""
        value = vars(self._holder(binding)).get(binding.name)
        return bool(binding.value.problem) and (value is None or (isinstance(value, (dict, list, set)) and not value))

    def _remove(self, owner: Any, names: frozenset[str]) -> None:
        for name in names:
            if not name.startswith("__") and not isinstance(vars(owner)[name], ModuleType):
                self._patch(owner, name, ABSENT)

    def _patch(self, owner: Any, name: str, value: Any) -> None:
        self._displaced.setdefault((id(owner), name), vars(owner).get(name, ABSENT))
        self.visit.patch(owner, name, value)

    def _value(self, number: int) -> Any:
        if number not in self._values:
            binding = self.contents.bindings[number]
            owner = None if binding.owner is None else self.contents.owners[binding.owner]
            label = ".".join(filter(None, [owner.home.name, owner.path, binding.name] if owner else [binding.name]))
            advice = ADVICE if owner and not owner.home.file and binding.value.problem != MOCK else ""
            value = self._values[number] = self._load(binding.value, label, advice)
            if isinstance(value, type) and origin_of(value) is not Origin.FRAMEWORK and self._is_stale(value, binding):
                raise Refused(f"{label} has other base classes in its file than in your process: import it again")
        return self._values[number]

    def _is_stale(self, kind: type, binding: Binding) -> bool:
        imported = any(kind is each for each in self._owners)
        return imported and Sketcher()(kind) != binding.sketch

    def _load(self, packed: Packed, label: str, advice: str = "") -> Any:
        if packed.problem:
            raise Refused(f"{label} cannot be sent to a worker: {packed.problem}{advice}")
        unpickler = _Unpickler(io.BytesIO(packed.pickled))
        unpickler.persistent_load = self._referred  # type: ignore[method-assign]
        try:
            return unpickler.load()
        except Refused:
            raise
        except Exception as error:
            raise Refused(f"{label} cannot be made in a worker: {type(error).__name__}: {error}") from None

    def _referred(self, reference: Any) -> Any:
        if isinstance(reference, int):
            return self._value(reference)
        kind, *fields = reference
        return self._module(Home(*fields)) if kind == "home" else self._original(Address(*fields))

    def _original(self, address: Address) -> Any:
        found = importlib.import_module(address.module)
        for name in address.name.split("."):
            key = id(found), name
            found = self._displaced[key] if key in self._displaced else getattr(found, name)
        return found

    def _owner(self, owner: Owner) -> Any:
        if not owner.needed and owner.home.name not in sys.modules:
            return None
        try:
            return functools.reduce(getattr, filter(None, owner.path.split(".")), self._module(owner.home))
        except AttributeError:
            if owner.names is None:
                return None
            raise Refused(f"{owner.home.name}.{owner.path} cannot be imported from {owner.home.file}") from None

    def _module(self, home: Home) -> ModuleType:
        if home.name not in self._homes:
            module = _imported(home) if home.file else None
            self._homes[home.name] = module or _empty(home)
        return self._homes[home.name]


def _imported(home: Home) -> ModuleType | None:
    """By its name, or from its file as pytest may have. If neither works, all that is reached of it must travel."""
    with contextlib.suppress(BaseException):  # pytest.skip raises one that is no Exception
        if home.file == home.name and home.name not in sys.modules:
            return pkgutil.resolve_name(home.name)
        if home.name in sys.modules or not home.file.endswith(".py") or _is_found(home):
            return importlib.import_module(home.name)
        spec: Any = importlib.util.spec_from_file_location(home.name, home.file)
        module = sys.modules[home.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module
    return None


def _is_found(home: Home) -> bool:
    try:
        spec = importlib.util.find_spec(home.name)
    except ImportError:
        return False
    return bool(spec and os.path.realpath(spec.origin or "") == os.path.realpath(home.file))


def _empty(home: Home) -> ModuleType:
    if home.folders is not None and home.name in sys.modules:  # a namespace package
        return sys.modules[home.name]
    module = ModuleType(home.name.partition("@")[0])
    vars(module)["__builtins__"] = vars(builtins)
    if home.folders is not None:
        module.__path__ = home.folders
    if home.listed:
        sys.modules[home.name] = module
    return module
