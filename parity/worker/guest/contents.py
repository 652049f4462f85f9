"""What a parcel holds: the caller's object, and the value in the caller of every name that it can reach."""

from __future__ import annotations

from typing import Any, NamedTuple

MOCK = "it holds a mock, which lives in one process: patch with a function instead"


class Home(NamedTuple):
    """A module of the caller."""

    name: str
    file: str  # empty if the worker must not execute it, as with a script
    folders: list[str] | None  # of a package
    listed: bool  # whether it is in sys.modules


class Packed(NamedTuple):
    pickled: bytes
    problem: str = ""  # why it could not be pickled


class Owner(NamedTuple):
    """A module or a class."""

    home: Home
    path: str  # of a class in its module
    names: frozenset[str] | None  # all that it has, unless it is a framework's
    needed: bool  # or else it is compared only if the worker has imported it


class Binding(NamedTuple):
    """One name of an owner, or with no owner an object that several values share."""

    owner: int | None
    name: str
    sketch: bytes
    value: Packed
    deep: bool = True  # how it was sketched
    filled_with: frozenset[str] = frozenset()  # if the function itself fills it: the names that it fills together


class Contents(NamedTuple):
    thing: Packed
    stand_ins: Packed  # by name, what is in sys.modules in the place of a module
    owners: list[Owner]
    bindings: list[Binding]
    names: frozenset[str]  # all that its code mentions
    variables: dict[str, str]
    reserved: frozenset[str]  # the variables that a worker sets for itself
    directory: str
    settings: dict[str, Any]
