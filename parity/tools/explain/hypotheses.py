"""Which guesses go together on a batch, and what they make of its loss."""

from functools import cache, partial
from typing import NamedTuple

from ...ledger.cause import Aspect, Cause
from ...model.case import Case
from ...oracles.estimate import Rules
from ...oracles.formula import ruled
from .batch import Batch
from .guesses import SEARCHED, SHIFTS, Guess, after_causes, before_causes, of_cause, weightings
from .setups import Cases, Setup, WholeCases

Hypothesis = tuple[Guess, ...]
SWAPPED = "swapped-arguments"
_OTHERS = tuple(cause for cause in SEARCHED if cause.suspect.aspect is Aspect.OTHER)


class Restated(NamedTuple):
    """A hypothesis, applied to the batch's first row."""

    setup: Setup
    causes: tuple[Cause, ...]  # in the order in which they apply
    case: Case
    rules: Rules

    def having(self, aspect: Aspect) -> Cause | None:
        return next((cause for cause in self.causes if cause.suspect.aspect is aspect), None)


class Hypotheses:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.cases = cache(partial(WholeCases if batch.case else Cases, batch))
        self.restated, self.meaningful = cache(self._restated), cache(self._meaningful)
        self._sample = cache(lambda setup: self.cases(setup).sample())
        self._holding = cache(self._scanned)
        weighted = Setup(weights=next((guess.value for guess in weightings(batch)), ""))
        absent = (set(_OTHERS) - self._holding(Setup()) - self._holding(weighted)) | set(SHIFTS)
        causes = (of_cause(cause, self._sample(weighted)) for cause in SEARCHED if cause not in absent)
        # In this order, a guess that means nothing is not given a meaning by a later one.
        self.guesses = [*before_causes(batch), *causes, *after_causes(batch)]

    def takes(self, hypothesis: Hypothesis, guess: Guess) -> bool:
        """Whether the guess can be added."""
        return all(each.group != guess.group for each in hypothesis) and self.meaningful((*hypothesis, guess))

    def _restated(self, hypothesis: Hypothesis) -> Restated:
        setup, causes = _parted(hypothesis)
        return Restated(setup, causes, *ruled(self._sample(setup.of_rows), [cause.effect for cause in causes]))

    def _meaningful(self, hypothesis: Hypothesis) -> bool:
        """Whether each guess has something to act on."""
        setup, causes = _parted(hypothesis)
        reshaped = (
            setup.axis == "class-axis"
            and self.batch.other_axis(self.batch.prediction).shape != self.batch.prediction.shape
        )
        if (reshaped and setup.weights) or (setup.axis == "broadcasting" and (setup.weights or setup.batches)):
            return False
        if setup.vector and (setup.weights != "row" or setup.batches):
            return False
        if setup.weights == "positive" and self.batch.form != "logits":
            return False
        case, names = self._sample(setup.of_rows), {"", *(cause.name for cause in causes)}
        if any(guess.needs and names.isdisjoint(guess.needs) for guess in hypothesis):
            return False
        if setup.shift and (setup.axis or (setup.batches and self.batch.target.ndim == 1)):
            return False
        if SWAPPED in names and (setup.axis or setup.weights == "scaled"):
            return False
        scanned = setup.of_rows._replace(shift=0)
        for cause in causes:
            possible = cause in self._holding(scanned) if cause in _OTHERS else cause.possible(case)
            if not possible or cause.suspect.needs not in names:
                return False
            case = cause.effect.case(case) if cause.effect.case else case
        if not (setup.vector or setup.batches):
            return True
        denominators = ("kept",) if setup.vector else ("kept", "weights", "rows")
        return case.options.mean and self.restated(hypothesis).rules.denominator in denominators

    def _scanned(self, setup: Setup) -> set[Cause]:
        """The causes whose condition may read the numbers, and holds somewhere in the batch."""
        cases = self.cases(setup) if self.batch.case else Cases(self.batch, setup, narrow=self.batch.large)
        blocks = cases.map(lambda case: [cause for cause in _OTHERS if cause.possible(case)])
        return {cause for holding in blocks for cause in holding}


def _parted(hypothesis: Hypothesis) -> tuple[Setup, tuple[Cause, ...]]:
    setup = Setup(**{str(guess.group): guess.value for guess in hypothesis if not guess.cause})
    return setup, tuple(sorted((guess.cause for guess in hypothesis if guess.cause), key=SEARCHED.index))
