"""Decides whether a function's findings let it pass."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...errors import ParityError, require_known
from ...report import of_run
from ...report.model import TOLERATED, Item, Report, cell_of, wrong_answer
from ...runs import accept
from ...runs.accept import Acceptance, Acceptor
from ...runs.pins import holds
from ...runs.record import Result, Run
from ...runs.severity import SEVERITIES, Severity, rank


@dataclass
class Gate:
    """Make it before the checks run, so that a bad argument or accept file is refused at once."""

    fail_on: Severity = "medium"
    accept: Path | None = None
    write_accept: Path | None = None
    reason: str = ""
    acceptances: list[Acceptance] = field(init=False)

    def __post_init__(self) -> None:
        require_known("severity to fail on:", [str(self.fail_on)], SEVERITIES)
        self.acceptances = accept.gathered(self.accept, self.write_accept, self.reason)

    def pins(self, result: Result) -> bool:
        """Whether an accept file has pinned just what this check does."""
        pinned = (each.pinned[result.id] for each in self.acceptances if result.id in each.pinned)
        return any(holds(pin, result) for pin in pinned)


def decide(gate: Gate, run: Run, items: Iterable[Item], notes: Sequence[str], subject: str, doubt: str = "") -> Report:
    """The report of a function's run.

    `subject` says in the headline what was checked. `doubt` is a reason why it cannot pass, even if nothing blocks.
    """
    report = of_run.report(run, [])
    report.fail_on, report.notes = gate.fail_on, [*notes, *report.notes]
    report.items = [_rated(item) for item in items]
    report.items += _unclaimed(run, report.items)
    _accept(report, run, gate.acceptances)
    if path := gate.write_accept:
        if doubt or run.status == 2:
            raise ParityError(f"nothing was written to {path}: {doubt or 'the checks could not all be run'}")
        blocking = [item.finding for item in report.items if report.blocks(item)]
        added = accept.extend(path, blocking, {result.id: result for result in run.results}, gate.reason)
        _accept(report, run, added)
        report.notes.insert(0, f"Findings added to {path}: {len(added)}.")
    report.items.sort(key=lambda item: (item.finding.kind != "fails", not report.blocks(item), _rank(item)))
    _recount(report)
    verdict = of_run.verdict(run)
    if run.status != 2:
        report.status = 1 if any(map(report.blocks, report.items)) else 2 if doubt else 0
        verdict = f"INCONCLUSIVE: {doubt}" if report.status == 2 else _verdict(report, run)
    report.headline = f"{verdict} · {subject}, {of_run.versions(run)}"
    report.data["fail_on"] = gate.fail_on
    return report


def _rank(item: Item) -> int:
    return rank(item.finding.severity)


def _rated(item: Item) -> Item:
    """The function's own findings are shown in full, whether they block or not."""
    finding = item.finding
    if finding.kind != "fails":
        return item
    return item._replace(finding=replace(finding, severity=finding.severity or "high", notable=True))


def _unclaimed(run: Run, items: list[Item]) -> list[Item]:
    """Findings for the failures that no item holds, since the status follows from the items alone."""
    claimed = {check for item in items if item.finding.kind == "fails" for check in item.finding.checks}
    if not (rest := [result for result in run.failures if result.id not in claimed]):
        return []
    return [_rated(item._replace(commands={})) for item in of_run.report(replace(run, results=rest)).items]


def _accept(report: Report, run: Run, acceptances: Sequence[Acceptance]) -> None:
    acceptor = Acceptor(acceptances, {result.id: result for result in run.results})
    report.items = [part for item in report.items for part in _parts(item, acceptor)]
    report.notes += [*acceptor.warnings, *map(accept.told_as_stale, acceptor.stale)]
    report.data.setdefault("stale", []).extend(map(str, acceptor.stale))


def _parts(item: Item, acceptor: Acceptor) -> Iterator[Item]:
    """Only the part that holds the item's example can show it."""
    for part in acceptor.parts(item.finding):
        if part.example == item.finding.example:
            yield item._replace(finding=part)
        else:
            yield Item(part, wrong_answer(acceptor.results[part.example]), {})


def _recount(report: Report) -> None:
    """In the matrix, only a check that blocks is counted as failing."""
    standing: dict[str, str] = {}
    for item in report.items:  # those that block come first
        if item.finding.kind == "fails":
            word = "fails" if report.blocks(item) else "accepted" if item.finding.accepted else TOLERATED
            standing = dict.fromkeys(item.finding.checks, word) | standing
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
