"""A report that begins with what became of each of a job's calls."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal, NamedTuple

from ...adapters import ADAPTERS
from ...errors import ParityError
from ...ledger import CAUSES
from ...model.case import Check
from ...report import deciding, of_diff
from ...report.model import NOT_CHECKED, Report
from ...runs.changes import LESS_ACCURATE, symptom
from ...runs.diff import Diff
from ...runs.findings import Finding
from ...runs.gate import Gate
from ...runs.record import WRONG, Result, Run
from .planning import Job, PlannedCall
from .wording import change, counted, fault, on_inputs, size_of_change, size_of_fault

CHANGES = ("regressed", "changed", "fixed")
LIMITS = (
    "A percentage on generated inputs will differ on your data. "
    "Not checked: losses that are written in plain operations, and the rest of your training."
)

Outcome = Literal["changes", "wrong", "not_judged", "same", "right"]


class Answer(NamedTuple):
    planned: PlannedCall
    outcome: Outcome
    text: str
    blocks: bool = False
    is_hedged: bool = False  # it would be another on inputs that the job may or may not meet
    size: float = 0.0  # the share by which its numbers moved, or are wrong

    def __str__(self) -> str:
        return f"{self.planned.call.site}: {self.text}"


def of_job_run(job: Job, run: Run, gate: Gate | None = None) -> Report:
    report = deciding.of_suite(run, gate or Gate())
    if not run.complete:
        return report
    return _led_by(_answers(job, run), report, "the right numbers")


def unjudged_in(job: Job, run: Run) -> list[str]:
    return [str(answer) for answer in _answers(job, run) if answer.outcome == "not_judged"]


def _answers(job: Job, run: Run) -> list[Answer]:
    return [_unjudged(planned, {"": run}) or _in_run(planned, run) for planned in job.calls]


def of_job_diff(job: Job, diff: Diff) -> Report:
    report = of_diff.report(diff)
    answers = [_unjudged(planned, report.runs) or _in_diff(planned, diff) for planned in job.calls]
    headline = report.headline
    _led_by(answers, report, "the same numbers")
    is_idle = diff.new.environment.get("same_frameworks") and all(each.outcome != "not_judged" for each in answers)
    if not diff.blocking and (diff.doubt or is_idle):
        report.headline = headline
    return report


def require_any_judged(job: Job, runs: Mapping[str, Run] | None = None) -> None:
    answers = [_unjudged(planned, runs or {}) for planned in job.calls]
    if all(answers):
        raise ParityError("\n  ".join(["none of the job's loss calls can be judged:", *map(str, answers)]))


def _unjudged(planned: PlannedCall, runs: Mapping[str, Run]) -> Answer | None:
    """A call is judged only if every one of its checks ran, on each side."""
    reasons = [planned.unjudged, *(_lack(planned, run, side) for side, run in runs.items())]
    reason = next(filter(None, reasons), "")
    return _not_judged(planned, reason) if reason else None


def _not_judged(planned: PlannedCall, reason: str) -> Answer:
    return Answer(planned, "not_judged", f"{planned.call.function} is not judged, because {reason}")


def _lack(planned: PlannedCall, run: Run, side: str) -> str:
    ran = {result.id for result in run.results}
    if not (check := next((check for check in planned.checks if check.id not in ran), None)):
        return ""
    where, name = f"on the {side} side " * bool(side), check.implementation
    place = name, check.mode, check.device, "not_run"
    for gap in run.gaps:
        if (gap.implementation, gap.mode, gap.device, gap.verdict) == place:
            return f"{where}it cannot run: {gap.reason}"
    adapter, versions = ADAPTERS[name], run.versions_of(name)
    lack = adapter.unsupported(check.spec, versions)
    if lack := lack or adapter.unsupported_on(check.spec, versions, check.mode, check.device):
        return f"{where}{name} lacks {lack}"
    return f"{where}the run lacks the check {check.id}, so store it again with this job"


def _in_run(planned: PlannedCall, run: Run) -> Answer:
    results = {result.id: result for result in run.results}
    wrong = [results[check.id] for check in planned.checks if results[check.id].verdict in WRONG]
    if not wrong and (error := results[planned.checks[0].id].seen.error):
        return _not_judged(planned, f"it raises {error} on ordinary inputs, by design")
    right = Answer(planned, "right", f"{planned.call.function} gives the right numbers")
    if not wrong:
        return right
    result = min(wrong, key=lambda result: (result.verdict != "fails", planned.is_guessed(result.check)))
    text = f"{fault(result)}{on_inputs(result)}, {_why_wrong(result)}"
    answer = Answer(planned, "wrong", text, result.verdict == "fails", size=size_of_fault(result))
    return _weighed(answer, result.check, right)


def _weighed(touched: Answer, check: Check, untouched: Answer) -> Answer:
    """On inputs that the job may never meet, only what blocks decides the answer."""
    if not touched.planned.is_guessed(check):
        return touched
    doubt = "Tracing hid whether your job meets such inputs"
    if touched.blocks:
        return touched._replace(text=f"{touched.text}. {doubt}")
    return untouched._replace(text=f"{untouched.text}, except that {touched.text}. {doubt}", is_hedged=True)


def _why_wrong(result: Result) -> str:
    if result.verdict == "fails":
        return f"for a reason that the ledger does not know ({symptom(result)})"
    return f"because of a known defect: {CAUSES[result.defects[0]].summary.removesuffix('.')}"


def _in_diff(planned: PlannedCall, diff: Diff) -> Answer:
    """A change that blocks is told first, and then the one on the most usual inputs."""
    findings = {check: finding for finding in diff.findings for check in finding.checks}
    ids = [check.id for check in planned.checks]
    kinds = {check: findings[check].kind_of(check) for check in ids if check in findings}
    if "not_comparable" in kinds.values():
        return _not_judged(planned, "its inputs differed")
    if changed := [check for check in planned.checks if kinds.get(check.id) in CHANGES]:
        check = min(changed, key=lambda check: (findings[check.id] not in diff.blocking, planned.is_guessed(check)))
        old, new, finding = diff.before[check.id], diff.after[check.id], findings[check.id]
        text = f"{change(old, new)}{on_inputs(new)}, {_why_changed(finding, kinds[check.id])}"
        answer = Answer(planned, "changes", text + " (accepted)" * bool(finding.accepted), finding in diff.blocking)
        same = Answer(planned, "same", f"{planned.call.function} gives the same numbers")
        return _weighed(answer._replace(size=size_of_change(old, new)), check, same)
    if any(findings[check] in diff.blocking for check in kinds):  # as under --fail-on low
        return Answer(planned, "changes", f"the call is {LESS_ACCURATE.cause}", blocks=True)
    if error := diff.after[ids[0]].seen.error:
        return _not_judged(planned, f"it raises {error} on ordinary inputs, on both sides")
    text = f"{planned.call.function} gives the same numbers" + ", but for rounding" * bool(kinds)
    if wrong := sum(diff.after[check].verdict in WRONG for check in ids):
        text += f". Both sides are wrong in {wrong} of its {len(ids)} checks, which `parity run --for` explains"
    return Answer(planned, "same", text)


def _why_changed(finding: Finding, kind: str) -> str:
    if not finding.entry:
        return f"for a reason that the ledger does not know ({finding.cause})"
    how = {"fixed": "fixes this defect", "regressed": "brings this defect"}.get(kind, "differs in this")
    return f"because the upgrade {how}: {finding.explanation.removesuffix('.')}"


def _led_by(answers: list[Answer], report: Report, numbers: str) -> Report:
    answers = _told_apart(answers)
    touched = [each for each in answers if each.outcome in ("changes", "wrong")]
    touched.sort(key=lambda each: (not each.blocks, -each.size))
    unjudged = [each for each in answers if each.outcome == "not_judged"]
    calls = counted(len(answers), "loss call")
    if touched:
        others = [f"{counted(len(touched) - 1, 'other call')} too"] * (len(touched) > 1)
        others += [f"{len(unjudged)} not judged"] * bool(unjudged)
        verdict = str(touched[0]) + f" ({'; '.join(others)})" * bool(others)
    elif unjudged:
        verdict = f"INCONCLUSIVE: {len(unjudged)} of your {calls} could not be judged. {unjudged[0]}"
    else:
        verdict = f"Your {calls} give{'s' * (len(answers) == 1)} {numbers}"
        verdict += ", except on inputs that your job may never meet" * any(each.is_hedged for each in answers)
    report.headline = f"{verdict} · {report.headline.rpartition(' · ')[2]}"
    report.status = report.status or 2 * bool(unjudged)
    lines = [" ".join([f"{each}.", *_caveats(each)]) for each in answers]
    report.notes = [*lines, *(note for note in report.notes if note != NOT_CHECKED), LIMITS]
    report.data["calls"] = [
        {
            "site": each.planned.call.site,
            "function": each.planned.call.function,
            "outcome": each.outcome,
            "answer": each.text,
            "caveats": list(each.planned.caveats),
            "checks": [check.id for check in each.planned.checks],
        }
        for each in answers
    ]
    return report


def _told_apart(answers: list[Answer]) -> list[Answer]:
    """Where one line makes several calls, a change or a fault needs its function's name."""
    sites = Counter(each.planned.call.site for each in answers)
    return [
        each._replace(text=f"in {each.planned.call.function}, {each.text}")
        if each.outcome in ("changes", "wrong") and sites[each.planned.call.site] > 1
        else each
        for each in answers
    ]


def _caveats(answer: Answer) -> list[str]:
    caveats = answer.planned.caveats if answer.outcome != "not_judged" else ()
    return [f"{caveat[0].upper()}{caveat[1:]}." for caveat in caveats]
