"""Describes a call, and writes it down if it tells something new."""

from __future__ import annotations

import json
import math
import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from . import batches, settings
from .arrays import Backend, extent

MOST_VARIANTS = 8  # of one function at one site
TOO_MANY_VARIANTS = f"it is called in more ways than the {MOST_VARIANTS} that are recorded"
EARLY = 16  # a call's values are read this many times, and then once in as many
USUALLY_FIXED = ("target", "targets", "log_targets", "labels", "y_true", "weight", "sample_weight", "pos_weight")
FLAGS = ("gradient", "strided")  # of an array. A call has one if any of its runs had it.
OTHER_TENSORS = ("SparseTensor", "RaggedTensor", "NestedTensor", "DTensor")  # a loss has other code for these

_FOLDER = os.environ.get(settings.FOLDER, "")


class Seen:
    """What was written of one distinct call."""

    def __init__(self) -> None:
        self.count = 0
        self.batch = batches.Kept()
        self._bounds: dict[object, tuple[float, float]] = {}

    def is_news(self, arrays: list[dict[str, Any]]) -> bool:
        """Whether any size or range is wider than before."""
        before = dict(self._bounds)
        for array in arrays:
            kinds = (*array.get("nonfinite", ()), array.get("whole"), *filter(array.get, FLAGS))
            numbers = [("size", abs(math.prod(array["shape"]))), *((kind, 0) for kind in kinds)]
            for name, number in numbers + [("range", end) for end in array.get("range", ())]:
                low, high = self._bounds.get((array["name"], name), (number, number))
                self._bounds[array["name"], name] = min(low, number), max(high, number)
        return self._bounds != before


_seen: dict[tuple[str, str], dict[str, Seen]] = defaultdict(dict)
_unjudged: set[tuple[str, str, str]] = set()


def note(function: str, site: str, arguments: Mapping[str, Any], backend: Backend, /, **more: Any) -> None:
    """`arguments` are those that differ from their defaults, in the function's order."""
    import numpy as np

    tensors, options = {}, {}
    for name, given in arguments.items():
        value = backend.setting(given)
        value = value.item() if isinstance(value, np.generic) else value
        if name.endswith(("_length", "_lengths")) and isinstance(value, (list, tuple)):
            tensors[name] = np.array([int(backend.setting(each)) for each in value])
        elif _is_plain(value):
            options[name] = value
        elif hasattr(value, "shape") and hasattr(value, "dtype") and type(value).__name__ not in OTHER_TENSORS:
            tensors[name] = value
        else:
            return note_unjudged(function, site, f"its {name} is a {type(value).__name__}, which is not recorded")
    arrays = [_described(name, tensor, backend) for name, tensor in tensors.items()]
    device, mode = backend.device(list(tensors.values())), backend.mode()
    call: dict[str, Any] = {"site": site, "function": function, "mode": mode, "device": device, "options": options}
    call.update(more, **backend.surroundings(device))
    call["arrays"] = arrays
    kind, variants = kind_of(call), _seen[function, site]
    if kind not in variants and len(variants) >= MOST_VARIANTS:
        return note_unjudged(function, site, TOO_MANY_VARIANTS)
    seen = variants.setdefault(kind, Seen())
    seen.count += 1
    if mode == "eager" and (seen.count <= EARLY or seen.count % EARLY == 0):
        for array in arrays:
            array.update(extent(tensors[array["name"]], backend))
        if batches.ARE_WANTED:
            call["values"] = seen.batch.update(tensors, backend)
    if seen.is_news(arrays):
        _write(call)


def _described(name: str, tensor: Any, backend: Backend) -> dict[str, Any]:
    return {
        "name": name,
        "dtype": backend.dtype(tensor),
        "shape": backend.shape(tensor),
        "gradient": name in USUALLY_FIXED and backend.has_gradient(tensor),
        "strided": backend.is_strided(tensor),
    }


def kind_of(call: dict[str, Any]) -> str:
    """The same for calls that differ only in lengths and values."""
    arrays = [(each["name"], each["dtype"], len(each["shape"])) for each in call.get("arrays", ())]
    return json.dumps({**call, "arrays": arrays, "values": ""})


def _is_plain(value: Any) -> bool:
    """A number, a word, or a few axes. A longer list may be data."""
    if isinstance(value, (list, tuple)):
        return len(value) <= 4 and all(type(each) is int and abs(each) <= 4 for each in value)
    return isinstance(value, (bool, int, float, str))


def note_unjudged(function: str, site: str, reason: str) -> None:
    if (function, site, reason) not in _unjudged:
        _unjudged.add((function, site, reason))
        _write({"site": site, "function": function, "unjudged": reason})


def _write(call: dict[str, Any]) -> None:
    """At once, since a process may be killed. One that outlives the recording has no folder any more."""
    with suppress(FileNotFoundError), open(os.path.join(_FOLDER, f"{os.getpid()}{settings.NOTES}"), "a") as file:
        file.write(json.dumps(call) + "\n")
