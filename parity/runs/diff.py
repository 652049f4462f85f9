"""Two runs, compared check by check."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ..errors import ParityError
from .accept import Acceptance
from .changes import BLOCKING, Change, classify
from .findings import Finding, grouped
from .record import Result, Run


@dataclass
class Diff:
    old: Run
    new: Run
    before: dict[str, Result]
    after: dict[str, Result]
    findings: list[Finding]
    compared: int
    stale: list[Acceptance]
    notes: list[str] = field(default_factory=list)

    @property
    def blocking(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.kind in BLOCKING and not finding.accepted]

    @property
    def status(self) -> int:
        return 2 if not (self.old.complete and self.new.complete) else int(bool(self.blocking))


def compare(old: Run, new: Run, acceptances: Sequence[Acceptance] = ()) -> Diff:
    if part := next((run for run in (old, new) if run.shard[1] > 1), None):
        raise ParityError("one run is only shard {}/{}: join the shards with `parity merge` first".format(*part.shard))
    before, after = ({result.id: result for result in run.results} for run in (old, new))
    shared = [check for check in before if check in after]
    comparable = [check for check in shared if before[check].inputs == after[check].inputs]
    if all(before[check].verdict == "recorded" for check in comparable):
        why = "their inputs differ (another seed?)" if len(comparable) < len(shared) else "they share no judged check"
        raise ParityError(f"the two runs have nothing in common: {why}")
    everything, changes = before | after, []
    reasons = {"lost": _reasons(new), "gained": _reasons(old)}
    for check in everything:
        if change := classify(before.get(check), after.get(check)):
            if change.kind in reasons and not change.cause:
                implementation, loss, _, _, *rest = check.split("/")
                reason = reasons[change.kind].get((implementation, loss, *rest), "not in the selection")
                change = Change(change.kind, reason if change.kind == "lost" else "newly run")
            changes.append((check, change))
    used: set[Acceptance] = set()
    findings = [
        part for whole in grouped(changes, everything, everything) for part in _accepted(whole, acceptances, used)
    ]
    stale = [acceptance for acceptance in acceptances if acceptance not in used]
    return Diff(old, new, before, after, findings, len(comparable), stale, list(_differences(old, new)))


def _reasons(run: Run) -> dict[tuple[str, ...], str]:
    """Why a run left out checks of an implementation, loss, dtype, mode and device."""
    ordered = sorted(run.gaps, key=lambda gap: gap.verdict == "not_run")
    return {gap[:5]: gap.reason if gap.verdict == "not_run" else "unsupported in this version" for gap in ordered}


def _accepted(finding: Finding, acceptances: Sequence[Acceptance], used: set[Acceptance]) -> list[Finding]:
    """The finding, split by the reason for which its checks are accepted."""
    if finding.kind not in BLOCKING:
        return [finding]
    parts = defaultdict(list)
    for check in finding.checks:
        matches = [acceptance for acceptance in acceptances if acceptance.covers(finding, check)]
        used.update(matches)
        parts[matches[0].reason if matches else ""].append(check)
    return [
        replace(
            finding, checks=checks, accepted=reason, example=finding.example if finding.example in checks else checks[0]
        )
        for reason, checks in parts.items()
    ]


def _differences(old: Run, new: Run) -> Iterator[str]:
    """What else than the frameworks' versions may have moved the results."""
    facts = []
    for run in (old, new):
        workers = [worker for worker in run.environment["implementations"].values() if "python" in worker]
        facts.append(
            {name: value for worker in workers for name, value in worker.get("numerics", {}).items()}
            | {"Python": workers[0]["python"] if workers else ""}
            | run.environment["machine"]
            | run.environment["variables"]
            | {name: run.settings.get(name) for name in ("profile", "seed")}
            | {"loss-parity": run.environment.get("loss-parity")}
        )
    for name in facts[0] | facts[1]:
        if (before := facts[0].get(name, "")) != (after := facts[1].get(name, "")):
            before, after = ("none" if value in ("", None) else value for value in (before, after))
            yield f"The runs differ in {name}: {before}, then {after}."
