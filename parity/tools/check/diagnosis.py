"""A kernel's findings, each with a small example and, where one is certain, its cause."""

from dataclasses import replace
from typing import NamedTuple

from ...adapters.contexts import CONTEXTS
from ...cases.large import is_large
from ...judging.observation import Observation, Piece
from ...judging.subject import Subject
from ...model.case import Check
from ...oracles.comparison import gap
from ...runs import findings
from ...runs.changes import symptom
from ...runs.findings import Finding
from ...runs.grading import is_extreme
from ...runs.record import Result, Run
from ...runs.sample import SAMPLE
from ...runs.severity import Severity, rank
from ...runs.traits import Population, traits
from ...worker.wire import BREAKDOWNS
from . import draws, slips
from .adapter import KERNEL
from .example import Example, failure_of, smallest
from .faults import Fault, faults
from .grading import HIGH, Grader
from .kernel import Kernel
from .triggers import is_not_finite, manner

MOST_SHRUNK, MOST_RETRIED, MOST_RESTARTED = 6, 8, 1
SMALL = 4096  # elements
NOT_FINITE = "gives NaN or inf where the answer is finite"
UNSTEADY = "the same input gives other answers from call to call: the function is random, or keeps state"


class Diagnosis(NamedTuple):
    finding: Finding
    example: Example


def inherited(run: Run) -> list[Finding]:
    return [replace(finding, kind="inherited") for finding in findings.of_run(run) if finding.kind != "fails"]


def diagnosed(kernel: Kernel, run: Run, failures: list[Result]) -> list[Diagnosis]:
    """One for each fault behind these failures, the worst first."""
    if not failures:
        return []
    grade, passing = Grader(kernel), [result.id for result in run.results if result.verdict != "fails"]
    rated = [_rated(fault, grade) for fault in faults(kernel, run, failures, grade)]
    rated.sort(key=lambda each: (rank(each.severity), not each.fault.everyday, -len(each.fault.failures)))
    steady: list[Diagnosis] = []
    unsteady = [each for each in rated if not (each.fault.modified or _is_steady(kernel, each.fault))]
    if unsteady:  # a failure that is too costly to repeat may then be chance too
        unsteady += [each for each in rated if not (each.fault.modified or _some(each.fault.witnesses))]
    for each in [each for each in rated if not any(each is other for other in unsteady)]:
        fault, first = each.fault, each.worst
        slip = "" if fault.modified else _slip(kernel, _as_severe(each, grade), run)
        may_restart = not (slip or fault.modified) and len(steady) + len(unsteady) < MOST_RESTARTED
        if may_restart and _is_right_at_first(kernel, first):
            unsteady.append(each)
            continue
        example = smallest(kernel, first, grade, fault.modified, shrunk=len(steady) < MOST_SHRUNK)
        checks = [failure.id for failure in fault.failures]
        (group,) = Population(passing + checks).describe(checks, splits=0)  # another fault's checks tell nothing
        finding = Finding("fails", KERNEL, "", group.traits, group.checks, first.id, severity=each.severity)
        steady.append(Diagnosis(_told(finding, example, slip, fault), example))
    return [_by_chance(kernel, unsteady, grade), *steady] if unsteady else steady


class _Rated(NamedTuple):
    fault: Fault
    severity: Severity
    worst: Result  # the plainest of its failures that is so severe


def _rated(fault: Fault, grade: Grader) -> _Rated:
    witnesses = {each.id for each in fault.witnesses}

    def order(failure: Result) -> tuple[object, ...]:
        spec = failure.check.spec
        return failure.id not in witnesses, is_extreme(spec), spec.family != "ordinary", findings.plainness(failure)

    failures = sorted(fault.failures, key=order)
    if high := next((each for each in failures if fault.modified or grade(each) == HIGH), None):
        return _Rated(fault, "high", high)
    return _Rated(fault, "medium", min(fault.witnesses, key=findings.plainness))


def _as_severe(rated: _Rated, grade: Grader) -> list[Result]:
    """Its witnesses. A slip that explains only the harmless ones must not give the finding its name."""
    witnesses = rated.fault.witnesses
    if all(grade(each).severity == rated.severity for each in _some(witnesses)):
        return witnesses
    return [each for each in witnesses if each.seen.size <= SMALL and grade(each).severity == rated.severity]


def _by_chance(kernel: Kernel, unsteady: list[_Rated], grade: Grader) -> Diagnosis:
    """One finding for them all, since what their checks share is chance."""
    first = unsteady[0].worst
    checks = [failure.id for each in unsteady for failure in each.fault.failures]
    example = replace(smallest(kernel, first._replace(context=""), grade, shrunk=False), steady=False)
    return Diagnosis(Finding("fails", KERNEL, UNSTEADY, [], checks, first.id, severity="high"), example)


def _told(finding: Finding, example: Example, slip: str, fault: Fault) -> Finding:
    """With its cause, and without the traits that its smallest example does without."""
    context = example.result.context
    cause = slip or (NOT_FINITE if is_not_finite(example.result) else _symptom(example.result))
    cause += " on some larger inputs" * (not slip and not fault.everyday and example.case.prediction.size > SAMPLE)
    cause += f" {CONTEXTS[context].words}" if context else ""
    others = {_symptom(each) for each in fault.witnesses if manner(each) != manner(example.result)}
    if not fault.modified and (others := others - {_symptom(example.result)}):
        cause += f"; elsewhere: {', '.join(sorted(others))}"
    needed = traits(Check.from_id(finding.example)._replace(spec=example.case.spec))
    return replace(finding, cause=cause, traits=[trait for trait in finding.traits if trait in needed])


def _symptom(failure: Result) -> str:
    return symptom(failure._replace(context=""))


def _is_right_at_first(kernel: Kernel, failure: Result) -> bool:
    """Whether a new process gets it right, so that the fault is in what earlier calls left behind."""
    if failure.context or failure.problem or not _some([failure]):
        return False
    kernel.pool.restart(KERNEL)
    check = failure.check
    subject = Subject(kernel.case(check.spec))
    result = kernel.verdict(check, subject, kernel.observe(KERNEL, subject.case, check))
    return result.verdict != "fails" or bool(result.context) or result.problem_kind == "misconduct"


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


def _is_steady(kernel: Kernel, fault: Fault) -> bool:
    return all(_repeats(kernel, failure) for failure in _some(fault.witnesses))


def _repeats(kernel: Kernel, first: Result) -> bool:
    """Whether two more calls are wrong as the first was, with the same numbers."""
    check = first.check
    subject = Subject(kernel.case(check.spec))
    calls = [kernel.observe(KERNEL, subject.case, check) for _ in range(2)]
    if any(failure_of(kernel.verdict(check, subject, each)) != failure_of(first) for each in calls):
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


def _slip(kernel: Kernel, failures: list[Result], run: Run) -> str:
    """Slips are told apart on several whole cases: on one, or a tiny one, many give the same answer."""
    answers: list[tuple[Subject, Observation]] = []
    for failure in _some([each for each in failures if not each.problem]):
        check = failure.check
        case = kernel.case(check.spec)
        answers.append((Subject(case), kernel.observe(KERNEL, case, check).in_context(failure.context)))
    if not answers:
        return ""
    passed = {right.id for right in draws.right_on_ordinary(run.results)}
    ordinary = (subject.case.spec._replace(family="ordinary") for subject, _ in answers)
    right = [Subject(kernel.case(spec)) for spec in ordinary if check._replace(spec=spec).id in passed]
    return slips.explanation(kernel.judge(check.mode, check.device), answers, right)
