"""Finds errors that are each within budget but lean one way. Over many inputs, roundings cancel and faults do not."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..losses import LOSSES
from ..losses.loss import Per
from ..model.case import Case
from ..model.formats import FORMATS, Array, Format
from ..oracles.expectation import Expectation
from ..runs.changes import LEANING
from ..runs.record import Problem
from .observation import Observation

CERTAIN = 5  # standard errors
TALL, PARTS = "tall-1031", 16  # the suite's family whose rows are samples, and in how many groups


class Bias(NamedTuple):
    output: str
    size: float  # the mean error, over the mean magnitude
    scaled: bool  # whether it follows each element's sign

    def problem(self, evidence: str = "") -> Problem:
        higher, lower = ("large", "small") if self.scaled else ("high", "low")
        how = f"too {lower if self.size < 0 else higher} by {100 * abs(self.size):.2g}% on average"
        return Problem("bias", f"{LEANING}: the {self.output} is {how}{evidence}", self.output)


def lean(actual: Array, exact: Array, scaled: bool) -> float:
    """The summed error over the summed magnitude. A `repro` script holds this source."""
    return float(np.sum((actual - exact) * (np.sign(exact) if scaled else 1)) / np.abs(exact).sum())


def allowance(format: Format) -> float:
    """Half a rounding, and the few by which a library's `exp` and `log` can lean."""
    return format.u / 2 + 4 * format.u_sum


@np.errstate(all="ignore")
def bias(
    output: str, seen: Sequence[Array], exact: Sequence[Array], allowed: float, sure: float = CERTAIN
) -> Bias | None:
    """Of independent samples. Their mean error must be `sure` standard errors past what is allowed."""
    for scaled in (True, False):
        leans = [lean(actual, right, scaled) for actual, right in zip(seen, exact, strict=True) if right.any()]
        if len(leans) > 1 and abs(np.mean(leans)) - sure * np.std(leans, ddof=1) / len(leans) ** 0.5 > allowed:
            return Bias(output, float(np.mean(leans)), scaled)
    return None


def allowed_in(case: Case, design: Expectation) -> float:
    """A mean's factor, or an option's constant, is rounded once for all rows, so its error does not cancel."""
    coarsest = max((FORMATS[each.dtype] for each in design.types.values()), key=lambda format: format.u)
    shared = 2 * case.options.mean + 2 * bool(case.options.smoothing)
    return allowance(coarsest) + shared * coarsest.u


def over_rows(case: Case, observation: Observation, design: Expectation) -> Bias | None:
    """In one case of many ordinary rows. Those of one pool share the roundings of its sums, which do not cancel."""
    if case.options.pool == "batch" or LOSSES[case.loss].per is Per.BATCH:
        return None
    for output, span in design.whole().items():
        if span.exact.size > PARTS:
            seen, exact = np.array_split(observation.outputs[output], PARTS), np.array_split(span.exact.ravel(), PARTS)
            if found := bias(output, seen, exact, allowed_in(case, design)):
                return found
    return None
