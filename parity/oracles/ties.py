"""The slopes of a loss over classes whose row lies on several kinks at once.

A few random nudges find both sides of one kink, but not every corner of many. So these ranges are worked out.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..losses.categorical_hinge import categorical_hinge, leads, multiclass_perceptron
from ..losses.loss import Formula
from ..losses.multi_margin import multi_margin
from ..model.formats import Array
from .estimate import MULTIPLIER, Estimate, Rules, sum_error, total


class Range(NamedTuple):
    low: Array
    high: Array


def _shortfalls(prediction: Array, target: Array, rules: Rules, margin: float) -> Range:
    """margin + each other score - the label's, as far as rounding may take it. The label's own is 0."""
    lead, others = leads(prediction, target), 1 - target
    reach = MULTIPLIER * rules.u * (np.abs(lead) + margin) + rules.format.tiny
    return Range(others * (margin + lead - reach), others * (margin + lead + reach))


def _of_largest(prediction: Array, target: Array, rules: Rules, margin: float) -> Range:
    """Any class that may be the largest may take the whole slope."""
    shortfalls = _shortfalls(prediction, target, rules, margin)
    possible = shortfalls.high >= shortfalls.low.max(-1, keepdims=True)
    certain = possible & (total(possible) == 1)
    return Range(certain - target, possible - target)


def _of_mean(prediction: Array, target: Array, rules: Rules, p: int = 1, margin: float = 1) -> Range:
    """The label's slope is minus the sum of the others. A square has no kink."""
    shortfalls, classes = _shortfalls(prediction, target, rules, margin), prediction.shape[-1]
    certain, possible = shortfalls.low > 0, (shortfalls.high if p == 1 else shortfalls.low) > 0
    return Range((certain - target * total(possible)) / classes, (possible - target * total(certain)) / classes)


SLOPES: dict[Formula, Callable[..., Range]] = {
    categorical_hinge: partial(_of_largest, margin=1),
    multiclass_perceptron: partial(_of_largest, margin=0),
    multi_margin: _of_mean,
}


def across_ties(gradient: Estimate, slopes: Range, target: Array, rules: Rules) -> Estimate:
    """The gradient, but anywhere in its range where that is not one number. The label's is a sum of the others."""
    low, high = slopes
    rounding = rules.u * np.maximum(-low, high)
    gradient = gradient.where(low < high, (low + high) / 2, (high - low) / 2 / MULTIPLIER + rounding)
    return gradient.widened(MULTIPLIER * target * sum_error((1 - target) * gradient.exact, rules.u_sum))
