"""Tries the function on trials, and gives each call its verdict."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from ....runs.record import Problem
from ....runs.severity import Severity
from ....worker.outputs import is_derivative
from ....worker.wire import ABANDONED, UPSTREAM, Mode, Outcome
from . import ties
from .judging import Reading, read
from .numbers import SMALL
from .oracle import PAIRS, Oracle
from .rating import CLEARLY, severity_of
from .sides import Side
from .trials import USUAL, Trial, Way
from .truth import Truth

BATCH_ELEMENTS = 1 << 16  # each of which may be kept for every nudge
BATCH_TRIALS = 32
ENOUGH = 16  # failures of one kind, after which more that look alike are not followed up
HOPELESS = 1000  # budgets, which no further nudges will make up
UNSTABLE = 64  # budgets of a stable reference


@dataclass(frozen=True, eq=False)
class Verdict:
    trial: Trial
    way: Way
    standing: Literal["right", "inherited", "wrong"]
    reading: Reading
    severity: Severity = "high"  # if it is wrong
    seconds: float = 0.0  # that the reference took


class _Failure(NamedTuple):
    topics: frozenset[str]
    wrong: frozenset[str]


@dataclass
class Examiner:
    oracle: Oracle
    function: Side
    mode: Mode
    in_place: bool = False  # the function may write to its inputs
    whole: bool = True  # every answer gets a verdict, even where a fault that must block would explain it
    minds_writes: bool = True  # a write to an input is not known of already
    outside: Counter[str] = field(default_factory=Counter)  # trials beyond the reference's domain, by the reason
    unstable: list[Trial] = field(default_factory=list)  # on which the reference is, and the function is not
    undefined: int = 0  # trials on which a gradient of the reference is not finite
    excused: set[str] = field(default_factory=set)  # the ways in which the reference does otherwise too
    abandoned: int = 0
    skipped: int = 0  # answers that such a fault would explain
    inside: set[str] = field(default_factory=set)  # the families that have a trial in the reference's domain
    _faults: Counter[_Failure] = field(default_factory=Counter)

    def verdicts(self, trials: Iterable[Trial]) -> Iterator[Verdict]:
        batch: list[Trial] = []
        elements = 0
        for trial in trials:
            batch.append(trial)
            elements += self.oracle.signature.elements(trial.sizes)
            if elements >= BATCH_ELEMENTS or len(batch) >= BATCH_TRIALS:
                yield from self._verdicts(batch)
                batch, elements = [], 0
        yield from self._verdicts(batch)

    @property
    def can_stop(self) -> bool:
        """Whether it has met a fault that must block."""
        return not self.whole and bool(self._faults)

    def aside(self) -> Examiner:
        """One whose trials are not counted here."""
        return Examiner(self.oracle, self.function, self.mode, self.in_place)

    def _verdicts(self, trials: Sequence[Trial]) -> Iterator[Verdict]:
        if self.function.patience <= 0:
            self.abandoned += len(trials)
            return
        found = self.oracle.truths(trials)
        self.outside.update(each for each in found if isinstance(each, str))
        truths = [each for each in found if isinstance(each, Truth)]
        self.inside.update(truth.trial.family for truth in truths)
        asked = [(truth, way) for truth in truths for way in truth.trial.ways]
        calls = [replace(truth.trial.call(self.oracle.signature, way), mode=self.mode) for truth, way in asked]
        answers = dict(zip(asked, self.function.outcomes(calls), strict=True))
        self.abandoned += sum(each.error == ABANDONED for each in answers.values())
        answers = {key: each for key, each in answers.items() if each.error != ABANDONED}
        self.undefined += sum(not truth.is_defined for truth in truths)
        for (truth, way), reading in self._readings(answers).items():
            if reading.kind == "right" or way == USUAL or not self._is_excused(truth, way):
                yield self._verdict(truth, way, reading)
            if self.minds_writes and (written := self._written(truth, answers[truth, way])):
                yield Verdict(truth.trial, way, "wrong", written)

    def _readings(self, answers: dict[tuple[Truth, Way], Outcome]) -> dict[tuple[Truth, Way], Reading]:
        readings = {key: read(key[0], outcome, key[1]) for key, outcome in answers.items()}
        readings = {key: reading for key, reading in readings.items() if not self._is_explained(*key, reading)}
        self.skipped += len(answers) - len(readings)
        for _ in PAIRS:
            doubted = {truth: each.outcome for (truth, _), each in readings.items() if _is_in_doubt(truth, each)}
            self.oracle.measure(doubted)
            readings |= {key: read(key[0], answers[key], key[1]) for key in readings if key[0] in doubted}
        return readings

    def _is_explained(self, truth: Truth, way: Way, reading: Reading) -> bool:
        """Measuring its budget would take time, and could add nothing to the report."""
        if self.whole or reading.kind != "numbers":
            return False
        topics = truth.trial.topics_of(way)
        alike = (each for each in self._faults if each.topics <= topics and reading.wrong <= each.wrong)
        return sum(self._faults[each] for each in alike) >= ENOUGH

    def _is_excused(self, truth: Truth, way: Way) -> bool:
        """Whether the reference too does otherwise when it is called in this way."""
        reference = self.oracle.reference
        if reference.order.framework != self.function.order.framework or not truth.native:
            return False
        if read(truth, reference(truth.trial.call(self.oracle.signature, way)), way).kind == "right":
            return False
        self.excused.add(way.name.partition(":")[0])
        return True

    def _written(self, truth: Truth, outcome: Outcome) -> Reading | None:
        allowed = truth.native.modified if truth.native else ()
        names = [name for name in outcome.modified if name not in allowed]
        if not (names := [name for name in names if name == UPSTREAM or not self.in_place]):
            return None
        told = " and ".join("the upstream gradient" if name == UPSTREAM else f"its input `{name}`" for name in names)
        return Reading("modifies", outcome, np.inf, problem=Problem("misconduct", f"it writes to {told}"))

    def _verdict(self, truth: Truth, way: Way, reading: Reading) -> Verdict:
        seconds = min(each.seconds for each in (truth.outcome, truth.native) if each)
        verdict = Verdict(truth.trial, way, "right", reading, seconds=seconds)
        if reading.kind == "not finite" and truth.breaks_down and _is_no_worse(truth, reading):
            return replace(verdict, standing="inherited")
        if reading.kind != "right":
            if (severity := severity_of(truth, way, reading)) == "high":
                self._faults[_Failure(truth.trial.topics_of(way), reading.wrong)] += 1
            return replace(verdict, standing="wrong", severity=severity)
        if way == USUAL and self._is_unstable(truth):
            if read(truth, reading.outcome, way, stable=True).usage > CLEARLY:
                return replace(verdict, standing="inherited")
            self.unstable.append(truth.trial)
        return verdict

    def _is_unstable(self, truth: Truth) -> bool:
        """Whether the reference loses far more than the rounding of its inputs explains."""
        if truth.breaks_down or not truth.native or truth.precision.coarse:
            return truth.breaks_down
        if all((own <= UNSTABLE * truth.rounding(name, truth.trial.dtype)).all() for name, own in truth.own.items()):
            return False
        if not truth.rounds:
            self.oracle.measure({truth: truth.native})
        return read(truth, truth.native, USUAL, stable=True).usage > CLEARLY


def _is_no_worse(truth: Truth, reading: Reading) -> bool:
    """Whether its values are finite wherever the reference's are, in the trial's dtype."""

    def is_finite(outcome: Outcome) -> bool:
        return all(np.isfinite(each.array).all() for name, each in outcome.outputs.items() if not is_derivative(name))

    return is_finite(reading.outcome) or not (truth.native and is_finite(truth.native))


def _is_in_doubt(truth: Truth, reading: Reading) -> bool:
    """Whether more nudges may show that the answer is right."""
    if reading.kind != "numbers":
        return False
    if truth.rounds and SMALL in truth.trial.topics and ties.meets_a_kink(truth):
        return all(map(is_derivative, reading.wrong))
    return not truth.rounds or (truth.rounds == 1 and reading.usage < HOPELESS)
