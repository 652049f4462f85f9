"""A finding's smallest input."""

import math
from dataclasses import dataclass

from ...cases.large import is_large
from ...cases.shrink import shrink
from ...judging.subject import Subject
from ...model.case import Case, Check
from ...runs.changes import symptom
from ...runs.record import Problem, Result
from ...worker.wire import BREAKDOWNS
from . import draws
from .adapter import KERNEL
from .grading import HIGH, Grader
from .judge import wanted
from .kernel import Kernel


@dataclass
class Example:
    case: Case
    call: str
    result: Result
    overwritten: tuple[str, ...]  # the inputs that the call wrote to, whatever the finding is about
    stock_error: str
    stock_is_right: bool
    steady: bool = True  # the same input gives the same failure

    @property
    def check(self) -> Check:
        return self.result.check


def failure_of(result: Result) -> str:
    return symptom(result) if result.verdict == "fails" else ""


def smallest(kernel: Kernel, first: Result, grade: Grader, modified: str = "", shrunk: bool = True) -> Example:
    """It fails as `first` does, and as severely. With `modified`, the failure is the write to that input."""
    check, case, result = first.check, kernel.case(first.check.spec), first

    def survives(case: Case) -> bool:
        if not kernel.allowed(case.spec):
            return False
        result = kernel.verdict(check, Subject(case), observation := kernel.observe(KERNEL, case, check))
        if modified:
            return modified in result.seen.modified
        if failure_of(result) != failure_of(first) or _where(result) != _where(first):
            return False
        as_clear = result.usage >= min(first.usage, 4) and (result.usage < math.inf) == (first.usage < math.inf)
        return as_clear and (grade(first) != HIGH or grade.of_call(check, case, observation) == HIGH)

    shrunk = shrunk and not is_large(case.family) and first.seen.error not in BREAKDOWNS
    if shrunk and case.family != draws.FAMILY and (smaller := shrink(case, survives)) is not case:
        case, result = smaller, kernel.verdict(check, Subject(smaller), kernel.observe(KERNEL, smaller, check))
    stock = kernel.observe(kernel.stock, case, check)
    used = stock.errors(wanted(kernel.judge(check.mode, check.device), Subject(case), stock)).usage
    if stock.seen.error:
        stock_error = f"raises {stock.seen.error}"
    else:
        stock_error = f"{used:.3g} x the budget" if math.isfinite(used) else "wrong too"
    return Example(
        case,
        "; ".join(statements(kernel, case, KERNEL)),
        _as_write(result, modified) if modified else result,
        result.seen.modified,
        stock_error,
        stock_is_right=used <= 1 and not stock.seen.error,
    )


def statements(kernel: Kernel, case: Case, name: str) -> list[str]:
    """The call of a function of this name. The last is the expression of its result."""
    source = kernel.adapter.call(case.spec)._replace(name=name).source(list(kernel.adapter.inputs(case)))
    return [line.strip().removeprefix("return ") for line in source.splitlines() if not line.startswith("def ")]


def _where(result: Result) -> str:
    return result.problem.where if result.problem else ""


def _as_write(result: Result, name: str) -> Result:
    seen = result.seen._replace(modified=(name,), error="")
    context = result.context if result.problem_kind == "misconduct" else ""
    return result._replace(seen=seen, problem=Problem("misconduct", seen.faults[0]), worst=None, context=context)
