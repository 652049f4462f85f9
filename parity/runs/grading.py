"""How severe a wrong answer or a change is, by what a run keeps. docs/severity.md states the rules.

What cannot be told is graded upwards: a rule that lowers a grade says exactly where it holds.
"""

import numpy as np

from ..cases.build import FAMILIES
from ..cases.job_families import is_of_job
from ..ledger import CAUSES
from ..losses import LOSSES
from ..model.case import Spec
from ..model.formats import FLOAT32, FORMATS, Array
from ..worker.outputs import VALUE
from ..worker.wire import BREAKDOWNS
from .changes import Change
from .numbers import Numbers, alike, roundoff
from .record import RIGHT, WRONG, Result
from .severity import Severity, worst

# Training is taken to meet every family but these, and the offsets from these sizes on.
_NOT_FINITE = ("nan", "nan-probability", "nan-target", "minus-inf", "plus-inf")
_EXTREME = (*_NOT_FINITE, "tiny-weights", "huge-weights", "tiny-upstream")
_FAR_FOR_LOGITS, _FAR_FOR_VALUES = 1e3, 1e8
_FLOAT32_BUDGET = FLOAT32.u / FORMATS["float64"].u  # in budgets of float64
_MOST_FLOAT32_ERROR = 1e-4  # relative; where float32's budget is wider, as on an offset, it excuses nothing


def offset(spec: Spec) -> float:
    """The size of what its family adds to every score, if anything."""
    return FAMILIES[spec.family].reach if spec.family.startswith("offset") and spec.family in FAMILIES else 0


def is_extreme(spec: Spec) -> bool:
    """A recorded job is checked only on what it can meet, so none of its inputs is."""
    return not is_of_job(spec.family) and (spec.family in _EXTREME or offset(spec) >= _far(spec))


def _far(spec: Spec) -> float:
    has_values = spec.loss in LOSSES and LOSSES[spec.loss].target == "values"
    return _FAR_FOR_VALUES if has_values else _FAR_FOR_LOGITS


def hides_divergence(actual: Array, exact: Array) -> bool:
    """A finite loss in place of NaN or inf lets a run that has diverged go on."""
    return bool((np.isfinite(actual) & ~np.isfinite(exact)).any())


def of_bias(spec: Spec) -> Severity:
    """Errors of one sign add up over a long sum, but float64 has digits to spare."""
    return "medium" if spec.dtype == "float64" else "high"


def of_failure(wrong: Result) -> Severity:
    spec = wrong.check.spec
    if wrong.seen.error in BREAKDOWNS or wrong.seen.faults or wrong.problem_kind == "device":
        return "high"
    if wrong.problem_kind == "bias":
        return of_bias(spec)
    if wrong.problem_kind == "stale_claim" and not wrong.defects:
        return "medium"  # the answer is right, and the ledger is behind
    if wrong.problem_kind == "dtype" and wrong.wrong == () and wrong.expected:
        return "medium"
    if _has_extreme_inputs(spec):
        return "high" if _gives_finite_loss_wrongly(wrong) else "medium"
    return "medium" if _is_as_good_as_float32(wrong) else "high"


def of_change(change: Change, old: Result | None, new: Result | None) -> Severity:
    if change.kind == "drifted":
        return "low"
    if new is None:
        return "high"  # nothing is known of a check that was lost
    if change.kind == "not_comparable":
        return of_failure(new) if new.verdict == "fails" else "medium"
    if old is None or change.kind == "gained":
        return of_failure(new) if new.verdict == "fails" else "low"
    if new.seen.error in BREAKDOWNS or old.seen.faults != new.seen.faults:
        return "high"
    if old.seen.error and new.seen.error:
        return "low" if _is_only_another_type(old, new) else "medium"
    if {old.verdict, new.verdict} == {"recorded"} or _is_only_another_dtype(old, new):
        return "medium"
    if wrong := [side for side in (old, new) if side.verdict in WRONG]:
        is_same_design = old.conventions == new.conventions
        return worst([*map(of_failure, wrong), "medium" if is_same_design else _of_other_numbers(old, new)])
    return _of_other_numbers(old, new)


def _of_other_numbers(old: Result, new: Result) -> Severity:
    if not _has_extreme_inputs(new.check.spec):
        return "high"
    before, after = old.sample.get(VALUE), new.sample.get(VALUE)
    if before is None or after is None or before.shape != after.shape:
        return "medium"
    return "high" if hides_divergence(after, before) else "medium"


def _is_only_another_type(old: Result, new: Result) -> bool:
    """An exception that takes the place of one that the ledger knew may be a new fault behind a mended one."""
    is_unexplained = new.verdict == "fails" and old.verdict != "fails"
    return old.seen.error not in BREAKDOWNS and old.context == new.context and not is_unexplained


def _is_only_another_dtype(old: Result, new: Result) -> bool:
    """With the same numbers, but for the rounding of the coarser side."""
    before, after = ({name: each.shape for name, each in side.seen.types.items()} for side in (old, new))
    if before != after or old.seen.types == new.seen.types:
        return False
    if old.verdict in RIGHT and new.verdict not in RIGHT and new.wrong != ():
        return False
    fine, coarse = sorted((old, new), key=roundoff)
    return alike(Numbers.of(fine), coarse)


def _has_extreme_inputs(spec: Spec) -> bool:
    """The ledger's examples are in no family, so their numbers tell."""
    if not (entry := CAUSES.get(spec.family.removeprefix("example-"))) or entry.family != spec.family:
        return is_extreme(spec)
    scores = np.abs(entry.example.prediction)
    return bool(scores.size > 1 and np.isfinite(scores).all() and scores.min() >= _far(spec))


def _gives_finite_loss_wrongly(wrong: Result) -> bool:
    span, element = wrong.expected.get(VALUE), wrong.worst
    if element and element.place.output == VALUE and np.isfinite(element.actual) and not np.isfinite(element.expected):
        return True
    return span is not None and hides_divergence(wrong.sample[VALUE], span.exact)


def _is_as_good_as_float32(wrong: Result) -> bool:
    """Training does not need float64's digits."""
    if wrong.check.spec.dtype != "float64" or wrong.problem:
        return False
    return wrong.usage <= _FLOAT32_BUDGET and wrong.relative_error <= _MOST_FLOAT32_ERROR
