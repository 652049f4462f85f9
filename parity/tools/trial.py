"""One check, tried again on its own input or on smaller ones."""

import numpy as np

from ..cases.shrink import shrink
from ..execution.pool import Pool
from ..judging.judge import Judge
from ..judging.observation import Observation
from ..judging.subject import Subject
from ..model.case import Case, Check
from ..oracles.expectation import Expectation
from ..runs.changes import symptom
from ..runs.record import WRONG, Result


class Trial:
    def __init__(self, pool: Pool, check: Check) -> None:
        self.pool, self.check = pool, check
        self.adapter, self.versions = pool.adapters[check.implementation], pool.versions(check.implementation)
        self.judge = Judge.of(check.implementation, self.versions, check.mode, check.device)

    def observed(self, case: Case) -> Observation:
        return Observation(self.pool.evaluate(self.check.implementation, case, self.check.mode, self.check.device))

    def judged(self, case: Case) -> Result:
        return self.judge.verdict(self.check, Subject(self.adapter.supplied(case)), self.observed(case))

    def expected(self, case: Case) -> Expectation | None:
        """The by-design answer. Invalid input has none."""
        return None if case.invalid else self.judge.design(Subject(self.adapter.supplied(case)))

    def smallest(self, case: Case, result: Result) -> Case:
        """The smallest input with this result's finding. Errors of one sign show only in all the rows together."""
        if case.invalid or case.spec.trains or result.problem_kind == "bias":
            return case

        def survives(smaller: Case) -> bool:
            sayable = not self.adapter.unsupported(smaller.spec, self.versions)
            return sayable and _finding(self.judged(smaller)) == _finding(result)

        return shrink(case.but(family=""), survives, options=result.verdict in WRONG)


def _finding(result: Result) -> object:
    if result.verdict in WRONG:
        return symptom(result), result.defects, result.usage > 2, result.usage < np.inf
    # An input of zeros would be right on any release, so an output that is not zero stays so.
    return result.verdict, result.conventions, [bool(numbers.any()) for numbers in result.sample.values()]
