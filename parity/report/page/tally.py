"""A report's checks, counted by all that the page can filter on. The counts grow with the losses, not the checks."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...adapters import ADAPTERS
from ...runs.coverage import calls
from ...runs.record import Gap
from ..model import Report, printable
from .bands import band_of


class Slice(NamedTuple):
    implementation: str
    loss: str
    dtype: str
    mode: str
    device: str

    @staticmethod
    def of(check: str) -> Slice:
        implementation, loss, _, _, dtype, mode, device = check.split("/")
        return Slice(implementation, loss, dtype, mode, device)


class Group(NamedTuple):
    """Checks that the page need not tell apart."""

    slice: Slice
    status: str
    findings: tuple[int, ...] = ()  # indices into the report's items
    band: int | None = None
    old_band: int | None = None
    reason: str = ""  # why they were left out


def tally(report: Report) -> dict[str, Any]:
    """For the page's script. Each column of the groups is a list, of indices where its values repeat."""
    counts = Counter(_groups(report)) + _left_out(report)
    columns = {name: _indexed([getattr(group, name) for group in counts]) for name in Group._fields}
    slices = columns["slice"]["values"]
    return {"axes": Slice._fields, "columns": columns, "counts": list(counts.values()), "names": _names(slices)}


def _indexed(values: list[Any]) -> dict[str, list[Any]]:
    indices = {value: index for index, value in enumerate(dict.fromkeys(values))}
    return {"values": list(indices), "indices": [indices[value] for value in values]}


def _groups(report: Report) -> Iterator[Group]:
    findings: dict[str, tuple[int, ...]] = defaultdict(tuple)
    for index, item in enumerate(report.items):
        for check in item.finding.checks:
            findings[check] += (index,)
    *earlier, run = report.runs.values()
    old = {result.id: result for each in earlier for result in each.results}
    for result in run.results:
        status = report.statuses.get(result.id, "same" if earlier else result.verdict)
        old_band = band_of(old.pop(result.id, None))
        yield Group(Slice.of(result.id), status, findings.get(result.id, ()), band_of(result), old_band)
    for check, result in old.items():
        if check in report.statuses:  # the others are no longer made, which a note tells
            yield Group(Slice.of(check), report.statuses[check], findings.get(check, ()), None, band_of(result))


def _left_out(report: Report) -> Counter[Group]:
    *earlier, run = report.runs.values()
    if not earlier:
        return _of_gaps(run.gaps)
    old, new = earlier[0].gaps, run.gaps
    return _of_gaps(old & new) + _of_gaps(old - new, " (old side only)") + _of_gaps(new - old, " (new side only)")


def _of_gaps(gaps: Counter[Gap], side: str = "") -> Counter[Group]:
    groups: Counter[Group] = Counter()
    for gap, count in gaps.items():
        where = Slice(gap.implementation, gap.loss, gap.dtype, gap.mode, gap.device)
        groups[Group(where, gap.verdict, reason=printable(gap.reason) + side)] += count
    return groups


def _names(slices: list[Slice]) -> dict[str, dict[str, str]]:
    """By loss and implementation, the framework's own functions and classes, for the search."""
    return {
        loss: {
            name: " ".join(calls(adapter, loss))
            for name, adapter in ADAPTERS.items()
            if loss in adapter.table and name != "numpy"
        }
        for loss in sorted({each.loss for each in slices})
    }
