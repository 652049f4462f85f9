"""Two runs, compared check by check."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..errors import ParityError
from ..model.case import Check
from . import accept, releases
from .accept import Acceptance, Acceptor
from .changes import Change, classify
from .coverage import added_losses
from .findings import Finding, grouped, priority
from .gate import Gate
from .record import Result, Run
from .severity import USUAL_BAR, Severity

FEWEST = 0.1  # of the old run's checks must be compared, however many a new release no longer makes
UNSELECTED = Change("lost", "not in the selection")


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
    retired: int = 0  # checks of the old run that loss-parity no longer makes
    fail_on: Severity = USUAL_BAR

    @property
    def blocking(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.blocks_at(self.fail_on)]

    @cached_property
    def doubt(self) -> str:
        """Why the comparison cannot stand for a pass, whatever it found."""
        apart = [self.after[check] for each in self.findings if each.kind == "not_comparable" for check in each.checks]
        if failing := sum(result.verdict == "fails" for result in apart):
            return f"{failing:,} checks fail in the new run, on inputs that the old run did not have"
        if len(apart) > self.compared:
            return f"{len(apart):,} of {len(apart) + self.compared:,} checks had other inputs in the two runs"
        if releases.has_leaner_default(self.old, self.new):
            due = self.compared + self.retired
            if self.compared < FEWEST * (due if self.upgraded else min(due, self._made_anew)):
                return f"lean has only {self.compared:,} of {due:,} old checks, so run again with --profile quick"
        elif self.compared < FEWEST * (self.compared + self.retired):
            return f"loss-parity still makes only {self.compared:,} of {self.compared + self.retired:,} old checks"
        if 2 * (broken := sum(bool(result.seen.error) for result in self.lasting)) > self.compared:
            return f"{broken:,} of {self.compared:,} checks gave no numbers in either run"
        if self.unchecked and len(self.unchecked) == len(self.upgraded):
            return f"no check that was compared uses {' or '.join(self.unchecked)}"
        return ""

    @property
    def _made_anew(self) -> int:
        """How many checks the new run has of the losses that the old one has too."""
        losses = {result.check.spec.loss for result in self.old.results}
        return sum(result.check.spec.loss in losses for result in self.after.values())

    @cached_property
    def upgraded(self) -> list[str]:
        """The frameworks that both runs imported, at different versions."""
        old, new = self.old.versions, self.new.versions
        return [name for name in sorted(old.keys() & new.keys()) if old[name] != new[name]]

    @cached_property
    def unchecked(self) -> list[str]:
        """Those of them that no check of both runs uses."""
        judged = {result.check.implementation for check, result in self.after.items() if check in self.before}
        used = {name for each in judged for name in self.new.versions_of(each)}
        return [name for name in self.upgraded if name not in used]

    @cached_property
    def lasting(self) -> list[Result]:
        """The checks that fail on both sides."""
        failing = {check for check, result in self.before.items() if result.verdict == "fails"}
        return [result for check, result in self.after.items() if result.verdict == "fails" and check in failing]

    @property
    def complete(self) -> bool:
        return self.old.complete and self.new.complete

    @property
    def status(self) -> int:
        if self.complete and self.blocking:
            return 1
        return 2 if self.doubt or not self.complete else 0

    def accepting(self, acceptances: Sequence[Acceptance]) -> Diff:
        """With the blocking checks that these cover marked as accepted."""
        acceptor = Acceptor(acceptances, self.after)
        findings = sorted((part for whole in self.findings for part in acceptor.parts(whole)), key=priority)
        return replace(self, findings=findings, stale=self.stale + acceptor.stale, notes=self.notes + acceptor.warnings)

    def through(self, gate: Gate) -> Diff:
        """Under its bar and its acceptances. What still blocks is then written to its accept file, if it says so."""
        diff = replace(self, fail_on=gate.fail_on).accepting(gate.acceptances)
        if not (path := gate.write_accept):
            return diff
        if diff.doubt or not diff.complete:
            raise ParityError(f"nothing was written to {path}: {diff.doubt or 'a run was interrupted'}")
        added = accept.extend(path, diff.blocking, diff.after, gate.reason)
        diff = diff.accepting(added)
        diff.notes.insert(0, f"Findings added to {path}: {len(added)}.")
        return diff


def compare(old: Run, new: Run, acceptances: Sequence[Acceptance] = ()) -> Diff:
    if part := next((run for run in (old, new) if run.shard.of > 1), None):
        raise ParityError(f"one run is only shard {part.shard}: join the shards with `parity merge` first")
    before, after = ({result.id: _on_its_merits(result) for result in run.results} for run in (old, new))
    shared = [check for check in before if check in after]
    comparable = [check for check in shared if before[check].inputs == after[check].inputs]
    if all(before[check].verdict == "recorded" for check in comparable):
        why = "their inputs differ (another seed?)" if len(comparable) < len(shared) else "they share no judged check"
        raise ParityError(f"the two runs have nothing in common: {why}")
    notes = [*added_losses(old, new), *_differences(old, new)]
    lost = _losses([result.check for check, result in before.items() if check not in after], old, new)
    if retired := before.keys() - after.keys() - lost.keys():
        notes.append(_told_as_retired(len(retired), old, new))
        before = {check: result for check, result in before.items() if check not in retired}
    if old.release != new.release and any(after[check].check.implementation == releases.OUR_OWN for check in shared):
        notes.append(f"The {releases.OUR_OWN} implementation is loss-parity's own code, so only its failures count.")
    findings = grouped([*lost.items(), *_changes(before, after, old, new)], before, after)
    return Diff(old, new, before, after, findings, len(comparable), [], notes, len(retired)).accepting(acceptances)


def _told_as_retired(count: int, old: Run, new: Run) -> str:
    if releases.has_leaner_default(old, new):
        return (
            f"{count:,} checks of the old run were not compared, because the default profile is now the smaller lean. "
            "`parity run --profile quick` and `parity run --baseline` compare them."
        )
    if count == 1:
        return "1 check of the old run is one that this loss-parity no longer makes."
    return f"{count:,} checks of the old run are ones that this loss-parity no longer makes."


def _on_its_merits(result: Result) -> Result:
    """A build that mends a defect fails a run, whose ledger claims it for that version. A diff sees the fix."""
    if result.problem_kind != "stale_claim":
        return result
    return result._replace(verdict="known_defect" if result.defects else "agrees", problem=None)


def _changes(before: dict[str, Result], after: dict[str, Result], old: Run, new: Run) -> Iterator[tuple[str, Change]]:
    across = old.release != new.release
    for check, result in after.items():
        earlier = before.get(check)
        if change := releases.classify_across(earlier, result, old, new) if across else classify(earlier, result):
            yield check, change


def _losses(missing: list[Check], old: Run, new: Run) -> dict[str, Change]:
    """Of the checks that only the old run has, those that loss-parity would still make, each with the reason."""
    obstacles = {(gap.implementation, gap.mode, gap.device): gap.reason for gap in new.gaps if gap.verdict == "not_run"}
    across, lost = old.release != new.release, {}
    for check in missing:
        if not releases.is_supported(check, old):
            continue  # then it is our adapter that changed
        if not releases.is_selected(check, old, new):
            lost[check.id] = UNSELECTED
        elif obstacle := obstacles.get((check.implementation, check.mode, check.device)):
            lost[check.id] = Change("lost", obstacle)
        elif not releases.is_supported(check, new):
            lost[check.id] = Change("lost", "unsupported in this version")
        elif not (across and new.complete):
            lost[check.id] = UNSELECTED
    return lost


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
            | {"loss-parity": run.release}
        )
    for name in facts[0] | facts[1]:
        if (before := facts[0].get(name, "")) != (after := facts[1].get(name, "")):
            before, after = ("none" if value in ("", None) else value for value in (before, after))
            yield f"The runs differ in {name}: {before}, then {after}."
