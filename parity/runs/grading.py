"""How severe a wrong answer or a change is, by what a run keeps. docs/severity.md states the rules.

What cannot be told is graded upwards: a rule that lowers a grade says exactly where it holds.
"""

from collections.abc import Collection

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
from .numbers import MOST_NOISE, NOISE, largest, roundoff, within
from .record import WRONG, Result
from .severity import Severity, worst

# Training is taken to meet every family but these, and the offsets from these sizes on.
_NOT_FINITE = ("nan", "nan-probability", "nan-target", "minus-inf", "plus-inf")
_EXTREME = (*_NOT_FINITE, "tiny-weights", "huge-weights", "tiny-upstream")
_FAR_FOR_LOGITS, _FAR_FOR_VALUES = 1e3, 1e8
_FLOAT32_BUDGET = FLOAT32.u / FORMATS["float64"].u  # in budgets of float64
_MOST_FLOAT32_ERROR = 1e-4  # relative; where float32's budget is wider, as on an offset, it excuses nothing
# The ledger's defects whose error is no larger than rounding the inputs would cause, for float64 to float32.
ROUNDING_DEFECTS = frozenset(
    (
        "offset-cancels",
        "offset-cancels-in-smoothing",
        "float64-inputs-rounded",
        "float64-in-float32",
        "float64-returned-as-float32",
        "float64-focal-logits-rounded",
        "ctc-float64-in-float32",
    )
)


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


def of_failure(wrong: Result, defects: Collection[str] = ()) -> Severity:
    """`defects` are those of its defects that are asked about, if not all."""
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
    is_rounding = wrong.verdict == "known_defect" and ROUNDING_DEFECTS.issuperset(defects or wrong.defects)
    if is_rounding and not wrong.seen.error and not _is_wrongly_nonfinite(wrong):
        return "medium"
    return "medium" if _is_as_good_as_float32(wrong) else "high"


def of_change(change: Change, old: Result | None, new: Result | None, mended: Collection[str] = ()) -> Severity:
    """`mended` are the defects whose end the comparison reports anyway, so that it need not count here."""
    if change.kind == "drifted":
        return "low"
    if new is None:
        return "high"  # nothing is known of a check that was lost
    if change.kind == "known_defect":
        return of_failure(new, change.catalogued)
    if change.kind == "not_comparable":
        return of_failure(new) if new.verdict == "fails" else "medium"
    if old is None or change.kind == "gained":
        return of_failure(new) if new.verdict == "fails" else "low"
    if new.seen.error in BREAKDOWNS or new.problem_kind == "device":
        return "high"
    ended = set(old.defects) - set(new.defects)
    if set(new.seen.faults) - set(old.seen.faults):
        return "high"
    if old.seen.error and new.seen.error:
        return "low" if _is_only_another_type(old, new) else "medium"
    if {old.verdict, new.verdict} == {"recorded"} or _moved_by_rounding(old, new):
        return "medium"
    grades = [] if old.conventions == new.conventions else [_of_other_numbers(old, new)]
    if new.verdict in WRONG and change.kind != "fixed":
        grades.append(of_failure(new, set(new.defects) - set(old.defects)))
    is_told_elsewhere = change.kind != "fixed" and old.verdict == "known_defect" and ended and ended <= set(mended)
    if old.verdict in WRONG and not (is_told_elsewhere and grades):
        grades.append(of_failure(old, ended))
    return worst(grades) if grades else _of_other_numbers(old, new)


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


def _moved_by_rounding(old: Result, new: Result) -> bool:
    """Whether only a dtype differs, or float64's further digits."""
    if old.seen.faults != new.seen.faults or old.context != new.context:
        return False
    if old.seen.types == new.seen.types and new.check.spec.dtype != "float64":
        return False
    coarsest = max(roundoff(old), roundoff(new), FLOAT32.u)
    return within(old, new, min(NOISE * coarsest, MOST_NOISE / 4))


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


def _is_wrongly_nonfinite(wrong: Result) -> bool:
    if wrong.worst and np.isfinite(wrong.worst.actual) != np.isfinite(wrong.worst.expected):
        return True
    return any(
        (np.isfinite(wrong.sample[name]) != np.isfinite(span.exact)).any() for name, span in wrong.expected.items()
    )


@np.errstate(all="ignore")
def _has_float32_digits(wrong: Result) -> bool:
    return not _is_wrongly_nonfinite(wrong) and all(
        largest(wrong.sample[name] - span.exact) <= NOISE * FLOAT32.u * largest(span.exact)
        for name, span in wrong.expected.items()
    )


def _is_as_good_as_float32(wrong: Result) -> bool:
    """Training does not need float64's digits."""
    if wrong.check.spec.dtype != "float64":
        return False
    if wrong.problem:  # then only its sample was measured
        return wrong.problem_kind == "dtype" and bool(wrong.expected) and _has_float32_digits(wrong)
    return wrong.usage <= _FLOAT32_BUDGET and wrong.relative_error <= _MOST_FLOAT32_ERROR
