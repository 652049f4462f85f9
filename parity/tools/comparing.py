"""`parity diff`, for Python."""

import os
from dataclasses import dataclass
from pathlib import Path

from ..errors import ParityError
from ..report import of_diff
from ..report.model import Report, story
from ..runs import pair
from ..runs.diff import compare
from ..runs.findings import Finding
from ..runs.gate import Gate
from ..runs.severity import USUAL_BAR, Severity

File = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class DiffResult:
    """What `diff` found. It is true if `ok`, and prints as a report."""

    ok: bool
    changes: list[Finding]  # the most severe comes first
    blocking: list[Finding]
    _report: Report

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        stories = (story(item) for item in self._report.items if not item.finding.is_quiet)
        return "\n\n".join([self._report.headline, *stories, *self._report.notes])


def diff(
    old: File,
    new: File,
    *,
    fail_on: Severity = USUAL_BAR,
    accept: File | None = None,
    write_accept: File | None = None,
    reason: str = "",
) -> DiffResult:
    """Compares two run files.

    A change blocks if it is as severe as `fail_on`, unless it is a fix or the file `accept` covers it.
    `write_accept` adds what blocks to such a file, with the `reason`.
    Raises ParityError if the comparison shows too little to pass.
    """
    gate = Gate(fail_on, Path(accept) if accept else None, Path(write_accept) if write_accept else None, reason)
    difference = compare(*pair.load(Path(old), Path(new))).through(gate)
    report = of_diff.report(difference)
    if report.status == 2:
        raise ParityError(report.headline)
    return DiffResult(report.status == 0, difference.findings, difference.blocking, report)
