"""Findings: checks grouped by cause, each group with a title and its smallest example."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

from ..ledger import ENTRIES
from .changes import KINDS, Change, symptom
from .record import SAMPLE, Result, Run
from .traits import Population

ORDER = ("fails", *KINDS, "known_defect", "inherited", "by_design")


@dataclass(frozen=True)
class Finding:
    kind: str  # a verdict, or a kind of change
    implementation: str
    cause: str
    traits: list[str]
    checks: list[str]
    example: str  # a check's id
    accepted: str = ""  # the reason

    @cached_property
    def losses(self) -> list[str]:
        return sorted({check.split("/")[1] for check in self.checks})

    @cached_property
    def summary(self) -> str:
        losses, (first, *more) = self.losses, self.traits or [""]
        where = "every loss" if len(losses) > 6 else ", ".join(losses)
        return f"{where}{first and f', {first}'}{' with ' + ' and '.join(more) if more else ''}: {self.cause}"

    @property
    def explanation(self) -> str:
        """What the ledger says, where the cause is in it."""
        return " ".join(ENTRIES[name].summary for name in self.cause.split(", ") if name in ENTRIES)


def grouped(
    changes: Iterable[tuple[str, Change]], results: Mapping[str, Result], others: Iterable[str]
) -> list[Finding]:
    """`results` gives each changed check's size. `others` are all the checks, changed or not."""
    alike, everything = defaultdict(list), defaultdict(list)
    for check, change in changes:
        alike[check.partition("/")[0], change].append(check)
    for check in others:
        everything[check.partition("/")[0]].append(check)
    population = cache(lambda implementation: Population(everything[implementation]))
    findings = []
    for (implementation, (kind, cause)), checks in alike.items():
        one_cause = cause.split(", ")[0] in ENTRIES or kind not in ("fails", "regressed", "changed", "fixed")
        for traits, members in population(implementation).describe(checks, 0 if one_cause else 2):
            example = min(members, key=lambda check: _size(results[check]))
            findings.append(Finding(kind, implementation, cause, traits, members, example))
    return sorted(findings, key=lambda each: (ORDER.index(each.kind), each.implementation, -len(each.checks)))


def _size(result: Result) -> tuple[int, ...]:
    """Clearly wrong, small and plain comes first."""
    size, not_finite = math.prod(result.seen.gradient_shape), result.usage == math.inf
    doubts = (
        1 < result.usage < 8,
        len(result.defects) > 1,
        size > SAMPLE or size < 2,
        not_finite,
        "/float32/" not in result.id,
    )
    return (*doubts, size, len(result.id))


def of_run(run: Run) -> list[Finding]:
    """Failures, then each known defect that showed."""
    changes = [(result.id, Change("fails", symptom(result))) for result in run.failures]
    known = (result for result in run.results if result.verdict == "known_defect")
    changes += [(result.id, Change("known_defect", name)) for result in known for name in result.defects]
    results = {result.id: result for result in run.results}
    return grouped(changes, results, results)
