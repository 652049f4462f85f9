"""Turns a job's calls into checks."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...cases import job_families, space, user_fixtures
from ...cases.job_families import Size
from ...cases.user_fixtures import Fixture
from ...errors import ParityError
from ...execution.profiles import takes
from ...losses import LOSSES
from ...model.case import Check, Options, Spec, other_inputs
from ...model.versions import NEWEST
from ...worker.outputs import OTHER_INPUTS
from ...worker.recorder.settings import UNKNOWN
from .families import OF_SEQUENCES, families_of, guessed
from .job import Call
from .matching import OPEN_LENGTH, Match, Shape, Unjudged, drawn_shape, match, shapes_of
from .values import options_for_values

# Elements of a prediction. A long sum shows its faults on ordinary values, so the other families can do with fewer.
MOST_ORDINARY, MOST_OTHER = 1 << 21, 1 << 16
FEWEST_ROWS = 4
STEPS_OF_A_LABEL = 6  # in each frame of a sequence: a label has two states, and each is reached in three ways
FOR_OTHER_GRADIENTS = ("ordinary", "saturated", "zeros", "matching", "kinks")


class PlannedCall(NamedTuple):
    call: Call
    checks: tuple[Check, ...] = ()  # the first is on its recorded values, or else on ordinary ones in its largest shape
    unjudged: str = ""  # why it has none
    caveats: tuple[str, ...] = ()  # how its checks depart from it
    guessed: tuple[str, ...] = ()  # the families that the job may never meet

    def is_guessed(self, check: Check) -> bool:
        return job_families.stem_of(check.spec.family) in self.guessed


class Job(NamedTuple):
    calls: list[PlannedCall]
    fixtures: tuple[Fixture, ...] = ()  # the recorded values

    @property
    def checks(self) -> list[Check]:
        return list(dict.fromkeys(check for planned in self.calls for check in planned.checks))

    @property
    def implementations(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(check.implementation for check in self.checks))


def plan(calls: Sequence[Call], folder: Path = Path()) -> Job:
    """`folder` is that of the job file."""
    fixtures = {call.values: _fixture(call, folder) for call in calls if call.values}
    return Job([_planned(call, fixtures.get(call.values)) for call in calls], tuple(fixtures.values()))


def _fixture(call: Call, folder: Path) -> Fixture:
    try:
        return user_fixtures.add([str(folder / call.values)])[0]
    except ParityError as error:
        raise ParityError(f"{error}. To go on without it, delete `values` from the call at {call.site}") from None


def _planned(call: Call, fixture: Fixture | None) -> PlannedCall:
    try:
        found = match(call)
        specs = [_of_values(found, fixture)] if fixture else []
        specs += [spec for options in found.options for spec in _specs(found, options)]
    except Unjudged as reason:
        return PlannedCall(call, unjudged=str(reason))
    further = list(_of_other_gradients(found))
    checks = (Check(found.adapter.name, spec, call.mode or "eager", call.device) for spec in specs + further)
    caveats = *found.caveats, *_caveats(found), *_caveats_on_gradients(found, further)
    return PlannedCall(call, tuple(dict.fromkeys(checks)), caveats=caveats, guessed=tuple(guessed(found)))


def _fits(family: str, found: Match, options: Options, dtype: str) -> bool:
    return job_families.can_take(family, found.loss, options) and takes(family, found.loss, options, dtype)


def _of_values(found: Match, fixture: Fixture) -> Spec:
    options = options_for_values(found)
    if not (options and job_families.is_of_job(fixture.family) and _fits(fixture.family, found, options, found.dtype)):
        raise Unjudged(f"{fixture.path} does not hold the values of such a call")
    return Spec(found.loss, fixture.family, options, found.dtype)


def _specs(found: Match, options: Options) -> Iterator[Spec]:
    """Every family in the largest shape, and ordinary values in the smallest."""
    largest, *smaller = _sizes(found, options)
    wanted = [(family, largest) for family in families_of(found, options)] + [("ordinary", size) for size in smaller]
    for family, whole in wanted:
        size = _cut(whole, MOST_ORDINARY if family == "ordinary" else MOST_OTHER)
        size = job_families.own_size(size.shape[-1]) if family in OF_SEQUENCES else size
        name = job_families.name_of(family, size)
        if size.elements <= job_families.MOST_ELEMENTS and _fits(job_families.add(name), found, options, found.dtype):
            yield Spec(found.loss, name, options, found.dtype)
        elif family == "ordinary":
            raise Unjudged(f"loss-parity has no case of this loss in the shape {list(found.prediction.shape)}")


def _sizes(found: Match, options: Options) -> list[Size]:
    """In the largest call, and then in any smaller one."""
    if not LOSSES[found.loss].has_frames:
        return [Size(drawn_shape(shape, found.loss, options)) for shape in shapes_of(found)]
    target, sizes = found.arrays["target"], []
    for shape, labels in ((found.prediction.shape, target.shape), (found.prediction.smallest, target.smallest)):
        if shape and all(shape):
            lengths = {axis: OPEN_LENGTH if n == UNKNOWN else n for axis, n in zip(found.axes, shape, strict=True)}
            places = _places(labels or target.shape, lengths["rows"], lengths["frames"])
            sizes.append(Size((lengths["rows"], lengths["classes"]), lengths["frames"], places))
    return sizes


def _places(target: Shape, rows: int, frames: int) -> int:
    """For labels in each row. Of targets in one vector, the longest is taken to have twice the mean."""
    if target[-1] == UNKNOWN:
        return min(OPEN_LENGTH, frames)
    return max(target[1] if len(target) == 2 else min(2 * target[0] // rows, frames), 1)


def _cut(size: Size, most: int) -> Size:
    """Halves the longest axis of rows until it is small enough. No axis becomes 1, which frameworks treat apart."""
    *lead, columns = size.shape
    work = max(columns, STEPS_OF_A_LABEL * size.labels) * (size.frames or 1)
    while math.prod(lead) * work > most and math.prod(lead) >= 2 * FEWEST_ROWS and max(lead) > 2:
        lead[lead.index(max(lead))] = (max(lead) + 1) // 2
    return size._replace(shape=(*lead, columns))


def _trained(found: Match) -> list[str]:
    """The inputs that get a gradient in the job, and have none in a usual check."""
    usual = LOSSES[found.loss].forms[found.options[0].form].differentiable
    return [name for name, array in found.arrays.items() if array.gradient and name not in usual]


def _of_other_gradients(found: Match) -> Iterator[Spec]:
    """Such gradients have cases only in float32, on a matrix."""
    if not (trained := _trained(found)) or LOSSES[found.loss].axes:
        return
    for given in found.options:
        kept = {name: getattr(given, name) for name in ("form", "entry", "reduction", "target", "smoothing", "own")}
        options = Options(derivative=OTHER_INPUTS, ignore=given.ignore, pool=given.pool, **kept)
        options = options.but(weights=given.weights) if "weight" in trained else options
        options = options.but(pos_weight="pos_weight" in trained)
        if not space.coherent(found.loss, options) or not set(trained) & set(other_inputs(found.loss, options)):
            continue
        *lead, columns = _cut(_sizes(found, given)[0], MOST_OTHER).shape
        size = Size((math.prod(lead), columns) if columns > 1 else (FEWEST_ROWS, max(math.prod(lead), 2)))
        for name in (job_families.add(job_families.name_of(family, size)) for family in FOR_OTHER_GRADIENTS):
            spec = Spec(found.loss, name, options, "float32")
            if _fits(name, found, options, "float32") and not found.adapter.unsupported(spec, NEWEST):
                yield spec


def _caveats_on_gradients(found: Match, further: list[Spec]) -> Iterator[str]:
    tried = {name for spec in further for name in other_inputs(spec.loss, spec.options)}
    for name in _trained(found):
        if name not in tried:
            yield f"the gradient of its {found.arrays[name].name} was not checked"
        elif (found.dtype, found.options[0].layout) != ("float32", "matrix"):
            yield f"the gradient of its {found.arrays[name].name} was checked in float32, on a matrix"


def _caveats(found: Match) -> Iterator[str]:
    if UNKNOWN in (*found.prediction.shape, *(found.prediction.smallest or ())):
        yield f"tracing left a length open, and {OPEN_LENGTH} stands in for it"
    if not found.prediction.range:
        yield "no range of values was recorded, so large values and masks were tried too, but no offsets"
    whole = _sizes(found, found.options[0])[0]
    rows, ordinary, other = (
        math.prod(each.shape[:-1]) for each in (whole, _cut(whole, MOST_ORDINARY), _cut(whole, MOST_OTHER))
    )
    if ordinary < rows:
        yield f"its {rows:,} rows were cut to {ordinary:,} for ordinary values, and to {other:,} for the others"
    elif other < rows:
        yield f"its {rows:,} rows were cut to {other:,} for all but ordinary values"
