"""What an unexplained number suggests. Each hint is given only where the number and the arrays support it."""

import math
from collections.abc import Iterator

from ...losses import LOSSES
from .batch import Batch
from .inputs import stated_options
from .observed import Observed

MOST_MULTIPLE = 4096
MOST_LUCK = 0.02  # of a whole ratio


def hints(observed: Observed, textbook: float, batch: Batch) -> Iterator[str]:
    if observed.special or not math.isfinite(textbook) or not textbook:
        return
    label, ratio = observed.label, observed.number / textbook
    if whole := _whole_ratio(observed, ratio):
        yield f"{label} is the textbook's value {whole}: look for a count of replicas, or a loss scale."
        return
    if 1 < ratio < 2 and textbook > 0:
        adds = "as Keras's fit() and evaluate() do" if observed.framework == "keras" else "or an auxiliary loss"
        excess = observed.number - textbook
        yield f"{label} is {excess:.3g} above the textbook's value: it may add regularisation, {adds}."
    if 0.8 < ratio < 1.25:
        yield f"{label} is close to the textbook's value, so it may come from other predictions, as under dropout."
    if not batch.spelled and not batch.own and (options := stated_options(LOSSES[batch.loss])):
        yield f"{batch.loss} was taken with its defaults. --option sets {', '.join(options)}."


def _whole_ratio(observed: Observed, ratio: float) -> str:
    """Empty unless the digits show that it, or its inverse, is a whole number."""
    size = max(ratio, 1 / ratio) if ratio > 0 else 0.0
    margin = size * (observed.precision / abs(observed.number) + 1e-6)
    if not 1.5 < size < MOST_MULTIPLE or 2 * margin > MOST_LUCK or abs(size - round(size)) > margin:
        return ""
    return f"{'times' if ratio > 1 else 'divided by'} {round(size)}"
