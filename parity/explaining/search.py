"""Finds the simplest hypotheses that give an observed number."""

import math
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from itertools import groupby
from typing import NamedTuple

from ..errors import ParityError
from ..formats import FORMATS
from .causes import Cause, Hypothesis, causes, settings
from .values import Evaluator, Value, meaningful

MOST_COST = 2.5  # more would explain numbers by luck
USUAL_COST = 0.2
SLACK = 0.5  # hypotheses that cost this much more than the simplest are told too


class Observed(NamedTuple):
    label: str
    text: str
    number: float
    precision: float  # half a unit in the last digit that was typed

    @staticmethod
    def parse(label: str, text: str) -> "Observed":
        try:
            number = Decimal(text.strip())
        except InvalidOperation:
            raise ParityError(f"the observed {label}={text} is not a number") from None
        exponent = number.as_tuple().exponent
        precision = 0.5 * 10.0 ** max(min(exponent, 300), -300) if isinstance(exponent, int) else 0.0
        return Observed(label, text.strip(), math.nan if number.is_nan() else float(number), precision)

    @property
    def framework(self) -> str:
        label = self.label.lower()
        return "keras" if "keras" in label or label in ("tf", "tensorflow") else "torch" if "torch" in label else ""

    def fits(self, value: Value, hypothesis: Hypothesis) -> bool:
        format = FORMATS[settings(hypothesis).get("precision", "float32")]
        loss = float(format.round(value.loss))
        if not (math.isfinite(self.number) and math.isfinite(loss)):
            return str(self.number) == str(loss)
        if not format.half:
            return abs(self.number - value.loss) <= self.precision + value.budget
        # A half-precision budget would fit anything: the format must have this number, next to the loss.
        nearest = float(format.round(self.number))
        return abs(self.number - nearest) <= self.precision and abs(nearest - loss) <= 2 * format.u * abs(loss)


def cost(hypothesis: Hypothesis, framework: str) -> float:
    return sum(min(USUAL_COST, cause.cost) if framework in cause.usual_in else cause.cost for cause in hypothesis)


def _hypotheses(groups: list[list[Cause]], framework: str, chosen: Hypothesis = ()) -> Iterator[Hypothesis]:
    if not groups:
        yield chosen
        return
    for extended in (chosen, *((*chosen, cause) for cause in groups[0])):
        if cost(extended, framework) <= MOST_COST + 1e-9:
            yield from _hypotheses(groups[1:], framework, extended)


def search(evaluate: Evaluator, observed: Observed) -> list[Hypothesis]:
    """Simplest first. None holds a cause that it could do without."""
    batch, framework = evaluate.batch, observed.framework
    known = causes(batch)
    order = list(dict.fromkeys(cause.group for cause in known))
    groups = [list(group) for _, group in groupby(sorted(known, key=lambda c: order.index(c.group)), lambda c: c.group)]
    found: list[Hypothesis] = []
    for hypothesis in sorted(_hypotheses(groups, framework), key=lambda each: (cost(each, framework), len(each))):
        if found and cost(hypothesis, framework) > cost(found[0], framework) + SLACK:
            break
        needless = any(set(simpler) <= set(hypothesis) for simpler in found)
        if not needless and meaningful(batch, hypothesis) and observed.fits(evaluate(hypothesis), hypothesis):
            found.append(hypothesis)
    return found


def by_default(evaluate: Evaluator, framework: str) -> Hypothesis:
    """What the framework's usual call does, less whatever makes no difference to this batch."""
    hypothesis: Hypothesis = ()
    for cause in causes(evaluate.batch):
        free = cause.group not in settings(hypothesis)
        if free and framework in cause.usual_in and meaningful(evaluate.batch, (*hypothesis, cause)):
            hypothesis = (*hypothesis, cause)
    value = evaluate(hypothesis)
    for cause in reversed(hypothesis):
        fewer = tuple(each for each in hypothesis if each != cause)
        if meaningful(evaluate.batch, fewer) and Observed("", "", value.loss, 0).fits(evaluate(fewer), fewer):
            hypothesis = fewer
    return hypothesis
