"""How severe a kernel's failure is. docs/check.md states the rules."""

from typing import NamedTuple

import numpy as np

from ...cases.large import is_large
from ...judging.observation import Observation, Piece
from ...judging.subject import Subject
from ...model.case import Case, Check
from ...runs.grading import hides_divergence, is_extreme, of_bias
from ...runs.record import Result
from ...runs.severity import Severity, rank
from ...worker.outputs import VALUE
from ...worker.wire import BREAKDOWNS
from .adapter import KERNEL
from .judge import unexcused
from .kernel import Kernel
from .rounding import within_rounding


class Grade(NamedTuple):
    severity: Severity
    rounding: bool = False  # the numbers are no further off than rounding the inputs would put them


HIGH, MEDIUM, ROUNDING = Grade("high"), Grade("medium"), Grade("medium", rounding=True)


class Grader:
    """A grade needs all the numbers, which a run does not keep. So it calls again, and only when it is asked."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._grades: dict[str, Grade] = {}

    def __call__(self, failure: Result) -> Grade:
        check = failure.check
        if failure.problem_kind == "bias":
            return ROUNDING if of_bias(check.spec) == "medium" else HIGH
        if is_large(check.spec.family):
            return MEDIUM if failure.problem_kind == "dtype" and not failure.wrong else HIGH
        if failure.seen.error in BREAKDOWNS:
            return HIGH
        if failure.id not in self._grades:
            case = self.kernel.case(check.spec)
            self._grades[failure.id] = self.of_call(check, case, self.kernel.observe(KERNEL, case, check))
        return self._grades[failure.id]

    def of_call(self, check: Check, case: Case, observation: Observation) -> Grade:
        """The worst in any context. A failure that does not come back is not steady, which is severe."""
        subject, grades = Subject(case), []
        for context in ("", *observation.outcome.departures):
            alone = Observation(observation.in_context(context).outcome._replace(departures={}, modified=()))
            if (result := self.kernel.verdict(check, subject, alone)).verdict == "fails":
                grades.append(self._of_failure(result, subject, alone))
                if grades[-1] == HIGH:
                    break
        return min(grades, key=lambda grade: (rank(grade.severity), grade.rounding), default=HIGH)

    def _of_failure(self, failure: Result, subject: Subject, observation: Observation) -> Grade:
        check, case = failure.check, subject.case
        if failure.problem:
            return MEDIUM if failure.problem_kind == "dtype" or is_extreme(case.spec) else HIGH
        judge, stock = self.kernel.judge(check.mode, check.device), self.kernel.observe(self.kernel.stock, case, check)
        pieces = list(unexcused(judge, subject, observation, stock))
        if within_rounding(pieces, observation.seen, judge, case):
            return ROUNDING
        if is_extreme(case.spec):
            return HIGH if any(map(_hides_divergence, pieces)) else MEDIUM
        if stock.has_sizes_of(judge.design(subject)):
            pieces = [_but_for_lost_causes(piece, stock) for piece in pieces]
            return MEDIUM if within_rounding(pieces, observation.seen, judge, case) else HIGH
        return HIGH


def _hides_divergence(piece: Piece) -> bool:
    return piece.span.output == VALUE and hides_divergence(piece.actual, piece.span.exact)


@np.errstate(all="ignore")
def _but_for_lost_causes(piece: Piece, stock: Observation) -> Piece:
    """NaN or inf is no worse than the stock function's answer where that has no right digit."""
    exact = piece.span.exact
    apart = np.abs(stock.elements(piece.span) - exact)
    lost = np.isfinite(exact) & ~(apart <= np.abs(exact) / 2 + piece.span.budget)
    return piece._replace(actual=np.where(lost & ~np.isfinite(piece.actual), exact, piece.actual))
