"""A kernel's findings, each with a small example and, where one is certain, its cause."""

import math
from dataclasses import dataclass, replace

from ...adapters.contexts import CONTEXTS
from ...cases.large import is_large
from ...cases.shrink import shrink
from ...execution.plan import case_for
from ...judging.observation import Observation, Piece
from ...judging.subject import Subject
from ...model.case import Case, Check
from ...oracles.comparison import gap
from ...runs import findings
from ...runs.changes import symptom
from ...runs.findings import Finding
from ...runs.record import RIGHT, Result, Run
from ...runs.traits import traits
from ...worker.wire import BREAKDOWNS
from . import draws, slips
from .adapter import KERNEL
from .judge import wanted
from .kernel import Kernel

MOST_SHRUNK, MOST_RETRIED, MOST_RESTARTED = 6, 8, 1
SMALL = 4096  # elements
UNSTEADY = "the same input gives other answers from call to call: the function is random, or keeps state"


@dataclass
class Example:
    """A finding's smallest input."""

    case: Case
    call: str
    result: Result
    stock_error: str


def diagnosed(kernel: Kernel, run: Run) -> tuple[list[Finding], dict[str, Example]]:
    """The findings, and their examples by check."""
    results = {result.id: result for result in run.results}
    steady: list[Finding] = []
    unsteady: list[Finding] = []
    inherited, examples = [], {}
    for finding in findings.of_run(run):
        first = results[finding.example]
        if finding.kind != "fails":
            inherited.append(replace(finding, kind="inherited"))
        elif all(_repeats(kernel, each) for each in _some([results[check] for check in finding.checks])):
            slip = _slip(kernel, [results[check] for check in finding.checks], run)
            if not slip and len(steady) + len(unsteady) < MOST_RESTARTED and _is_right_at_first(kernel, first):
                unsteady.append(finding)
                continue
            examples[first.id] = example = _example(kernel, first, shrunk=len(steady) < MOST_SHRUNK)
            steady.append(_told(finding, example, slip))
        else:
            unsteady.append(finding)
    if unsteady:  # what their checks share is chance
        checks = [check for finding in unsteady for check in finding.checks]
        steady.insert(0, replace(unsteady[0], cause=UNSTEADY, traits=[], checks=checks))
        examples[steady[0].example] = _example(kernel, results[steady[0].example]._replace(context=""), shrunk=False)
    return steady + inherited, examples


def _told(finding: Finding, example: Example, slip: str) -> Finding:
    """With its cause, and without the traits that its smallest example does without."""
    context = example.result.context
    cause = slip or symptom(example.result._replace(context=""))
    cause += f" {CONTEXTS[context].words}" if context else ""
    needed = traits(Check.from_id(finding.example)._replace(spec=example.case.spec))
    return replace(finding, cause=cause, traits=[trait for trait in finding.traits if trait in needed])


def _is_right_at_first(kernel: Kernel, failure: Result) -> bool:
    """Whether a new process gets it right, so that the fault is in what earlier calls left behind."""
    if failure.context or failure.problem or not _some([failure]):
        return False
    kernel.pool.restart(KERNEL)
    check = failure.check
    subject = Subject(case_for(check.spec, kernel.seed))
    result = kernel.verdict(check, subject, kernel.observe(KERNEL, subject.case, check))
    return result.verdict != "fails" or bool(result.context)


def _some(failures: list[Result]) -> list[Result]:
    """A few that are cheap to run again."""
    cheap = [
        each
        for each in failures
        if each.seen.size <= SMALL
        and each.seen.error not in BREAKDOWNS
        and each.check.spec.family != draws.FAMILY
        and not is_large(each.check.spec.family)
    ]
    return cheap[:: len(cheap) // MOST_RETRIED + 1]


def _repeats(kernel: Kernel, first: Result) -> bool:
    """Whether two more calls are wrong as the first was, with the same numbers."""
    check = first.check
    subject = Subject(case_for(check.spec, kernel.seed))
    calls = [kernel.observe(KERNEL, subject.case, check) for _ in range(2)]
    if any(_failure(kernel.verdict(check, subject, each)) != _failure(first) for each in calls):
        return False
    design = kernel.judge(check.mode, check.device).design(subject)
    one, other = (each.in_context(first.context) for each in calls)
    if not (one.has_sizes_of(design) and other.has_sizes_of(design)):
        return True

    def agrees(piece: Piece) -> bool:
        rounding = subject.case.format.u * abs(piece.actual)  # a wrong answer rounds at its own size
        span = piece.span._replace(budget=piece.span.budget + rounding)
        return gap(piece.actual, other.elements(span), span, span) <= 1

    return all(map(agrees, one.pieces(design)))


def _failure(result: Result) -> str:
    return symptom(result) if result.verdict == "fails" else ""


def _slip(kernel: Kernel, failures: list[Result], run: Run) -> str:
    """Slips are told apart on several whole cases: on one, or a tiny one, many give the same answer."""
    answers: list[tuple[Subject, Observation]] = []
    for failure in _some([each for each in failures if not each.problem]):
        check = failure.check
        case = case_for(check.spec, kernel.seed)
        answers.append((Subject(case), kernel.observe(KERNEL, case, check).in_context(failure.context)))
    if not answers:
        return ""
    passed = {result.id for result in run.results if result.verdict in RIGHT}
    ordinary = (subject.case.spec._replace(family="ordinary") for subject, _ in answers)
    right = [Subject(case_for(spec, kernel.seed)) for spec in ordinary if check._replace(spec=spec).id in passed]
    return slips.explanation(kernel.judge(check.mode, check.device), answers, right)


def _example(kernel: Kernel, first: Result, shrunk: bool) -> Example:
    check = first.check

    def judged(case: Case) -> Result:
        return kernel.verdict(check, Subject(case), kernel.observe(KERNEL, case, check))

    def survives(case: Case) -> bool:
        if not kernel.allowed(case.spec) or _failure(result := judged(case)) != _failure(first):
            return False
        return result.usage >= min(first.usage, 4) and (result.usage < math.inf) == (first.usage < math.inf)

    case, result = case_for(check.spec, kernel.seed), first
    shrunk = shrunk and not is_large(case.family) and first.seen.error not in BREAKDOWNS
    if shrunk and case.family != draws.FAMILY and (smaller := shrink(case, survives)) is not case:
        case, result = smaller, judged(smaller)
    stock = kernel.observe(kernel.stock, case, check)
    used = stock.errors(wanted(kernel.judge(check.mode, check.device), Subject(case), stock)).usage
    if stock.seen.error:
        stock_error = f"raises {stock.seen.error}"
    else:
        stock_error = f"{used:.3g} x the budget" if math.isfinite(used) else "wrong too"
    source = kernel.adapter.call(case.spec).source(list(kernel.adapter.inputs(case)))
    lines = (line.strip().removeprefix("return ") for line in source.splitlines() if not line.startswith("def "))
    return Example(case, "; ".join(lines), result, stock_error)
