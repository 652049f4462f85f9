"""What sets a fault off, where ordinary inputs show it: some options, or nothing in particular."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...model.case import Spec, spell
from ...model.formats import FORMATS
from ...runs.changes import symptom
from ...runs.grading import is_extreme
from ...runs.record import Result, Run
from ...worker.storage import LAYOUTS
from . import draws
from .grading import HIGH, Grader

NUMBERS = "wrong numbers"
ORDINARY = ("ordinary", draws.FAMILY, *LAYOUTS)  # the families whose values are ordinary
_PLAIN = ("reduction", "form")  # no value of these is plainer than another


def manner(failure: Result) -> str:
    """How it fails. Exceptions from two lines are two manners."""
    if failure.problem is None or failure.problem.kind == "bias":
        return NUMBERS
    return symptom(failure._replace(context="")) + failure.problem.where


@dataclass
class Trigger:
    options: frozenset[str]  # that must all be set; none if the plainest call fails
    shown: list[Result] = field(default_factory=list)  # on ordinary inputs

    def accounts_for(self, failure: Result, options: frozenset[str]) -> bool:
        """`options` are those that the failure's call sets."""
        alike = [each for each in self.shown if manner(each) == manner(failure)]
        if self.options:
            return bool(alike) and self.options <= options
        spec = failure.check.spec
        if _breaks_down(failure) and not any(map(_breaks_down, alike)):
            return False
        return any(_is_like(spec, each.check.spec) for each in alike)


def _is_like(spec: Spec, plain: Spec) -> bool:
    """An error that float32 shows is there in half precision too, though the budget may hide it."""
    dtypes_agree = spec.dtype == plain.dtype or (FORMATS[spec.dtype].half and plain.dtype == "float32")
    return dtypes_agree and all(spec.options.get(name) == plain.options.get(name) for name in _PLAIN)


def _breaks_down(failure: Result) -> bool:
    """Whether it gives NaN or inf where a merely wrong formula would not."""
    spec = failure.check.spec
    return is_not_finite(failure) and not (spec.dtype == "float16" or spec.family == "junk-ignored" or is_extreme(spec))


def is_not_finite(failure: Result) -> bool:
    """Where the right answer is."""
    worst = failure.worst
    return worst is not None and math.isfinite(worst.expected) and not math.isfinite(worst.actual)


class Triggers:
    """Found from the failures on ordinary inputs, the plainest call first."""

    def __init__(self, failures: list[Result], run: Run, grade: Grader) -> None:
        specs = [result.check.spec for result in run.results]
        self._plainest = min((spec.options for spec in specs), key=lambda options: spell(options).count(","))
        self._only_half = all(FORMATS[spec.dtype].half for spec in specs)
        self.found: list[Trigger] = []
        ordinary = (each for each in failures if each.check.spec.family in ORDINARY)
        for failure in sorted(ordinary, key=lambda each: len(self.options(each))):
            if not any(self.of(failure)) and self._is_telling(failure, grade):
                self._add(failure)

    def options(self, failure: Result) -> frozenset[str]:
        """Those in which its call differs from the plainest."""
        spec = failure.check.spec
        names = {name for name, value in spec.options.items() if value != self._plainest.get(name)}
        return frozenset((names | {"storage"} if spec.family in LAYOUTS else names).difference(_PLAIN))

    def of(self, failure: Result) -> Iterator[Trigger]:
        options = self.options(failure)
        return (trigger for trigger in self.found if trigger.accounts_for(failure, options))

    def _is_telling(self, failure: Result, grade: Grader) -> bool:
        """A formula that is unstable on hard values may show on ordinary ones too, a little or in half precision."""
        if manner(failure) != NUMBERS:
            return True
        spec = failure.check.spec
        needs_half = self._only_half or spec.options.wide != "none" or failure.problem_kind == "bias"
        return (needs_half or not FORMATS[spec.dtype].half) and grade(failure) == HIGH

    def _add(self, failure: Result) -> None:
        """Calls that share an option are taken to share a fault, which then needs only what they share."""
        options = self.options(failure)
        for trigger in self.found:
            both_plain = not options and not trigger.options and manner(trigger.shown[0]) == manner(failure)
            if both_plain or trigger.options & options:
                trigger.options &= options
                trigger.shown.append(failure)
                return
        self.found.append(Trigger(options, [failure]))
