"""Decides whether a function's findings let it pass."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ...report import of_run
from ...report.deciding import settle
from ...report.model import Item, Report
from ...runs.gate import Gate
from ...runs.record import Run


def decide(gate: Gate, run: Run, items: Iterable[Item], notes: Sequence[str], subject: str, doubt: str = "") -> Report:
    """The report of a function's run.

    `subject` says in the headline what was checked. `doubt` is a reason why it cannot pass, even if nothing blocks.
    """
    report = of_run.report(run, [])
    report.notes = [*notes, *report.notes]
    report.items = [_rated(item) for item in items]
    report.items += _unclaimed(run, report.items)
    report.headline = f"{settle(report, run, gate, doubt)} · {subject}, {of_run.versions(run)}"
    return report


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
