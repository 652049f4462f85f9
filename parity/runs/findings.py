"""Findings: checks grouped by cause, each group with a title and its smallest example."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import chain
from typing import get_args

from ..ledger import CAUSES
from ..ledger.cause import Cause
from ..losses import LOSSES
from ..model.case import Check
from . import relating
from .changes import BLOCKING, QUIET, Change, FindingKind, Rating, caused_by, symptom
from .grading import of_change
from .numbers import MOST_NOISE, within
from .record import RIGHT, Result, Run
from .relating import Results, Sign
from .sample import SAMPLE
from .severity import Severity, rank, reaches
from .traits import Group, Population, traits

ORDER = get_args(FindingKind)
EVERY_LOSS = "every loss"
NAMED_LOSSES = 3  # a summary counts more than these


@dataclass(frozen=True)
class Finding:
    kind: FindingKind  # that of its example, which is one of its worst checks
    implementation: str  # or several, in words
    cause: str
    traits: list[str]
    checks: list[str]
    example: str  # a check's id
    accepted: str = ""  # the reason
    notable: bool = False  # worth showing, though its kind needs no attention
    severity: Severity | None = None
    ratings: dict[str, Rating] = field(default_factory=dict, repr=False)  # by check; `check` rates only the whole

    @cached_property
    def id(self) -> str:
        """For a link. It stays the same for as long as the finding has this cause and this example."""
        return hashlib.sha256(f"{self.kind} {self.cause} {self.example}".encode(errors="replace")).hexdigest()[:10]

    @cached_property
    def implementations(self) -> list[str]:
        return _implementations(self.checks)

    @cached_property
    def losses(self) -> list[str]:
        return sorted({Check.from_id(check).spec.loss for check in self.checks})

    @cached_property
    def summary(self) -> str:
        return f"{self.where}: {self.cause}"

    @cached_property
    def where(self) -> str:
        return ", ".join([self._which_losses, *self.traits])

    @property
    def _which_losses(self) -> str:
        if len(self.losses) == len(LOSSES):
            return EVERY_LOSS
        return "/".join(self.losses) if len(self.losses) <= NAMED_LOSSES else f"{len(self.losses)} losses"

    @property
    def is_quiet(self) -> bool:
        return self.kind in QUIET and not self.notable

    @property
    def can_block(self) -> bool:
        """A fix never does, nor do mere other bits. A marked loss of accuracy does, if the bar is low enough."""
        return self.kind in BLOCKING or (self.kind == "drifted" and self.notable)

    def blocks_at(self, fail_on: Severity) -> bool:
        return self.can_block and not self.accepted and reaches(self.severity, fail_on)

    def rating(self, check: str) -> Rating:
        return self.ratings.get(check) or Rating(Change(self.kind, self.cause), self.severity or "high")

    def kind_of(self, check: str) -> FindingKind:
        return self.rating(check).change.kind

    def part(self, checks: list[str], accepted: str = "") -> Finding:
        """With just these checks, and the kind and the severity that they give it."""
        worst = _worst(checks, self.rating)
        example = self.example if self.example in worst else worst[0]
        rating = self.rating(example)
        return replace(
            self,
            kind=rating.change.kind,
            implementation=", ".join(_implementations(checks)) if self.ratings else self.implementation,
            cause=self.cause if rating.change.catalogued else rating.change.cause,
            checks=checks,
            example=example,
            accepted=accepted,
            severity=rating.severity,
        )

    def is_told_by(self, summary: str, check: Check) -> bool:
        """Whether a summary, which another release may have written, has the cause of this check and describes it.

        Which traits a summary names depends on the checks that were run beside these.
        """
        where, _, cause = summary.partition(": ")
        losses, *named = where.split(", ")
        has_loss = losses in (EVERY_LOSS, self._which_losses) or check.spec.loss in losses.split("/")
        change = self.rating(check.id).change
        is_shared = cause == self.cause and (cause in change.catalogued or not self.entry)
        has_cause = is_shared or cause in (change.cause, change.formerly or change.cause)
        return has_cause and has_loss and set(named) <= set(traits(check))

    @property
    def entry(self) -> Cause | None:
        """The ledger's, where the cause is in it."""
        return CAUSES.get(self.cause)

    @property
    def explanation(self) -> str:
        return self.entry.summary if self.entry else ""


def _implementations(checks: Iterable[str]) -> list[str]:
    return sorted({check.partition("/")[0] for check in checks})


def _worst(checks: Sequence[str], rating: Callable[[str], Rating]) -> list[str]:
    """Those that give a finding its kind and its severity. What can block comes before a fix."""

    def order(check: str) -> tuple[int, ...]:
        change, severity = rating(check)
        return change.kind not in BLOCKING, rank(severity), ORDER.index(change.kind)

    least = min(map(order, checks))
    return [check for check in checks if order(check) == least]


def priority(finding: Finding) -> tuple[int, ...]:
    """The order of every report: by severity, with a fix of training's numbers first, and what is quiet last."""
    leads = finding.kind == "fixed" and finding.severity == "high"
    place = -1 if leads else ORDER.index(finding.kind)
    return finding.is_quiet, rank(finding.severity), bool(finding.accepted), place, -len(finding.checks)


def grouped(changes: Sequence[tuple[str, Change]], before: Results, after: Results) -> list[Finding]:
    """`before` and `after` have all the checks, changed or not. A single run has none before."""
    if not changes:
        return []
    mended = {name for _, change in changes if change.kind == "fixed" for name in change.catalogued}
    shared = cache(Rating)  # most checks have the same few
    ratings = [
        (check, shared(change, of_change(change, before.get(check), after.get(check), mended)))
        for check, change in changes
    ]
    alike: dict[Sign, dict[str, Rating]] = defaultdict(dict)
    for sign, (check, rating) in zip(relating.signs(ratings, before, after), ratings, strict=True):
        alike[sign][check] = rating
    population = Population(_of_changed_losses(changes, before, after))
    findings = []
    for sign, rated in alike.items():
        for checks in _apart_from_greater_fixes(rated):
            if sign.is_enough:
                groups = population.describe(checks, splits=0)
            else:
                groups = relating.related(checks, population, before, after)
            findings += [_finding(group, sign, rated, before, after) for group in groups]
    return sorted(findings, key=priority)


def _of_changed_losses(changes: Sequence[tuple[str, Change]], before: Results, after: Results) -> list[str]:
    """The checks from which the changed ones are told."""
    changed = {tuple(check.split("/", 2)[:2]) for check, _ in changes}
    everything = chain(before, (check for check in after if check not in before))
    return [check for check in everything if tuple(check.split("/", 2)[:2]) in changed]


def _apart_from_greater_fixes(rated: dict[str, Rating]) -> Iterator[list[str]]:
    """A finding is as severe as what it blocks for, so it would hide a fix that matters more."""
    fixes = [check for check, rating in rated.items() if rating.change.kind == "fixed"]
    others = [check for check, rating in rated.items() if rating.change.kind != "fixed"]
    if fixes and others:
        of_fixes, of_others = (min(rank(rated[check].severity) for check in each) for each in (fixes, others))
        if of_fixes < of_others:
            yield from (fixes, others)
            return
    yield list(rated)


def _finding(group: Group, sign: Sign, rated: dict[str, Rating], before: Results, after: Results) -> Finding:
    ratings = {check: rated[check] for check in group.checks}
    telling = group.checks
    if all(rating.change.kind == "known_defect" for rating in ratings.values()):
        telling = [check for check in telling if len(after[check].defects) == 1] or telling  # no other defect's harm
    example = min(_worst(telling, ratings.__getitem__), key=lambda check: _clarity(before.get(check), after.get(check)))
    change, severity = ratings[example]
    return Finding(
        change.kind,
        ", ".join(_implementations(group.checks)),
        sign.entry or change.cause,
        group.traits,
        group.checks,
        example,
        notable=change.notable,
        severity=severity,
        ratings=ratings,
    )


def _clarity(old: Result | None, new: Result | None) -> tuple[int, ...]:
    """A change is clearest where one side is right, and where the sample shows it."""
    if not (old and new):
        return min(plainness(side) for side in (old, new) if side)
    is_hidden = old.seen == new.seen and within(old._replace(totals=None), new, MOST_NOISE / 32)
    wrong = old if new.verdict in RIGHT else new
    return old.verdict not in RIGHT and new.verdict not in RIGHT, is_hidden, *plainness(wrong)


def plainness(result: Result) -> tuple[int, ...]:
    """Clearly wrong, small and plain comes first."""
    size, not_finite = result.seen.size, result.usage == math.inf
    doubts = (
        1 < result.usage < 8,
        len(result.defects) > 1,
        size > SAMPLE or size < 2,
        not_finite,
        result.check.spec.dtype != "float32",
        result.verdict == "fails" and result.check.spec.family != "ordinary",  # no special input need be the cause
    )
    return (*doubts, size, len(result.id))


def of_run(run: Run) -> list[Finding]:
    """Failures, then each known defect that showed."""
    changes = [(result.id, Change("fails", symptom(result))) for result in run.failures]
    known = (result for result in run.results if result.verdict == "known_defect")
    changes += [(result.id, caused_by("known_defect", (name,))) for result in known for name in result.defects]
    results = {result.id: result for result in run.results}
    return grouped(changes, {}, results)
