"""Finds every name that an object's code can read: globals, and attributes of modules and classes."""

import builtins
import contextlib
import dis
import functools
import importlib.util
import inspect
import operator
import sys
from collections import Counter
from dataclasses import dataclass, field
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from ...worker.guest import on_triton
from ...worker.guest.origins import PLAIN, TOOLS, Origin, address_of, is_plain, maker, origin, origin_of
from ...worker.guest.sketch import MEMBERS, Sketcher, is_mock, members

# How many functions are followed, nearest first. A framework's reach is otherwise most of it.
MOST_FUNCTIONS = {Origin.OWN: sys.maxsize, Origin.LIBRARY: 1500, Origin.FRAMEWORK: 300}
IMPLICIT = {"forward", "call", "backward", "apply", "__call__", "__init__"}  # called without being named
OPERATORS = {name for name, value in vars(operator).items() if name.startswith("__") and callable(value)}
OPERATORS |= {name.replace("__", "__r", 1) for name in OPERATORS}  # as in `1 - x`
TENSOR_TYPES = {"torch": "Tensor"}  # which arrive as arguments
BOOKKEEPING = {"__builtins__", "__spec__", "__loader__", "__name__", "__doc__", "__path__", "__cached__"}
FILLING = {"setdefault", "append", "add"}


class Mentions(NamedTuple):
    """What a function's code names."""

    globals: frozenset[str]
    names: frozenset[str]  # with attributes and strings
    assigned: frozenset[str]  # globals and attributes
    stores_items: bool
    imports: frozenset[str]


@dataclass
class Place:
    """A module's globals or a class's attributes, and those of them that are reached."""

    namespace: Any
    origin: Origin
    kind: type | None = None
    near: bool = False  # whether code that is no framework's refers to it
    open: bool = False  # whether code holds the module or class itself, and so can read any attribute
    found: dict[str, Found] = field(default_factory=dict)


class Found(NamedTuple):
    value: Any
    sketch: bytes
    own: bool  # whether it holds the user's code or a mock


class Reach(Sketcher):
    """Sketching a value meets its functions, classes and modules, which lead to further values.

    Something is *near* if code that is no framework's holds it. A library counts only where it is near.
    """

    def __init__(self, thing: Any) -> None:
        super().__init__()
        self.places: dict[int, Place] = {}
        self.names = IMPLICIT | OPERATORS
        self._near_names = IMPLICIT | {"__getattr__"}  # of a module
        self.stand_ins: dict[str, Any] = {}  # what a test has put in sys.modules, such as None to stop an import
        self._objects: dict[tuple[int, bool], Any] = {}  # by id, and whether it was met as near
        self._holders: Counter[int] = Counter()
        self._stack: list[int] = []
        self._cyclic: set[int] = set()
        self._unfollowed: list[Any] = []
        self._followed: Counter[Origin] = Counter()
        self._fillers: list[Mentions] = []
        self._own = False
        self((thing, *(getattr(sys.modules.get(module), name, None) for module, name in TENSOR_TYPES.items())))
        while self._advance():
            pass

    def shared(self) -> list[Any]:
        """The mutable objects that several values hold."""
        keys = (key for key, count in self._holders.items() if count > 1 and key not in self._cyclic)
        return [each for each in (self._objects[key, True] for key in keys) if _is_stateful(each)]

    def filled_with(self, name: str) -> frozenset[str]:
        """If reached code assigns this name or stores into it, all that it assigns with it."""
        fillers = (each for each in self._fillers if name in (each.names if each.stores_items else each.assigned))
        return frozenset().union(*(each.assigned | {name} for each in fillers))

    def outline(self, value: Any) -> Any:
        if type(value) in PLAIN:
            if type(value) is str and self.deep:
                self.names.add(value)
                self._near_names.add(value)
            return value
        if issubclass(type(value), ModuleType) and (self.deep or origin_of(value) is Origin.FRAMEWORK):
            self._place(vars(value), self.deep).open = True
        if id(value) in self._stack:
            self._cyclic.update(self._stack[self._stack.index(id(value)) :])
        self._stack.append(id(value))
        outline = super().outline(value)
        self._stack.pop()
        return outline

    def parts(self, value: Any) -> list[Any]:
        source = maker(value)
        self._own |= is_mock(value) or source is Origin.OWN
        self._holders[id(value)] += self.deep
        if (id(value), self.deep) not in self._objects:
            self._objects[id(value), self.deep] = value
            if (callable(value) or on_triton.is_kernel(value)) and (self.deep or source is Origin.FRAMEWORK):
                self._unfollowed.append(value)
        return super().parts(value)

    def _place(self, namespace: dict[str, Any], near: bool = True) -> Place:
        place = self.places.setdefault(id(namespace), Place(namespace, origin(namespace)))
        if near and not place.near:
            place.near = True
            for name, found in list(place.found.items()):
                self._draw_near(name, found.value, place)
        return place

    def _advance(self) -> bool:
        """One step further from the object; false if there was nothing new."""
        before, definitions, self._unfollowed = self._size(), self._unfollowed, []
        for definition in definitions:
            self._follow(definition)
        for place in [each for each in self.places.values() if each.open]:
            if place.origin is Origin.FRAMEWORK:
                names = place.namespace.keys() & self.names
            else:
                names = place.namespace.keys() if place.kind else place.namespace.keys() & self._near_names
            for name in sorted(names - place.found.keys()):
                self._bind(place, name)
        return self._size() != before

    def _size(self) -> list[int]:
        return [
            len(self._objects),
            len(self.names),
            len(self._near_names),
            sum(each.open for each in self.places.values()),
        ]

    def _follow(self, definition: Any) -> None:
        address = address_of(definition)
        home = vars(sys.modules[address.module]) if address else {}
        if address and origin(home) is not Origin.FRAMEWORK:
            self._bind(self._place(home), address.name)  # it need not travel if the worker has the same
        if type(definition) is FunctionType:
            self._follow_function(definition)
        elif on_triton.is_kernel(definition):
            for name in on_triton.names_in_signature(definition):
                self._bind(self._place(definition.fn.__globals__), name)
        elif issubclass(type(definition), type):
            if not (address and is_importable(home)):
                self(members(definition) if origin_of(definition) is not Origin.FRAMEWORK else None)
            elif _is_followed(home):
                place = Place(members(definition), origin(home), definition, open=True)
                self.places.setdefault(id(definition), place).near |= (id(definition), True) in self._objects

    def _follow_function(self, function: FunctionType) -> None:
        source, namespace = origin_of(function), function.__globals__
        if not _is_followed(namespace) or self._followed[source] >= MOST_FUNCTIONS[source]:
            return
        self._followed[source] += 1
        if source is Origin.FRAMEWORK:  # the names alone are quicker to read, and more of them do no harm here
            self.names.update(names := _names(function.__code__))
            for name in sorted(names & namespace.keys()):
                self._bind(self._place(namespace, near=False), name)
            return
        mentions, place = _mentions(function.__code__), self._place(namespace)
        self.names |= mentions.names
        self._near_names |= mentions.names
        self._fillers.append(mentions)
        place.open |= bool(mentions.globals & {"globals", "eval"})
        for name in _imported(mentions, namespace):
            module: Any = sys.modules[name]
            if issubclass(type(module), ModuleType):
                self._place(vars(module)).open |= not _is_library(module)
                self._ask(module, mentions.names, set())
            elif module is None or is_mock(module) or type(module) is SimpleNamespace or maker(module) is Origin.OWN:
                self.stand_ins[name] = module
                self(module)
        for name in sorted(mentions.globals):
            is_builtin = name not in namespace and source is Origin.OWN
            self._bind(self._place(vars(builtins)) if is_builtin else place, name)
            self._ask(namespace.get(name), mentions.names, set())

    def _ask(self, module: Any, names: frozenset[str], asked: set[int]) -> None:
        """Of a library's modules, only what one function names counts. Any name would lead to most of them."""
        if _is_library(module) and id(module) not in asked:
            asked.add(id(module))
            for name in sorted(names & vars(module).keys()):
                self._bind(self._place(vars(module)), name)
                self._ask(vars(module)[name], names, asked)

    def _bind(self, place: Place, name: str) -> None:
        if name in place.found or name not in place.namespace or name in BOOKKEEPING:
            return
        value, deep = place.namespace[name], place.origin is not Origin.FRAMEWORK
        is_module = issubclass(type(value), ModuleType)
        if deep or is_module or is_plain(value) or callable(value) or is_mock(value) or type(value) in MEMBERS:
            self._own = False
            is_asked = place.origin is Origin.LIBRARY and place.kind is None and _is_library(value)
            place.found[name] = Found(value, (Sketcher() if is_asked else self)(value, deep), self._own)
            self._draw_near(name, value, place)

    def _draw_near(self, name: str, value: Any, place: Place) -> None:
        """With `torch`, its public submodules such as `torch.nn` are near."""
        if place.near and place.kind is None and issubclass(type(value), ModuleType) and not name.startswith("_"):
            package = str(place.namespace.get("__name__")).partition(".")[0]
            if str(vars(value).get("__name__")).startswith(f"{package}.") and "__path__" in place.namespace:
                self._place(vars(value))


def is_importable(namespace: dict[str, Any]) -> bool:
    """Whether a worker can import the module without calling the check that is under way."""
    name = namespace.get("__name__", "")
    if getattr(sys.modules.get(name), "__dict__", None) is not namespace:
        return False
    if origin(namespace) is not Origin.OWN:
        return True
    frame = inspect.currentframe()
    while frame and not (frame.f_globals is namespace and frame.f_code.co_name == "<module>"):
        frame = frame.f_back
    return name != "__main__" and bool(namespace.get("__file__")) and frame is None


def _is_library(value: Any) -> bool:
    return issubclass(type(value), ModuleType) and origin_of(value) is Origin.LIBRARY


def _is_stateful(value: Any) -> bool:
    kind = type(value)
    is_data = hasattr(kind, "__array__") or hasattr(kind, "state_dict") or origin_of(kind) is not Origin.FRAMEWORK
    return kind in (dict, list) or (is_data and not issubclass(kind, type))


def _is_followed(namespace: dict[str, Any]) -> bool:
    """Python's own code and pytest's compute no loss, and Triton's is patched by its interpreter."""
    package = str(namespace.get("__name__")).partition(".")[0]
    unfollowed = package in sys.stdlib_module_names or package in {*TOOLS, "triton"}
    return not unfollowed or origin(namespace) is not Origin.FRAMEWORK


def _imported(mentions: Mentions, namespace: dict[str, Any]) -> list[str]:
    """What a function imports as it runs. One that the caller has not imported has no patch."""
    package, names = namespace.get("__package__"), set()
    for name in mentions.imports:
        with contextlib.suppress(ImportError):  # a relative import that would fail
            parts = importlib.util.resolve_name(name, package).split(".")
            names |= {".".join(parts[: end + 1]) for end in range(len(parts))}
    if mentions.names & {"import_module", "__import__", "modules"}:
        names |= mentions.names
    return sorted(names & sys.modules.keys())


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(each) for each in code.co_consts if isinstance(each, CodeType)))


@functools.lru_cache(maxsize=10_000)
def _mentions(code: CodeType) -> Mentions:
    inner = [_mentions(each) for each in code.co_consts if isinstance(each, CodeType)]
    steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]

    def arguments(*operations: str) -> set[str]:
        return {step.argval for step in steps if step.opname in operations}

    imports = {
        "." * steps[at - 2].argval + step.argval for at, step in enumerate(steps) if step.opname == "IMPORT_NAME"
    }
    names = {*code.co_names, *(each for each in code.co_consts if isinstance(each, str))}
    return Mentions(
        frozenset(arguments("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL")).union(*(each.globals for each in inner)),
        frozenset(names).union(*(each.names for each in inner)),
        frozenset(arguments("STORE_GLOBAL", "STORE_ATTR")).union(*(each.assigned for each in inner)),
        bool(arguments("STORE_SUBSCR") or names & FILLING) or any(each.stores_items for each in inner),
        frozenset(imports).union(*(each.imports for each in inner)),
    )
