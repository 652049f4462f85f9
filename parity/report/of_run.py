"""The report of one run."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import median
from typing import Any

from ..runs import findings
from ..runs.record import RIGHT, Run
from ..runs.stored import number
from . import commands
from .model import NOT_CHECKED, Cell, Item, Report, cell_of, new_matrix, wrong_answer


def report(run: Run, found: list[findings.Finding] | None = None) -> Report:
    matrix, results = new_matrix(), {result.id: result for result in run.results}
    for result in run.results:
        matrix[cell_of(result.id)][result.verdict] += 1
    for gap, count in run.gaps.items():
        matrix[Cell(gap.implementation, gap.loss, gap.device)][gap.verdict] += count
    items = [
        Item(each, wrong_answer(results[each.example]), commands.of_run(results[each.example], run))
        for each in (findings.of_run(run) if found is None else found)
    ]
    data = {
        "counts": run.counts,
        "environment": run.environment,
        "settings": run.settings,
        "budget_use": budget_use(run),
        "not_listed": [{**gap._asdict(), "checks": count} for gap, count in run.gaps.items()],
    }
    shard = f" · shard {run.shard}" if run.shard.of > 1 else ""
    told = [*notes(run), *[NOT_CHECKED] * (run.status == 0 and found is None)]
    told += commands.notes(run) if run.failures and found is None else []
    return Report(run.status, f"{verdict(run)}{shard} · {versions(run)}", matrix, items, {"": run}, told, data)


def verdict(run: Run) -> str:
    failures = len(run.failures)
    if not run.complete:
        return f"INCOMPLETE: interrupted after {run.judged:,} checks, of which {failures:,} fail"
    if not run.judged:
        return "NOT RUN: no check was judged"
    return (
        f"FAIL: {failures:,} of {run.judged:,} checks fail"
        if failures
        else f"PASS: {run.judged:,} check{'s' * (run.judged != 1)} judged, none fails"
    )


def versions(run: Run) -> str:
    return ", ".join(f"{name} {version}" for name, version in sorted(run.versions.items())) or "no framework"


def notes(run: Run) -> Iterator[str]:
    if "stopped" in run.environment:
        yield f"It stopped early: {run.environment['stopped']}"
    skipped: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    told = ("not_run",) if run.judged else ("not_run", "unsupported")
    for gap, count in run.gaps.items():
        if gap.verdict in told:
            skipped[gap.verdict.replace("_", " "), gap.reason][gap.implementation] += count
    for (status, reason), counts in skipped.items():
        yield f"{counts.total():,} checks {status} ({', '.join(sorted(counts))}): {reason}."
    if gaps := [result.cpu_gap for result in run.results if result.cpu_gap is not None]:
        yield f"{len(gaps):,} GPU results differ from the CPU's by at most {max(gaps):.2f} of their summed budgets."
    for result in run.results:
        if result.gone:
            implementation, device = result.check.implementation, result.check.device
            yield f"Fixed or absent in this version of {implementation} on {device}: the ledger's {result.gone}."


def budget_use(run: Run) -> dict[str, dict[str, Any]]:
    """How much of their budgets the right answers use, by dtype."""
    used = defaultdict(list)
    for result in run.results:
        if result.verdict in RIGHT:
            used[result.check.spec.dtype].append(result.usage)
    return {
        dtype: {"checks": len(values), "median": number(median(values), 3), "worst": number(max(values), 3)}
        for dtype, values in used.items()
    }
