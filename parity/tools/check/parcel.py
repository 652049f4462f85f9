"""Packs the caller's objects for a worker, with the state of all the code that they reach."""

import os
import pickle
import sys
import tempfile
import warnings
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from ...errors import ParityError
from ...execution.variables import RESERVED
from ...worker.guest import settings
from ...worker.guest.contents import MOCK, Binding, Contents, Owner, Packed
from ...worker.guest.origins import Origin, address_of, is_plain, origin_of
from .packing import Packer
from .reach import Found, Place, Reach

SELF_PATCHING = ("triton", "torch.ops")  # only the user's own code counts as a patch there


def loader(thing: Any, folder: Path) -> str:
    """Writes `thing` to a new file, and returns the expression of worker/kernel.py that gives it back."""
    with warnings.catch_warnings(action="ignore"):  # looking at a library's deprecated names
        try:
            contents = _contents(thing)
        except RecursionError:
            raise ParityError("the function cannot be sent to a worker: what it holds is nested too deeply") from None
    if contents.thing.problem:
        raise ParityError(f"the function cannot be sent to a worker: {contents.thing.problem}")
    with tempfile.NamedTemporaryFile(prefix="parcel-", dir=folder, delete=False) as file:
        pickle.dump(contents, file)
    return f"from_caller({file.name!r}, {[os.path.abspath(each) for each in sys.path]!r})"


class _Entry(NamedTuple):
    owner: int
    name: str
    found: Found
    of_framework: bool


def _contents(thing: Any) -> Contents:
    reach = Reach(thing)
    places = [place for place in reach.places.values() if place.found or place.origin is not Origin.FRAMEWORK]
    entries = [
        _Entry(owner, name, found, place.origin is Origin.FRAMEWORK)
        for owner, place in enumerate(places)
        for name, found in place.found.items()
        if place.origin is not Origin.FRAMEWORK or _may_be_patch(place, name, found)
    ]
    shared = reach.shared()
    referable = [not entry.of_framework for entry in entries] + [True] * len(shared)
    packer = Packer([entry.found.value for entry in entries] + shared, referable)
    bindings = [_binding(entry, packer.value(number), reach) for number, entry in enumerate(entries)]
    for number, value in enumerate(shared, len(entries)):
        bindings.append(Binding(None, f"a {type(value).__name__}", b"", packer.value(number)))
    return Contents(
        packer.pack(thing),
        packer.pack(reach.stand_ins),
        [_owner(place, packer) for place in places],
        bindings,
        frozenset(reach.names),
        {name: value for name, value in os.environ.items() if name not in RESERVED},
        RESERVED,
        os.getcwd(),
        settings.carried(),
    )


def _binding(entry: _Entry, value: Packed, reach: Reach) -> Binding:
    if entry.of_framework:
        filled_with = frozenset(() if entry.found.own else [entry.name])
    else:
        filled_with = frozenset() if value.problem == MOCK else reach.filled_with(entry.name)
    return Binding(entry.owner, entry.name, entry.found.sketch, value, not entry.of_framework, filled_with)


def _owner(place: Place, packer: Packer) -> Owner:
    address = address_of(place.kind) if place.kind else None
    home = packer.home(vars(sys.modules[address.module]) if address else place.namespace)
    path = address.name if address else ""
    if place.origin is Origin.FRAMEWORK:
        return Owner(
            home, path, None, needed=any(each.own for each in place.found.values()) or (place.near and not path)
        )
    return Owner(home, path, frozenset(vars(place.kind) if place.kind else place.namespace), needed=True)


def _may_be_patch(place: Place, name: str, found: Found) -> bool:
    """A framework changes its own private names and wraps its own functions, as it is used."""
    module = place.kind.__module__ if place.kind else str(place.namespace.get("__name__"))
    if found.own:
        return place.near or module.partition(".")[0] not in sys.stdlib_module_names
    value = found.value
    if name.startswith("_") or isinstance(value, ModuleType):
        return False
    if is_plain(value) or isinstance(value, type):
        return place.near or (isinstance(value, type) and name == value.__name__)
    if module.startswith(SELF_PATCHING):
        return False
    return not (isinstance(value, FunctionType) and origin_of(value) is Origin.FRAMEWORK and not address_of(value))
