"""The loss of a batch under a hypothesis, and how far rounding may move it."""

import math
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...ledger.cause import Aspect
from ...model.formats import FLOAT32, FORMATS, Array, Format
from ...oracles.effect import Effect
from ...oracles.estimate import MULTIPLIER, Estimate
from ...oracles.formula import ruled
from .batch import Batch
from .given import PREDICTIONS
from .hypotheses import Hypotheses, Hypothesis, Restated
from .rows import Rows, has_infinities, rows_of
from .setups import Setup

WIDEST = 1e-4  # relative; a derived budget grows without bound where a probability nears 0 or 1


class Value(NamedTuple):
    loss: float
    budget: float  # always finite
    format: Format
    steady: bool  # any code for this formula gives this number, however it rounds and orders its steps

    def admits(self, number: float, precision: float = 0.0) -> bool:
        """Whether a framework could give a result that lies within `precision` of the number."""
        if not (math.isfinite(number) and math.isfinite(self.loss)):
            return str(number) == str(self.loss)
        precision += math.ulp(number)  # for a result that was rounded at a tie
        closest = min(max(self.loss, number - precision), number + precision)
        if not self.format.half:
            return abs(closest - self.loss) <= self.budget
        # Half precision has a wide budget but few numbers, and the result must be one of those.
        results = self.format.round([closest, number])
        return bool(((abs(results - number) <= precision) & (abs(results - self.loss) <= self.budget)).any())


class Sums(NamedTuple):
    """Over the rows of each batch. There is one batch, unless the hypothesis is a mean of batch means."""

    loss: Array
    size: Array  # of the losses, without their signs
    unit: Array
    noise: Array  # what logarithms near 1 may lose
    rows: Array
    terms: Array
    mass: Array
    heft: Array  # of the weights, without their signs


class Rounding(NamedTuple):
    budget: float
    magnified: bool  # the derived budget is wider still, so that implementations may differ by more


class Pass(NamedTuple):
    """One pass through the batch, which many hypotheses share."""

    setup: Setup
    effects: tuple[Effect, ...]


class Evaluator:
    def __init__(self, batch: Batch, hypotheses: Hypotheses | None = None) -> None:
        self.batch, self.hypotheses = batch, hypotheses or Hypotheses(batch)
        self._rows, self._infinite = cache(self._passed), cache(self._has_infinities)
        self._sums = lru_cache(4)(self._summed)

    @np.errstate(all="ignore")
    def __call__(self, hypothesis: Hypothesis) -> Value:
        restated = self.hypotheses.restated(hypothesis)
        value, reporting = self._value(restated), restated.having(Aspect.REPORTING)
        if not (reporting and reporting.effect.value):
            return value
        mean = Estimate(np.array(value.loss), np.array(value.budget))
        loss, budget, _ = reporting.effect.value(restated.case, restated.rules, mean)
        format = FLOAT32 if value.format.half else value.format  # it may be worked out from a Python number
        if not abs(loss) + budget <= format.largest:
            return Value(float(loss * math.inf), 0.0, format, steady=False)
        return Value(float(loss), float(budget) + format.tiny, format, value.steady)

    def _value(self, restated: Restated) -> Value:
        format, options, sums = restated.case.format, restated.case.options, self._blended(restated)
        shares = self._shares(sums, restated)
        loss, total = self._amended(restated, float((sums.loss * shares).sum())), float(sums.size.max())
        if restated.setup.overflow and total > self._largest_total(format):
            loss *= math.inf
        if format.half or abs(loss) > format.largest:
            loss = float(format.round(loss))
        if not math.isfinite(loss):
            # Which of inf and NaN comes out is certain only for an empty mean and for the logarithm of a given 0.
            given_zero = loss == math.inf and (options.form, options.activation) == ("probs", "none")
            infinite = given_zero and self._infinite(self._pass(restated, Aspect.INFINITIES))
            return Value(loss, 0.0, format, steady=total == 0 or infinite)
        rounding = self._rounding(restated, sums, np.abs(shares))
        added = total * (self.batch.classes if restated.having(Aspect.SMOOTHING) else 1)
        overflows = max(added, sums.terms.max()) > format.largest / 2
        return Value(loss, rounding.budget, format, steady=not rounding.magnified and not overflows)

    def infinite(self, hypothesis: Hypothesis) -> bool:
        """Whether some logarithm is not finite."""
        return self._infinite(self._pass(self.hypotheses.restated(hypothesis), Aspect.INFINITIES))

    @np.errstate(all="ignore")
    def by_row(self, hypothesis: Hypothesis) -> Array:
        """What each entry of the first axis adds to the loss."""
        restated = self.hypotheses.restated(hypothesis)
        losses: Any = sum(share * self._rows(each).loss.sum(1) for each, share in self._passes(restated).items())
        shares = self._shares(self._blended(restated), restated)
        added = losses * shares.repeat(restated.setup.batches or len(losses))[: len(losses)]
        unlabelled = len(self.batch.prediction) - len(added)  # after a shift along the first axis
        return np.pad(added, (0, unlabelled) if restated.setup.shift > 0 else (unlabelled, 0))

    def _passed(self, each: Pass) -> Rows:
        return rows_of(self.hypotheses.cases(each.setup), each.effects)

    def _has_infinities(self, each: Pass) -> bool:
        return has_infinities(self.hypotheses.cases(each.setup), each.effects)

    def _pass(self, restated: Restated, before: Aspect, blended: bool = False) -> Pass:
        """With the causes before this aspect. A blend is taken whole, or else left out."""
        effects = tuple(
            cause.suspect.blend.whole if cause.suspect.blend else cause.effect
            for cause in restated.causes
            if cause.suspect.aspect < before and (blended or not cause.suspect.blend)
        )
        setup, options = restated.setup.of_rows, restated.case.options
        unrounded = self.batch.kind == "labels" and (options.form, options.activation) == ("logits", "none")
        if unrounded and setup.dtype == self.batch.given[PREDICTIONS].dtype and FORMATS[setup.dtype].half:
            setup = setup._replace(dtype="float32")
        return Pass(setup, effects)

    def _passes(self, restated: Restated) -> dict[Pass, float]:
        """Each with its share. The loss is linear in the targets, so two passes serve every amount of smoothing."""
        blend = next((cause.suspect.blend for cause in restated.causes if cause.suspect.blend), None)
        plain = self._pass(restated, Aspect.INFINITIES)
        last = self._pass(restated, Aspect.INFINITIES, blended=True)
        if restated.having(Aspect.INFINITIES) and (
            self._infinite(plain) or not np.isfinite(self._rows(last).loss).all()
        ):
            last = self._pass(restated, Aspect.REDUCTION, blended=True)
        return {plain: 1 - blend.share, last: blend.share} if blend else {last: 1.0}

    def _blended(self, restated: Restated) -> Sums:
        error, passes = self._log_error(restated), self._passes(restated)
        parts = [self._sums(each, restated.setup.batches, error) for each in passes]
        if len(parts) == 1:
            return parts[0]
        blended: dict[str, Any] = {
            field: sum(share * getattr(part, field) for part, share in zip(parts, passes.values(), strict=True))
            for field in ("loss", "size", "unit", "noise")
        }
        return parts[0]._replace(**blended)

    def _summed(self, each: Pass, batches: int, log_error: float) -> Sums:
        rows = self._rows(each)
        size, heft = np.abs(rows.loss), np.abs(rows.mass)
        starts = np.arange(0, rows.loss.size, batches * rows.loss.shape[1] or rows.loss.size)

        def summed(array: Array) -> Array:
            return np.add.reduceat(array.ravel(), starts)

        return Sums(
            loss=summed(rows.loss),
            size=summed(size),
            unit=summed(rows.unit),
            noise=summed(np.minimum(size, log_error * heft)),  # rounding 1 + e loses no more than e
            rows=np.diff(starts, append=rows.loss.size),
            terms=summed(rows.terms),
            mass=summed(rows.mass),
            heft=summed(heft),
        )

    def _shares(self, sums: Sums, restated: Restated) -> Array:
        """What each batch's total is multiplied by."""
        case, rules = restated.case, restated.rules
        folded = 1 if rules.last_axis == "keep" or self.batch.by_row else case.classes  # terms that become one
        factor = rules.factor / (folded if rules.last_axis == "mean" else 1)
        if not case.options.mean:
            return np.array([factor])
        if rules.denominator == "first_axis":
            return np.array([factor / len(self.batch.prediction)])
        counts = {"weights": sums.mass, "rows": sums.rows}.get(rules.denominator, sums.terms) / folded
        return np.where(counts == 0, rules.empty_mean, factor / (counts * len(counts)))

    def _amended(self, restated: Restated, loss: float) -> float:
        """After the causes that change the reduced loss, which are given the whole batch."""
        effects = [cause.effect for cause in restated.causes if cause.suspect.aspect < Aspect.REPORTING]
        for effect in effects:
            if effect.value:
                case, rules = ruled(self.hypotheses.cases(restated.setup).whole(), effects)
                loss = float(effect.value(case, rules, Estimate(np.array(loss), np.zeros(()))).exact)
        return loss

    def _rounding(self, restated: Restated, sums: Sums, shares: Array) -> Rounding:
        """The derived budget, but never more than a small part of the loss and what logarithms near 1 lose."""
        format = restated.case.format
        size, unit, noise, heft = (
            float((each * shares).sum()) for each in (sums.size, sums.unit, sums.noise, sums.heft)
        )
        if format.half and format.name != self.batch.torch_dtype:  # a guess: the number must be next to the loss
            return Rounding(2 * format.u * size + format.tiny, magnified=False)
        derived, cancels = MULTIPLIER * (unit + format.u * size), not self.batch.spelled and math.isfinite(unit)
        if format.half:
            roundings = MULTIPLIER + 2 * (restated.rules.denominator == "weights")  # a sum of weights is rounded too
            budget = roundings * format.u * size + noise
            return Rounding((max(budget, derived) if cancels else budget) + format.tiny, magnified=False)
        # Sums are allowed their usual growth, not their worst, which would let anything be explained.
        growth = math.sqrt(sums.rows.sum()) * size + math.sqrt(self.batch.classes) * heft * self.batch.over_classes
        budget = derived + MULTIPLIER * format.u_sum * growth + format.tiny
        if cancels:  # the loss may be a small difference of large parts
            return Rounding(budget, magnified=False)
        magnified = not derived <= WIDEST * size + self._log_error(restated) * heft
        return Rounding(float(np.fmin(budget, WIDEST * size + noise + format.tiny)), magnified)

    def _log_error(self, restated: Restated) -> float:
        """The absolute error of a logarithm near 1, however small the loss."""
        format = restated.case.format
        if restated.case.options.form not in ("logits", "probs"):
            return 0.0
        normaliser = math.sqrt(self.batch.classes) * self.batch.over_classes
        return format.u if format.half else MULTIPLIER * format.u * (4 + normaliser)

    def _largest_total(self, format: Format) -> float:
        """torch keeps the total of a cross-entropy in the input's dtype, and other totals in float32 or better."""
        return format.largest if self.batch.over_classes else max(format.largest, FLOAT32.largest)
