"""Whether an explanation is sure, and how many digits would make it so."""

import math
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from .observed import Observed
from .values import Value

# Each unit of a hypothesis's cost makes it this many times rarer, and so asks for a fit that is this much tighter.
RARER = 10.0
MOST_LUCK = 0.05
NO_DIFFERENCE = 1.5  # the cost of saying that there is no cause, since many causes move a loss only a little
MOST_COEFFICIENT = 10
MOST_DIGITS = 9  # significant ones, which say all that float32 holds


class Fit(NamedTuple):
    """What one explanation makes of one number."""

    observed: Observed
    value: Value
    cost: float

    def lucky(self, precision: float) -> bool:
        """Whether a cause that the catalogue lacks could well have landed this near."""
        if self.observed.special:
            return True
        width = 2 * (precision + self.value.budget) / abs(self.observed.number)
        return bool(width * RARER**self.cost > MOST_LUCK)

    def apart(self, rival: Fit, precision: float) -> bool:
        """Whether no number of this precision fits both."""
        return abs(self.value.loss - rival.value.loss) > 2 * precision + self.value.budget + rival.value.budget


Fits = Sequence[Fit]  # of one explanation, for each number


def doubts(explanations: Sequence[Fits]) -> list[str]:
    """Why the first explanation is not sure, and what would help. Empty if it is sure."""
    first, *rivals = explanations
    lucky = [fit for fit in first if fit.lucky(fit.observed.precision)]
    if rivals:
        sentences = ["Several explanations fit, simplest first, so none is sure."]
    elif lucky:
        sentences = ["One explanation fits, but it is not sure: another cause could give such a number by luck."]
    else:
        return []
    tied = [str(place) for place, rival in enumerate(rivals, 2) if not any(_apart(first, rival))]
    sentences += _requests(first, rivals)
    if tied:
        sentences.append(f"No digits can tell 1 from {' or '.join(tied)} on this batch, so try another batch too.")
    for fit in lucky:
        if fit.observed.special:
            sentences.append(f"Many faults end in {fit.observed.label}={fit.observed.text}.")
        elif fit.lucky(0.0):
            sentences.append(f"Rounding leaves {fit.observed.label} too wide a margin for more digits to settle it.")
    return sentences


def coefficient_doubts(fits: Fits, textbook: float) -> Iterator[str]:
    """Some causes multiply the loss by a small count, such as that of the columns, which a coefficient does too."""
    for fit in fits:
        ratio = fit.value.loss / textbook if textbook else math.nan
        if 1.25 < ratio < MOST_COEFFICIENT + 0.25 and math.isclose(2 * ratio, round(2 * ratio), rel_tol=1e-6):
            yield (
                f"{fit.observed.label} is {ratio:.2g} times the textbook's value, which a plain coefficient gives too, "
                "so the cause is not sure. Try a batch of another shape."
            )


def accumulation_doubts(observed: Observed, causes: Sequence[str]) -> Iterator[str]:
    """Accumulation is a constant factor on every batch, unless the number also shows the micro-batches' means."""
    names = " ".join(causes)
    if "accumulation-" in names and "mean-of-batch-means" not in names:
        yield (
            f"A constant factor explains {observed.label}. Accumulation is one source of it, but a loss weight, "
            "a count of replicas or a squared temperature gives the same on any batch, so the cause is not sure."
        )


def _apart(first: Fits, rival: Fits) -> Iterator[bool]:
    return (own.apart(other, 0.0) for own, other in zip(first, rival, strict=True))


def _requests(first: Fits, rivals: Sequence[Fits]) -> Iterator[str]:
    for place, fit in enumerate(first):
        if digits := digits_needed(fit, [rival[place] for rival in rivals]):
            decimals = digits - 1 - _magnitude(fit.observed)
            wanted = f"{digits} significant digits" + f" ({decimals} decimals)" * (decimals > 1)
            yield f"Give more digits: {fit.observed.label} needs {wanted}."


def _magnitude(observed: Observed) -> int:
    return math.floor(math.log10(abs(observed.number)))


def digits_needed(fit: Fit, rivals: Fits) -> int:
    """The significant digits that settle all that digits can. It is 0 if the number has those."""
    observed = fit.observed
    if observed.special or not observed.precision:
        return 0
    separable = [rival for rival in rivals if fit.apart(rival, 0.0)]
    for digits in count(1):
        precision = 0.5 * 10.0 ** (_magnitude(observed) + 1 - digits)
        settled = all(fit.apart(rival, precision) for rival in separable) and fit.lucky(precision) == fit.lucky(0.0)
        if settled or digits == MOST_DIGITS:
            break
    return digits if precision < 0.99 * observed.precision else 0
