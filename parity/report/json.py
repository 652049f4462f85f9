"""The report as JSON."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..encoding import as_json
from ..ledger.cause import Cause
from ..runs.record import Result
from ..runs.stored import number
from .model import Report, cell_of


def render(report: Report) -> str:
    document = {"status": report.status, "headline": report.headline, **report.data, "notes": report.notes}
    document["matrix"] = [
        {"implementation": implementation, "loss": loss, "device": device, "counts": counts}
        for (implementation, loss, device), counts in sorted(report.matrix.items())
    ]
    if "new" in report.runs:
        document["changes"] = list(_groups(report))
    else:
        document["findings"] = list(_groups(report))
        document["checks"] = [_check(result) for run in report.runs.values() for result in run.results]
    return as_json(document).decode() + "\n"


def _groups(report: Report) -> Iterator[dict[str, Any]]:
    """One for each implementation, loss and kind of each finding. That of its example comes first."""
    for index, item in enumerate(report.items):
        finding, parts = item.finding, defaultdict(list)
        for check in finding.checks:
            cell = cell_of(check)
            implementation = cell.implementation if finding.ratings else finding.implementation
            parts[implementation, cell.loss, finding.kind_of(check)].append(check)
        for (implementation, loss, kind), checks in sorted(
            parts.items(), key=lambda part: finding.example not in part[1]
        ):
            yield {
                "finding": index,
                "id": finding.id,
                "kind": kind,
                "severity": finding.severity,
                "blocks": report.blocks(item) and kind != "fixed",
                "implementation": implementation,
                "loss": loss,
                "summary": finding.summary,
                "explanation": finding.explanation,
                **_of_entry(finding.entry),
                "accepted": finding.accepted or None,
                "example": {"check": finding.example, **dict(item.example)},
                "commands": list(item.commands.values()),
                "test": item.test or None,
                "checks": checks,
            }


def _of_entry(entry: Cause | None) -> dict[str, Any]:
    return {
        "remedy": entry.remedy._asdict() if entry and entry.remedy else None,
        "advice": (entry and entry.guidance) or None,
        "quotation": entry.quotation._asdict() if entry and entry.quotation else None,
        "link": (entry and entry.link) or None,
    }


def _check(result: Result) -> dict[str, Any]:
    causes = result.defects or (result.conventions if result.verdict == "by_design" else ())
    record = {"id": result.id, "verdict": result.verdict, "usage": number(result.usage, 3)}
    more = {
        "relative_error": number(result.relative_error, 2),
        "causes": causes,
        "problem": result.problem and result.problem.text,
        "context": result.context,
    }
    if worst := result.worst:
        more["worst"] = {
            "place": str(worst.place),
            "expected": number(worst.expected),
            "actual": number(worst.actual),
            "budget": number(worst.budget),
        }
    return record | {name: value for name, value in more.items() if value}
