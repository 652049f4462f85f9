"""Joins the notes of a script's processes into its distinct calls."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

import msgspec

from ...worker.recorder.notes import FLAGS, MOST_VARIANTS, TOO_MANY_VARIANTS, kind_of
from .job import Call

Note = dict[str, Any]
DIGITS = 2  # of a range, which so gives no value away


def distinct_calls(notes: Iterable[Note]) -> list[Call]:
    """In the order of their sites."""
    places: dict[tuple[str, str], dict[str, list[Note]]] = defaultdict(lambda: defaultdict(list))
    for note in notes:
        places[note["site"], note["function"]][kind_of(note)].append(note)
    calls = []
    for (site, function), variants in places.items():
        merged = [_merged(alike) for alike in variants.values()]
        described = [call for call in merged if not call.unjudged]
        reasons = {call.unjudged for call in merged if call.unjudged}
        reasons |= {TOO_MANY_VARIANTS} if len(described) > MOST_VARIANTS else set()
        calls += described[:MOST_VARIANTS] + [Call(site, function, unjudged=reason) for reason in sorted(reasons)]
    return sorted(calls, key=lambda call: re.sub(r"\d+$", lambda line: line[0].zfill(9), call.site))


def read_notes(text: str) -> list[Note]:
    """A process that was killed may have left half a line."""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def _merged(alike: list[Note]) -> Call:
    smallest, *_, largest = sorted(alike * 2, key=_size)
    arrays = []
    for index, array in enumerate(largest.get("arrays", ())):
        merged = {key: array[key] for key in ("name", "dtype", "shape")}
        if (shape := smallest["arrays"][index]["shape"]) != array["shape"]:
            merged["smallest"] = shape
        arrays.append(merged | _extent([note["arrays"][index] for note in alike]))
    values = next((note["values"] for note in sorted(alike, key=_size, reverse=True) if "values" in note), "")
    return msgspec.convert(largest | {"arrays": arrays, "values": values}, Call)


def _size(note: Note) -> int:
    return sum(abs(math.prod(array["shape"])) for array in note.get("arrays", ()))


def _extent(seen: list[Note]) -> Note:
    extent: Note = {"nonfinite": sorted({name for array in seen for name in array.get("nonfinite", ())})}
    extent |= {flag: any(array.get(flag) for array in seen) for flag in FLAGS}
    if ends := [end for array in seen for end in array.get("range", ())]:
        extent["whole"] = all(array.get("whole", True) for array in seen)
        extent["range"] = [_rounded(min(ends), ROUND_FLOOR), _rounded(max(ends), ROUND_CEILING)]
    return extent


def _rounded(number: float, rounding: str) -> int | float:
    rounded = float(Context(DIGITS, rounding).create_decimal(repr(number)))
    return int(rounded) if rounded.is_integer() and abs(rounded) < 1e9 else rounded
