"""Decides whether the findings of one run let it pass, be it the suite's or that of a user's function."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ..errors import ParityError
from ..runs import accept
from ..runs.accept import Acceptance, Acceptor
from ..runs.findings import priority
from ..runs.gate import Gate
from ..runs.record import Run
from ..runs.severity import rank
from . import commands, of_run
from .model import TOLERATED, Item, Report, cell_of, wrong_answer


def of_suite(run: Run, gate: Gate) -> Report:
    report = of_run.report(run)
    verdict = settle(report, run, gate, with_commands=True)
    report.items.sort(key=lambda item: priority(item.finding))
    report.headline = verdict + report.headline.removeprefix(of_run.verdict(run))
    return report


def settle(report: Report, run: Run, gate: Gate, doubt: str = "", with_commands: bool = False) -> str:
    """Puts a run's report through the gate, and gives the verdict for its headline.

    `doubt` is a reason why it cannot pass, even if nothing blocks.
    """
    report.fail_on = report.data["fail_on"] = gate.fail_on
    _accept(report, run, gate.acceptances, with_commands)
    if path := gate.write_accept:
        if doubt or run.status == 2:
            raise ParityError(f"nothing was written to {path}: {doubt or 'the checks could not all be run'}")
        blocking = [item.finding for item in report.items if report.blocks(item)]
        added = accept.extend(path, blocking, {result.id: result for result in run.results}, gate.reason)
        _accept(report, run, added, with_commands)
        report.notes.insert(0, f"Findings added to {path}: {len(added)}.")
    report.items.sort(key=lambda item: (item.finding.kind != "fails", not report.blocks(item), _rank(item)))
    _recount(report)
    if run.status == 2:
        return of_run.verdict(run)
    report.status = 1 if any(map(report.blocks, report.items)) else 2 if doubt else 0
    return f"INCONCLUSIVE: {doubt}" if report.status == 2 else _verdict(report, run)


def _rank(item: Item) -> int:
    return rank(item.finding.severity)


def _accept(report: Report, run: Run, acceptances: Sequence[Acceptance], with_commands: bool) -> None:
    acceptor = Acceptor(acceptances, {result.id: result for result in run.results})

    def parts(item: Item) -> Iterator[Item]:
        """Only the part that holds the item's example can show it."""
        for part in acceptor.parts(item.finding):
            if part.example == item.finding.example:
                yield item._replace(finding=part)
            else:
                example = acceptor.results[part.example]
                yield Item(part, wrong_answer(example), commands.of_run(example, run) if with_commands else {})

    report.items = [part for item in report.items for part in parts(item)]
    report.notes += [*acceptor.warnings, *map(accept.told_as_stale, acceptor.stale)]
    report.data.setdefault("stale", []).extend(map(str, acceptor.stale))


def _recount(report: Report) -> None:
    """In the matrix, only a check that blocks is counted as failing."""
    standing: dict[str, str] = {}
    for item in report.items:  # those that block come first
        if item.finding.kind == "fails":
            word = "fails" if report.blocks(item) else "accepted" if item.finding.accepted else TOLERATED
            standing = dict.fromkeys(item.finding.checks, word) | standing
    report.statuses = standing
    for check, word in standing.items():
        report.matrix[cell_of(check)] += Counter({word: 1})
        report.matrix[cell_of(check)] -= Counter(fails=1)


def _verdict(report: Report, run: Run) -> str:
    own = [item for item in report.items if item.finding.kind == "fails"]
    if not own:
        return of_run.verdict(run)
    counts = Counter(_standing(report, item) for item in own)
    findings = ", ".join(f"{count} {standing}" for standing, count in counts.items())
    if report.status:
        return f"{of_run.verdict(run)}; findings: {findings}"
    return f"PASS: {len(run.failures):,} of {run.judged:,} checks fail, but none blocks; findings: {findings}"


def _standing(report: Report, item: Item) -> str:
    if item.finding.accepted:
        return "accepted"
    return f"{item.finding.severity}" + f" (below {report.fail_on})" * (not report.blocks(item))
