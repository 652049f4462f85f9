"""Runs a kernel over its cases, and works out its findings."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace

from ..case import Case, Check
from ..cases.large import is_large
from ..cases.shrink import shrink
from ..engine.room import require_room
from ..engine.runner import Runner
from ..engine.subject import Subject
from ..plan import case_for
from ..profiles import Planned
from ..runs import findings
from ..runs.changes import symptom
from ..runs.findings import Finding
from ..runs.record import Result, Run
from ..suite import Progress, environment, selected_devices
from . import slips
from .adapter import KERNEL
from .kernel import Kernel

MOST_CRASHES = 5  # each costs a restart
MOST_SHRUNK = 6
SMALL = 4096  # elements


@dataclass
class Example:
    """A finding's smallest input."""

    case: Case
    call: str
    result: Result
    stock_error: str


@dataclass
class Checked:
    like: str
    run: Run
    findings: list[Finding] = field(default_factory=list)
    examples: dict[str, Example] = field(default_factory=dict)  # by the id of the check that was shrunk
    left_out: list[str] = field(default_factory=list)


def check(kernel: Kernel, require: Sequence[str] = (), progress: Progress | None = None) -> Checked:
    specs, modes = kernel.cases(), kernel.selection.modes or ("eager",)
    require_room(specs, [kernel.adapter], kernel.pool.scratch)
    kernel.pool.require(require, [KERNEL])
    run = Run({**asdict(kernel.selection), "seed": kernel.seed}, environment(kernel.pool, [KERNEL]))
    runner = Runner(kernel.pool, [KERNEL], selected_devices(kernel.selection), kernel.seed)
    plan, worker, abandoned = [Planned(spec, modes) for spec in specs], kernel.pool.worker(KERNEL), 0
    worker.patience = MOST_CRASHES
    for result, subject, seen, judge in runner.run(plan, progress(len(plan)) if progress else lambda: None):
        if result.seen.error == "abandoned":
            abandoned += 1
        else:
            run.results.append(kernel.verdict(result, judge, subject, seen))
    run.gaps, worker.patience = runner.gaps, math.inf
    checked = Checked(kernel.like, run, left_out=sorted(kernel.left_out | kernel.without))
    if kernel.ndim:
        checked.left_out.append(f"inputs that are not {kernel.ndim}-D")
    if abandoned:
        checked.left_out.append(f"{abandoned:,} checks after the function had crashed or hung {MOST_CRASHES} times")
    checked.findings = list(_findings(kernel, checked))
    return checked


def _findings(kernel: Kernel, checked: Checked) -> Iterator[Finding]:
    results = {result.id: result for result in checked.run.results}
    for number, finding in enumerate(findings.of_run(checked.run)):
        if finding.kind == "fails":
            example = _example(kernel, results[finding.example], shrunk=number < MOST_SHRUNK)
            checked.examples[finding.example] = example
            yield replace(finding, cause=_slip(kernel, [results[check] for check in finding.checks]) or finding.cause)
        else:
            yield replace(finding, kind="inherited")


def _slip(kernel: Kernel, failures: list[Result]) -> str:
    """Slips are told apart on several whole cases: on one, or a tiny one, many give the same answer."""
    small = [each for each in failures if not each.problem and math.prod(each.seen.gradient_shape) <= SMALL]
    checks = [Check.from_id(each.id) for each in small[:: len(small) // 8 + 1]]
    if not checks:
        return ""
    cases = [case_for(check.spec, kernel.seed) for check in checks]
    answers = [(Subject(case), kernel.observe(KERNEL, case, check)) for case, check in zip(cases, checks, strict=True)]
    return slips.explanation(kernel.judge(checks[0].mode, checks[0].device), answers)


def _example(kernel: Kernel, first: Result, shrunk: bool) -> Example:
    check = Check.from_id(first.id)
    judge = kernel.judge(check.mode, check.device)

    def judged(case: Case) -> Result:
        subject, seen = Subject(case), kernel.observe(KERNEL, case, check)
        return kernel.verdict(judge.verdict(check, subject, seen), judge, subject, seen)

    def survives(case: Case) -> bool:
        result = judged(case) if kernel.allowed(case.spec) else None
        clear = result and result.usage >= min(first.usage, 4) and (result.usage < math.inf) == (first.usage < math.inf)
        return bool(result and clear and result.verdict == "fails" and symptom(result) == symptom(first))

    case, result = case_for(check.spec, kernel.seed), first
    shrunk = shrunk and not is_large(case.family) and first.seen.error not in ("crash", "hang")
    if shrunk and (smaller := shrink(case, survives)) is not case:
        case, result = smaller, judged(smaller)
    stock = kernel.observe(kernel.stock, case, check)
    used = stock.errors(judge.design(Subject(case))).usage
    stock_error = (
        f"raises {stock.seen.error}"
        if stock.seen.error
        else f"{used:.3g} x the budget"
        if math.isfinite(used)
        else "wrong too"
    )
    call = kernel.adapter.call(case.spec, kernel.versions).source(list(kernel.adapter.inputs(case)))
    return Example(
        case,
        "; ".join(line.strip().removeprefix("return ") for line in call.splitlines() if not line.startswith("def ")),
        result,
        stock_error,
    )
