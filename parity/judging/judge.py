"""Gives an outcome its verdict."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, combinations
from typing import NamedTuple

from ..ledger import CONVENTIONS, DEFECTS, EXAMPLES
from ..ledger.cause import Cause
from ..ledger.verified import claimed, should_show
from ..model.case import Check
from ..model.versions import Versions
from ..oracles.expectation import Expectation
from ..runs.record import Problem, Result
from ..worker.runtime import NotCompiled
from ..worker.wire import BREAKDOWNS
from . import bias
from .observation import Observation
from .subject import Causes, Subject


class Judge(NamedTuple):
    """Judges one implementation, at one version, in one mode, on one device."""

    implementation: str
    versions: Versions
    device: str
    conventions: Causes
    defects: Causes

    @staticmethod
    def of(implementation: str, versions: Versions, mode: str, device: str) -> Judge:
        def concerns(entry: Cause) -> bool:
            return entry.concerns(implementation, versions, mode, device)

        entries = (tuple(filter(concerns, entries)) for entries in (CONVENTIONS, DEFECTS))
        return Judge(implementation, versions, device, *entries)

    def design(self, subject: Subject) -> Expectation:
        """The by-design answer."""
        return subject.expect(subject.applicable(self.conventions))

    def symptoms(self, subject: Subject, observation: Observation) -> Causes:
        """The fewest known defects whose predicted symptom is what was seen."""
        conventions, suspects = subject.applicable(self.conventions), subject.applicable(self.defects)
        for cause in conventions + suspects:
            if cause.effect.case:  # one may bring on another
                induced = subject.applicable(self.defects, cause.effect.case)
                suspects = tuple(entry for entry in self.defects if entry in suspects or entry in induced)
        subsets: Iterable[Causes] = chain.from_iterable(
            combinations(suspects, size + 1) for size in range(len(suspects))
        )
        raised = bool(observation.seen.error)  # which rules some out before their numbers are worked out
        subsets = (each for each in subsets if raised == any(entry.effect.raises for entry in conventions + each))
        return next((subset for subset in subsets if observation.fits(subject.expect(conventions + subset))), ())

    def verdict(self, check: Check, subject: Subject, observation: Observation) -> Result:
        of_call = partial(self.of_call, check, subject)
        return in_every_context(of_call(observation), observation, of_call)

    def of_call(self, check: Check, subject: Subject, observation: Observation) -> Result:
        """The verdict on one call, whatever the same call did in other contexts."""
        record = partial(Result, check.id, subject.hash, seen=observation.seen)
        record = partial(record, digest=observation.digest, sample=observation.sample, totals=observation.totals)
        if subject.case.invalid:
            if problem := _breakdown(observation) or self.misconduct(observation):
                return record("fails", problem=problem)
            message = observation.outcome.message
            return record("recorded", problem=Problem("exception", message) if message else None)
        conventions = subject.applicable(self.conventions)
        design = subject.expect(conventions)
        errors = observation.errors(design)
        record = partial(record, conventions=_names(conventions), usage=errors.usage, relative_error=errors.relative)
        if errors.usage <= 1:
            result = record("by_design" if conventions and not observation.fits(subject.expect()) else "agrees")
            if check.spec.family == bias.TALL and (leaning := bias.over_rows(subject.case, observation, design)):
                result = result._replace(verdict="fails", problem=leaning.problem())
        else:
            defects, problem = self.symptoms(subject, observation), observation.misfit(design)
            result = record("known_defect" if defects else "fails", defects=_names(defects), problem=problem)
            if observation.has_sizes_of(design):
                found = observation.examined(observation.pieces(design))
                worst = None if problem else found.worst
                result = result._replace(worst=worst, wrong=found.wrong, expected=found.expected)
        if problem := self.misconduct(observation):
            writers = self._writers(subject, observation)
            if not writers or result.verdict == "fails":
                return result._replace(verdict="fails", problem=problem)
            defects_seen = result.defects + _names(writers)
            result = result._replace(verdict="known_defect", defects=defects_seen, problem=result.problem or problem)
        return self._audited(result, subject, observation) if check.spec.family in EXAMPLES else result

    def misconduct(self, observation: Observation) -> Problem | None:
        seen, device = observation.seen, observation.outcome.device
        if not seen.error and device != self.device:
            return Problem("device", f"was computed on {device}, not on {self.device}")
        if seen.modified or (seen.unrepeatable and self.device == "cpu"):  # a GPU may sum in another order each time
            return Problem("misconduct", "; ".join(seen.faults))
        return None

    def _writers(self, subject: Subject, observation: Observation) -> Causes:
        """The known defects that modify inputs, if those inputs are all of the call's misconduct."""
        modified = observation.seen.modified
        writers = tuple(entry for entry in subject.applicable(self.defects) if entry.effect.modifies in modified)
        others = tuple(name for name in modified if all(entry.effect.modifies != name for entry in writers))
        return () if self.misconduct(Observation(observation.outcome._replace(modified=others))) else writers

    def _audited(self, result: Result, subject: Subject, observation: Observation) -> Result:
        """An entry's example must show the entry, on the versions that the ledger claims."""
        entry = next((e for e in self.conventions + self.defects if e.family == subject.case.family), None)
        if (
            not entry
            or result.verdict == "fails"
            or not should_show(entry, self.implementation, self.versions, self.device)
        ):
            return result
        others = tuple(other for other in subject.applicable(self.conventions) if other is not entry)
        if entry.name in result.defects or (entry in self.conventions and not observation.fits(subject.expect(others))):
            return result
        if claimed(self.versions, self.device):
            stale = Problem("stale_claim", f"the ledger claims {entry.name}, but it does not show")
            return result._replace(verdict="fails", problem=stale)
        return result._replace(gone=entry.name)


def in_every_context(usual: Result, observation: Observation, verdict: Callable[[Observation], Result]) -> Result:
    """The usual call's result, unless the call fails in a context where it did otherwise. Wrong numbers come first."""
    departures = observation.outcome.departures
    silent_first = sorted(departures, key=lambda context: bool(departures[context].error))
    for context in silent_first if usual.verdict != "fails" else ():
        if (other := verdict(observation.in_context(context))).verdict == "fails":
            return other._replace(context=context)
    return usual


def _breakdown(observation: Observation) -> Problem | None:
    """Invalid input may raise, but must not end or stall the process."""
    outcome = observation.outcome
    is_fatal = outcome.error in (*BREAKDOWNS, NotCompiled.__name__)
    return Problem("exception", f"{outcome.error}: {outcome.message}") if is_fatal else None


def _names(entries: Causes) -> tuple[str, ...]:
    return tuple(entry.name for entry in entries)
