"""Weights, means and sums, and the upstream gradient's way back through them."""

from typing import Any

import numpy as np

from ..case import Case
from ..formats import Array
from ..losses import LOSSES
from ..losses.terms import MULTIPLIER, Estimate, Rules, Terms, sum_error, weigh


def label_weights(case: Case) -> Array:
    """Each row's class weight."""
    assert case.weight is not None
    return np.asarray(case.weight[np.where(case.kept, case.target, 0)])


def term_weights(case: Case) -> Any:
    """What multiplies the unreduced values, or None."""
    kind, over_classes = case.options.weights, LOSSES[case.loss].over_classes
    if case.weight is None or (kind == "class" and over_classes):
        return None
    return case.weight[..., None] if kind in ("row", "column") and not over_classes else case.weight


def denominator(case: Case, rules: Rules, shape: tuple[int, ...]) -> tuple[float, float]:
    """What a mean of values of this shape divides by, and the relative error of that."""
    kept = case.kept if case.labelled and rules.denominator != "rows" else np.ones(shape, bool)
    by_weight = case.options.reduction == "weighted_mean" or rules.denominator == "weights"
    if case.weight is None or not by_weight:
        return float(np.count_nonzero(kept)), 0.0
    if rules.denominator == "given_weights":
        counted = case.weight
    elif case.labelled and case.options.weights == "class":
        counted = label_weights(case) * kept
    else:
        counted = kept * (case.weight if len(shape) < case.prediction.ndim else term_weights(case))
    mass = float(counted.sum())
    return mass, rules.u + (float(sum_error(counted.ravel(), rules.u_sum)[0]) / abs(mass) if mass else 0)


def rounded(estimate: Estimate, rules: Rules, error: Any = 0.0) -> Estimate:
    """The estimate after one more rounding, which may overflow or underflow."""
    size = np.abs(estimate.exact)
    unit = estimate.unit + (rules.u + error) * size + rules.format.tiny
    overflows = (size + MULTIPLIER * unit > rules.format.largest) & (size < np.inf)
    return Estimate(estimate.exact, unit, estimate.fragile | overflows)


def summed(estimate: Estimate, rules: Rules, axis: int | None) -> Estimate:
    exact, unit, fragile = estimate
    if axis is None:
        exact, unit, fragile = exact.ravel(), unit.ravel(), fragile.ravel()
    # Sums run in float32 or better, so only there can they overflow on the way.
    size = np.abs(exact).sum(-1)
    overflows = (size > max(rules.format.largest, 3e38)) & (size < np.inf)
    return Estimate(exact.sum(-1), unit.sum(-1) + sum_error(exact, rules.u_sum)[..., 0], fragile.any(-1) | overflows)


def reduced(case: Case, rules: Rules, terms: Terms) -> Terms:
    options, over_classes = case.options, LOSSES[case.loss].over_classes
    value, weights = rounded(terms.value, rules), term_weights(case)
    slope: Any = rules.factor  # d(result) / d(unreduced value)
    error = 0.0
    if weights is not None:
        value = rounded(value.times(weights), rules)
        slope = slope * weights
    averaged = rules.last_axis_mean and not over_classes
    if averaged:
        value = rounded(summed(value, rules, -1).times(1 / np.float64(case.classes)), rules)
        slope = slope / np.float64(case.classes)
    shape = np.shape(value.exact)
    if options.reduction == "none":
        upstream = np.resize(case.upstream, shape)
        slope = slope * (upstream[..., None] if averaged else upstream)
    else:
        value, slope = summed(value, rules, None), slope * case.upstream[0]
        if options.mean:
            count, error = denominator(case, rules, shape)
            share = 1 / count if count else rules.empty_mean
            value, slope = value.times(share), slope * (share if count else 0.0)
            if np.isnan(share):  # 0/0 has no gradient: 0 and NaN both do
                terms = Terms(terms.value, terms.gradient._replace(fragile=_counted(case)))
        value = rounded(value, rules, error)
    if rules.factor != 1:
        value = value.times(rules.factor)
    return Terms(value, _backward(case, rules, terms.gradient, np.asarray(slope), error))


def _counted(case: Case) -> Any:
    return case.kept[..., None] if case.labelled else True


def _backward(case: Case, rules: Rules, local: Estimate, slope: Array, error: float) -> Estimate:
    if LOSSES[case.loss].over_classes:
        slope = slope[..., None]
    size, steepness = np.abs(local.exact), np.abs(slope)
    # The slope may underflow before it meets the weights and the local gradient, and so may that.
    heaviest = 1.0 if case.weight is None else float(np.abs(case.weight).max(initial=1))
    underflow = rules.format.tiny * (steepness + heaviest * (1 + size))
    overflows = (np.maximum(size, steepness) > rules.format.largest) & (size < np.inf)
    gradient = Estimate(local.exact * slope, weigh(steepness, local.unit) + underflow, local.fragile | overflows)
    gradient = rounded(gradient, rules, rules.u + error)
    if rules.renormalise == "before" and case.options.form == "probs":  # the row's sum passes an overflow on
        gradient = gradient._replace(fragile=np.broadcast_to(gradient.fragile.any(-1, keepdims=True), size.shape))
    if case.options.ignore is not None:  # 0, whatever the row holds and whatever the mean divides by
        ignored = ~case.kept[..., None] & (local.exact == 0)
        gradient = gradient.where(ignored, 0.0, fragile=local.fragile)
    if case.format != rules.format:
        gradient = rounded(gradient, rules._replace(format=case.format))
    return gradient
