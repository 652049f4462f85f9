"""Findings: checks grouped by cause, each group with a title and its smallest example."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import get_args

from ..ledger import CAUSES
from ..ledger.cause import Cause
from ..losses import LOSSES
from ..model.case import Check
from .changes import Change, FindingKind, caused_by, symptom
from .grading import of_failure
from .record import Result, Run
from .sample import SAMPLE
from .severity import Severity, worst
from .traits import Population, traits

ORDER = get_args(FindingKind)
EVERY_LOSS = "every loss"


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    implementation: str
    cause: str
    traits: list[str]
    checks: list[str]
    example: str  # a check's id
    accepted: str = ""  # the reason
    notable: bool = False  # worth showing, though its kind needs no attention
    severity: Severity | None = None  # that of its worst check

    @cached_property
    def id(self) -> str:
        """For a link. It stays the same for as long as the finding has this cause and this example."""
        return hashlib.sha256(f"{self.kind} {self.cause} {self.example}".encode(errors="replace")).hexdigest()[:10]

    @cached_property
    def implementations(self) -> list[str]:
        return sorted({check.partition("/")[0] for check in self.checks})

    @cached_property
    def losses(self) -> list[str]:
        return sorted({Check.from_id(check).spec.loss for check in self.checks})

    @cached_property
    def summary(self) -> str:
        where = [EVERY_LOSS] if len(self.losses) == len(LOSSES) else ["/".join(self.losses)]
        return f"{', '.join(where + self.traits)}: {self.cause}"

    def is_told_by(self, summary: str, check: Check) -> bool:
        """Whether a summary, which another release may have written, has its cause and describes this check of it.

        Which traits a summary names depends on the checks that were run beside these.
        """
        where, _, cause = summary.partition(": ")
        losses, *named = where.split(", ")
        has_loss = losses == EVERY_LOSS or check.spec.loss in losses.split("/")
        return cause == self.cause and has_loss and set(named) <= set(traits(check))

    @property
    def entry(self) -> Cause | None:
        """The ledger's, where the cause is in it."""
        return CAUSES.get(self.cause)

    @property
    def explanation(self) -> str:
        return self.entry.summary if self.entry else ""


def grouped(
    changes: Iterable[tuple[str, Change]],
    results: Mapping[str, Result],
    others: Iterable[str],
    grade: Callable[[str, Change], Severity],
) -> list[Finding]:
    """`results` gives each changed check's size. `others` are all the checks, changed or not."""
    alike, everything = defaultdict(list), defaultdict(list)
    for check, change in _with_one_cause(list(changes)):
        alike[Check.from_id(check).implementation, change].append(check)
    for check in others:
        everything[Check.from_id(check).implementation].append(check)
    population = cache(lambda implementation: Population(everything[implementation]))
    findings = []
    for (implementation, change), checks in alike.items():
        one_cause = (
            change.specific or change.catalogued or change.kind not in ("fails", "regressed", "changed", "fixed")
        )
        for group in population(implementation).describe(checks, 0 if one_cause else 2):
            example = min(group.checks, key=lambda check: plainness(results[check]))
            findings.append(
                Finding(
                    change.kind,
                    implementation,
                    change.cause,
                    group.traits,
                    group.checks,
                    example,
                    notable=change.notable,
                    severity=worst(grade(check, change) for check in group.checks),
                )
            )
    return sorted(findings, key=lambda each: (ORDER.index(each.kind), each.implementation, -len(each.checks)))


def _with_one_cause(changes: list[tuple[str, Change]]) -> Iterator[tuple[str, Change]]:
    """A change that several ledger entries share goes to the one that is commonest in its kind."""

    counts: dict[tuple[str, FindingKind], Counter[str]] = defaultdict(Counter)
    for check, change in changes:
        counts[Check.from_id(check).implementation, change.kind].update(change.catalogued)
    for check, change in changes:
        if len(change.catalogued) > 1:
            among = counts[Check.from_id(check).implementation, change.kind]
            change = caused_by(change.kind, (max(change.catalogued, key=among.__getitem__),))
        yield check, change


def plainness(result: Result) -> tuple[int, ...]:
    """Clearly wrong, small and plain comes first."""
    size, not_finite = result.seen.size, result.usage == math.inf
    doubts = (
        1 < result.usage < 8,
        len(result.defects) > 1,
        size > SAMPLE or size < 2,
        not_finite,
        result.check.spec.dtype != "float32",
    )
    return (*doubts, size, len(result.id))


def of_run(run: Run) -> list[Finding]:
    """Failures, then each known defect that showed."""
    changes = [(result.id, Change("fails", symptom(result))) for result in run.failures]
    known = (result for result in run.results if result.verdict == "known_defect")
    changes += [(result.id, caused_by("known_defect", (name,))) for result in known for name in result.defects]
    results = {result.id: result for result in run.results}
    return grouped(changes, results, results, lambda check, _: of_failure(results[check]))
