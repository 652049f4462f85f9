"""The error units of a margin loss over pairs of classes. docs/budget.md has the derivation."""

import numpy as np

from ..model.formats import Array
from .estimate import MULTIPLIER, Estimate, Rules, Terms, sum_error


def over_pairs(scores: Array, target: Array, value: Array, rules: Rules) -> Terms:
    """`value` is the formula's. A pair that lies on the margin may count in the gradient or not."""
    classes = scores.shape[-1]
    leads = scores[..., None, :] - scores[..., :, None]
    is_pair, rounding = target[..., :, None] > target[..., None, :], rules.u * (1 + np.abs(leads))
    certain = is_pair & (1 + leads > MULTIPLIER * rounding)
    possible = is_pair & (1 + leads >= -MULTIPLIER * rounding)

    shortfalls = np.where(certain, 1 + leads, 0).reshape(*scores.shape[:-1], classes**2)
    unit = np.where(possible, rounding, 0).sum((-2, -1)) + sum_error(shortfalls, rules.u_sum)[..., 0]

    low, high = certain.sum(-2) - possible.sum(-1), possible.sum(-2) - certain.sum(-1)
    pairs = np.maximum(-low, high)
    slope_unit = (high - low) / 2 / MULTIPLIER + pairs * (rules.u + pairs * rules.u_sum / MULTIPLIER)
    gradient = Estimate((low + high) / 2 / classes, slope_unit / classes)
    return Terms(Estimate(value, unit / classes + rules.u * value), {"prediction": gradient})
