"""Turns a job's calls into checks."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...cases import job_families
from ...execution.profiles import takes
from ...model.case import Check, Options, Spec
from ...worker.recorder.settings import UNKNOWN
from .families import families_of
from .job import Call
from .matching import OPEN_LENGTH, Match, Shape, Unjudged, drawn_shape, match, shapes_of

# Elements of a prediction. A long sum shows its faults on ordinary values, so the other families can do with fewer.
MOST_ORDINARY, MOST_OTHER = 1 << 21, 1 << 16
FEWEST_ROWS = 4


class PlannedCall(NamedTuple):
    call: Call
    checks: tuple[Check, ...] = ()  # the first is on ordinary values, in its largest shape
    unjudged: str = ""  # why it has none
    caveats: tuple[str, ...] = ()  # how its checks depart from it


class Job(NamedTuple):
    calls: list[PlannedCall]

    @property
    def checks(self) -> list[Check]:
        return list(dict.fromkeys(check for planned in self.calls for check in planned.checks))

    @property
    def implementations(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(check.implementation for check in self.checks))


def plan(calls: Sequence[Call]) -> Job:
    return Job(list(map(_planned, calls)))


def _planned(call: Call) -> PlannedCall:
    try:
        found = match(call)
        specs = [spec for options in found.options for spec in _specs(found, options)]
    except Unjudged as reason:
        return PlannedCall(call, unjudged=str(reason))
    checks = (Check(found.adapter.name, spec, call.mode or "eager", call.device) for spec in specs)
    return PlannedCall(call, tuple(dict.fromkeys(checks)), caveats=tuple(_caveats(found)))


def _specs(found: Match, options: Options) -> Iterator[Spec]:
    """Every family in the largest shape, and ordinary values in the smallest."""
    largest, *smaller = (drawn_shape(shape, found.loss, options) for shape in shapes_of(found))
    wanted = [(family, largest) for family in families_of(found)] + [("ordinary", shape) for shape in smaller]
    for family, whole in wanted:
        shape = _cut(whole, MOST_ORDINARY if family == "ordinary" else MOST_OTHER)
        name = job_families.name_of(family, shape)
        fits = math.prod(shape) <= job_families.MOST_ELEMENTS and job_families.can_take(name, found.loss, options)
        if fits and takes(job_families.add(name), found.loss, options, found.dtype):
            yield Spec(found.loss, name, options, found.dtype)
        elif family == "ordinary":
            raise Unjudged(f"loss-parity has no case of this loss in the shape {list(whole)}")


def _cut(shape: Shape, most: int) -> Shape:
    """Halves the longest axis of rows until it is small enough. No axis becomes 1, which frameworks treat apart."""
    *lead, columns = shape
    while math.prod(lead) * columns > most and math.prod(lead) >= 2 * FEWEST_ROWS and max(lead) > 2:
        lead[lead.index(max(lead))] = (max(lead) + 1) // 2
    return *lead, columns


def _caveats(found: Match) -> Iterator[str]:
    if UNKNOWN in (*found.prediction.shape, *(found.prediction.smallest or ())):
        yield f"tracing left a length open, and {OPEN_LENGTH} stands in for it"
    if not found.prediction.range:
        yield "no range of values was recorded, so no masks or large values were tried"
    whole = drawn_shape(shapes_of(found)[0], found.loss, found.options[0])
    rows, ordinary, other = (
        math.prod(each[:-1]) for each in (whole, _cut(whole, MOST_ORDINARY), _cut(whole, MOST_OTHER))
    )
    if ordinary < rows:
        yield f"its {rows:,} rows were cut to {ordinary:,} for ordinary values, and to {other:,} for the others"
    elif other < rows:
        yield f"its {rows:,} rows were cut to {other:,} for all but ordinary values"
