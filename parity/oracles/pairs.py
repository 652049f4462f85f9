"""A margin loss over pairs of a row's classes, with its error units. docs/budget.md has the derivation."""

from typing import Any

import numpy as np

from ..model.formats import Array
from .estimate import MULTIPLIER, Estimate, Rules, Terms, sum_error


def over_pairs(scores: Array, labels: Array, rules: Rules, margins: Any = 1.0, padding: Any = 0) -> Terms:
    """The multi-label margin loss. A pair that lies on the margin may count in the gradient or not.

    `labels` is 1 for each label. A defect may give each class a margin of its own, or count it `padding` more times.
    """
    classes = scores.shape[-1]
    counts = (labels + padding)[..., :, None] * (1 - labels)[..., None, :]
    leads = scores[..., None, :] - scores[..., :, None]
    shortfalls, rounding = np.asarray(margins)[..., None] + leads, rules.u * (1 + np.abs(leads))
    certain, possible = counts * (shortfalls > MULTIPLIER * rounding), counts * (shortfalls >= -MULTIPLIER * rounding)

    terms = (counts * np.maximum(shortfalls, 0)).reshape(*scores.shape[:-1], classes**2)
    total = terms.sum(-1)
    unit = (possible * rounding).sum((-2, -1)) + sum_error(terms, rules.u_sum)[..., 0] + rules.u * total

    low, high = certain.sum(-2) - possible.sum(-1), possible.sum(-2) - certain.sum(-1)
    summed = possible.sum(-2) + possible.sum(-1)
    slope_unit = (high - low) / 2 / MULTIPLIER + summed * (rules.u + summed * rules.u_sum / MULTIPLIER)
    gradient = Estimate((low + high) / 2 / classes, slope_unit / classes)
    return Terms(Estimate(total / classes, unit / classes), {"prediction": gradient})
