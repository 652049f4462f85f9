"""Gives an outcome its verdict."""

import hashlib
import zlib
from functools import cached_property, partial
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np

from ..case import Case, Check
from ..formats import Array
from ..ledger import CONVENTIONS, DEFECTS, EXAMPLES
from ..ledger.entry import Entry
from ..ledger.verified import claimed, should_show
from ..reference.comparison import usage
from ..reference.expectation import Expectation, expect
from ..runs.record import Result, Seen, Worst, place, sampled
from ..versions import Versions
from ..worker.wire import Outcome

Entries = tuple[Entry, ...]


class Subject:
    """A case, and the reference's answers for it, which all implementations share."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self._expectations: dict[Entries, Expectation] = {}
        self._conditions: dict[Entry, bool] = {}

    def expect(self, entries: Entries = ()) -> Expectation:
        if entries not in self._expectations:
            self._expectations[entries] = expect(self.case, [entry.effect for entry in entries])
        return self._expectations[entries]

    def applicable(self, entries: Entries) -> Entries:
        for entry in entries:
            if entry not in self._conditions:
                with np.errstate(all="ignore"):
                    self._conditions[entry] = bool(entry.when(self.case))
        return tuple(entry for entry in entries if self._conditions[entry])

    @cached_property
    def hash(self) -> str:
        digest = hashlib.sha256(self.case.memory.encode())
        for array in self.case[4:9]:
            if isinstance(array, np.ndarray):
                digest.update(repr(array.shape).encode())
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:12]


class Observation:
    """An outcome, with its value and gradient laid end to end."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome
        value, gradient, value_dtype, gradient_dtype, _, faults, error, _ = outcome
        if error:
            self.flat, self.seen = np.empty(0), Seen(error)
        else:
            self.flat = np.concatenate((value, gradient), None)
            self.seen = Seen("", value.shape, value_dtype, gradient.shape, gradient_dtype, faults)

    def misfit(self, expectation: Expectation) -> str:
        """How it departs from the expectation in anything but its numbers."""
        seen = self.seen
        if seen.error or expectation.raises:
            if seen.error in (expectation.raises or "").split("|") and seen.error:
                return ""
            return f"{seen.error}: {self.outcome.message}" if seen.error else f"should raise {expectation.raises}"
        if seen[1:5] == (wanted := (expectation[3], expectation[5], expectation[4], expectation[6])):
            return ""
        fields = zip(Seen._fields[1:5], seen[1:5], wanted, strict=True)
        return "; ".join(f"{name.replace('_', ' ')} is {got}, not {want}" for name, got, want in fields if got != want)

    def usage(self, expectation: Expectation) -> float:
        """The largest error over budget."""
        if self.misfit(expectation):
            return np.inf
        return 0.0 if self.seen.error else float(usage(self.flat, expectation).max(initial=0))


class Judge(NamedTuple):
    """Judges one implementation, at one version, in one mode, on one device."""

    implementation: str
    versions: Versions
    device: str
    conventions: Entries
    defects: Entries

    @staticmethod
    def of(implementation: str, versions: Versions, mode: str, device: str) -> "Judge":
        def concerns(entry: Entry) -> bool:
            here = implementation in entry.implementations and mode in entry.modes and device in entry.devices
            return here and versions.meet(*entry.versions)

        entries = (tuple(filter(concerns, entries)) for entries in (CONVENTIONS, DEFECTS))
        return Judge(implementation, versions, device, *entries)

    def design(self, subject: Subject) -> Expectation:
        """The by-design answer."""
        return subject.expect(subject.applicable(self.conventions))

    def symptoms(self, subject: Subject, observation: Observation) -> Entries:
        """The fewest known defects whose predicted symptom is what was seen."""
        conventions, suspects = subject.applicable(self.conventions), subject.applicable(self.defects)
        for restate in [
            entry.effect.case for entry in conventions + suspects if entry.effect.case
        ]:  # one may bring on another
            induced = Subject(restate(subject.case)).applicable(self.defects)
            suspects = tuple(entry for entry in self.defects if entry in suspects or entry in induced)
        subsets = chain.from_iterable(combinations(suspects, size + 1) for size in range(len(suspects)))
        return next((subset for subset in subsets if observation.usage(subject.expect(conventions + subset)) <= 1), ())

    def verdict(self, check: Check, subject: Subject, observation: Observation) -> Result:
        seen, flat = observation.seen, observation.flat
        value_size = 0 if seen.error else observation.outcome.value.size
        kept = sampled(value_size, flat.size)
        record = partial(Result, check.id, subject.hash, seen=seen, digest=zlib.crc32(flat.data), sample=flat[kept])
        if subject.case.invalid:
            return record("recorded", problem=observation.outcome.message)
        conventions = subject.applicable(self.conventions)
        design = subject.expect(conventions)
        used = observation.usage(design)
        defects = self.symptoms(subject, observation) if used > 1 else ()
        if used > 1:
            verdict = "known_defect" if defects else "fails"
        else:
            verdict = "by_design" if conventions and observation.usage(subject.expect()) > 1 else "agrees"
        numeric = not seen.error and (used < np.inf or not observation.misfit(design))
        error = _relative_error(flat[:value_size], design.exact[:value_size]) if numeric else 0.0
        result = record(
            verdict, conventions=_names(conventions), defects=_names(defects), usage=used, relative_error=error
        )
        if used > 1:
            expected = (
                np.concatenate((design.exact[kept], design.budget[kept]))
                if flat.size == design.exact.size
                else flat[:0]
            )
            worst = worst_element(flat, design) if numeric else None
            result = result._replace(problem=observation.misfit(design), worst=worst, expected=expected)
        if problem := self.misconduct(observation):
            return result._replace(verdict="fails", problem=problem)
        return self._audited(result, subject, observation) if check.spec.family in EXAMPLES else result

    def misconduct(self, observation: Observation) -> str:
        outcome = observation.outcome
        if not outcome.error and outcome.device != self.device:
            return f"was computed on {outcome.device}, not on {self.device}"
        # GPU kernels may sum in another order each time.
        return "; ".join(fault for fault in outcome.faults if fault != "unrepeatable" or self.device == "cpu")

    def _audited(self, result: Result, subject: Subject, observation: Observation) -> Result:
        """An entry's example must show the entry, on the versions that the ledger claims."""
        entry = next((e for e in self.conventions + self.defects if e.family == subject.case.family), None)
        if not entry or result.verdict == "fails" or not should_show(entry, *self[:3]):
            return result
        others = tuple(other for other in subject.applicable(self.conventions) if other is not entry)
        if entry.name in result.defects or (
            entry in self.conventions and observation.usage(subject.expect(others)) > 1
        ):
            return result
        if claimed(self.versions, self.device):
            return result._replace(verdict="fails", problem=f"the ledger claims {entry.name}, but it does not show")
        return result._replace(gone=entry.name)


def _names(entries: Entries) -> tuple[str, ...]:
    return tuple(entry.name for entry in entries)


def _relative_error(actual: Array, exact: Array) -> float:
    with np.errstate(all="ignore"):
        errors = np.abs(actual / exact - 1)
    return float(np.maximum.reduce(errors, initial=0, where=errors < np.inf))


def worst_element(flat: Array, expectation: Expectation) -> Worst:
    index = int(usage(flat, expectation).argmax())
    numbers = (float(array[index]) for array in (expectation.exact, flat, expectation.budget))
    return Worst(place(index, expectation.value_shape, expectation.gradient_shape), *numbers)
