"""Weights, means and sums, and the upstream gradient's way back through them."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..losses import LOSSES
from ..losses.loss import Per
from ..model.case import Case
from ..model.formats import Array
from ..model.nonfinite import ANY, INFINITE, MINUS_INF, NAN, PLUS_INF, added, multiplied, overflowing, together
from .estimate import MULTIPLIER, Estimate, Rules, Terms, sum_error, weigh


class Subtotal(NamedTuple):
    """What the sum of a batch needs to know of one block's terms."""

    exact: float
    unit: float
    fragile: int
    positive: float  # the sum of the terms above 0
    largest: float
    sizes: Array  # the sum of the magnitudes in each power of two
    counts: Array  # and how many terms that has


def reduced(case: Case, rules: Rules, terms: Terms) -> Terms:
    value = finished(case, rules, weighted(case, rules, terms.value))
    return terms.but(value=value).each_gradient(partial(backward, case, rules))


def label_weights(case: Case) -> Array:
    """Each row's class weight."""
    assert case.weight is not None
    return np.asarray(case.weight[np.where(case.kept, case.target, 0)])


def term_weights(case: Case) -> Any:
    """What multiplies the unreduced values, or None."""
    kind, loss = case.options.weights, LOSSES[case.loss]
    if case.weight is None or (kind == "class" and loss.over_classes):
        return None
    if kind == "class" and case.labelled:
        return label_weights(case)
    return case.weight[..., None] if kind in ("row", "column") and not loss.by_row else case.weight


def _folds(case: Case, rules: Rules) -> bool:
    """Whether elementwise terms become one value a row."""
    return rules.last_axis != "keep" and not LOSSES[case.loss].by_row


def _fold_divisor(case: Case, rules: Rules) -> float:
    return np.float64(case.classes if rules.last_axis == "mean" else 1)


def value_shape(case: Case, rules: Rules) -> tuple[int, ...]:
    """Before the sum or mean."""
    if case.form.axes:
        return (case.lengths["rows"],)
    shape = list(case.prediction.shape)
    classes = shape.pop(case.options.axis)
    return tuple(shape) if LOSSES[case.loss].by_row or _folds(case, rules) else (*shape, classes)


def denominator(case: Case, rules: Rules) -> tuple[float, float]:
    """What the batch's mean divides by, and the relative error of that."""
    by_weight = case.options.reduction == "weighted_mean" or rules.denominator == "weights"
    by_weight, case = by_weight and case.weight is not None, case.batch
    shape, masked = value_shape(case, rules), case.options.ignore is not None and rules.denominator != "rows"
    if rules.denominator == "first_axis":
        return float(len(case.prediction)), 0.0
    if case.weight is None or not by_weight:
        return float(np.count_nonzero(case.kept) if masked else math.prod(shape)), 0.0
    kept = case.kept if masked else np.ones(shape, bool)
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
    return Estimate(estimate.exact, unit, estimate.fragile | _overflows(estimate.exact, size, unit, rules))


def _overflows(exact: Array, size: Array, unit: Array, rules: Rules) -> Array:
    return overflowing((size + MULTIPLIER * unit > rules.format.largest) & (size < np.inf), exact)


def _most(sizes: Array) -> float:
    """NaN if any is."""
    return np.maximum.reduce(sizes, None, initial=0)


def _sum_flags(exact: Any, positive: Any, flags: Any, rules: Rules) -> Any:
    """From a sum, its positive part and its terms' flags. It runs in float32 or better, and may overflow there."""
    largest = max(rules.format.largest, 3e38)
    up, down = ((size > largest) & (size < np.inf) for size in (positive, positive - exact))
    return added(flags | PLUS_INF * up | MINUS_INF * down, exact)


def _summed(estimate: Estimate, rules: Rules) -> Estimate:
    """Over the last axis."""
    exact, unit = estimate.exact.sum(-1), estimate.unit.sum(-1) + sum_error(estimate.exact, rules.u_sum)[..., 0]
    positive = np.maximum(estimate.exact, 0).sum(-1)
    return Estimate(exact, unit, _sum_flags(exact, positive, together(estimate.fragile), rules))


def subtotal(value: Estimate) -> Subtotal:
    size = np.abs(value.exact).ravel()
    powers = size.view(np.int64) >> 52
    counts = np.bincount(powers)
    sizes = np.bincount(powers, size)[counts > 0]
    flags, positive = int(together(value.fragile.ravel())), np.maximum(value.exact, 0).sum()
    return Subtotal(value.exact.sum(), value.unit.sum(), flags, positive, size.max(), sizes, counts[counts > 0])


def _summed_blocks(subtotals: list[Subtotal], rules: Rules) -> Estimate:
    """As `sum_error`, with terms of like size bounded together."""
    exact, unit, fragile, positive, largest, sizes, counts = map(np.hstack, zip(*subtotals, strict=True))
    most = rules.u_sum * sizes.sum()
    error = np.minimum(sizes, counts * most).sum() - np.minimum(largest.max(), most)
    flags = _sum_flags(exact.sum(), positive.sum(), together(fragile.astype(np.uint8)), rules)
    return Estimate(exact.sum(), unit.sum() + error, flags)


def weighted(case: Case, rules: Rules, value: Estimate) -> Estimate:
    """The terms that the sum or mean takes."""
    value = rounded(value, rules)
    if (weights := term_weights(case)) is not None:
        value = rounded(value.times(weights), rules)
    return rounded(_summed(value, rules).times(1 / _fold_divisor(case, rules)), rules) if _folds(case, rules) else value


def finished(case: Case, rules: Rules, terms: Estimate | list[Subtotal]) -> Estimate:
    """The loss, from the weighted terms or, for a sum or mean, from the subtotals of their blocks."""
    if isinstance(terms, list):
        value = _summed_blocks(terms, rules)
    elif case.options.reduction == "none":
        value = terms
    else:
        value = _summed(Estimate(*(part.ravel() for part in terms)), rules)
    if case.options.mean:
        count, error = denominator(case, rules)
        value = rounded(value.times(1 / count if count else rules.empty_mean), rules, error)
    elif case.options.reduction == "sum":
        value = rounded(value, rules)
    return value if rules.factor == 1 else value.times(rules.factor)


def backward(case: Case, rules: Rules, local: Estimate) -> Estimate:
    """The gradient of the loss, times the upstream gradient, from that of the unreduced terms."""
    options, weights, folds = case.options, term_weights(case), _folds(case, rules)
    slope: Any = rules.factor if weights is None else rules.factor * weights  # d(loss) / d(unreduced term)
    slope, error = slope / _fold_divisor(case, rules) if folds else slope, 0.0
    if LOSSES[case.loss].per is Per.BATCH:  # the local gradient has each value's share of this
        slope = slope * np.abs(case.upstream).max(initial=0)
    elif options.reduction == "none":
        shape = value_shape(case, rules)
        places = case.first_row * math.prod(shape[1:]) + np.arange(math.prod(shape))
        slope = slope * case.upstream[places % case.upstream.size].reshape(shape + (1,) * folds)
    else:
        slope = slope * case.upstream[0]
    if options.mean:
        count, error = denominator(case, rules)
        slope = slope * (1 / count if count else 0.0)
        if not count and math.isnan(rules.empty_mean):  # 0/0 has no gradient: 0 and NaN both do
            local = local.allowing(NAN * (case.kept[..., None] if case.labelled else True))
    slope = np.asarray(slope)
    return _scaled(case, rules, local, case.spread(slope) if LOSSES[case.loss].by_row else slope, error)


def _scaled(case: Case, rules: Rules, local: Estimate, slope: Array, error: float) -> Estimate:
    size, steepness = np.abs(local.exact), np.abs(slope)
    # The slope may underflow before it meets the weights and the local gradient, and so may that.
    heaviest = 1.0 if case.weight is None else float(np.abs(case.weight).max(initial=1))
    tiny, largest = rules.format.tiny, rules.format.largest
    unit = size * ((2 * rules.u + error) * steepness + tiny * heaviest)
    unit += weigh(steepness, local.unit)
    unit += tiny * (steepness + heaviest + 1)
    gradient = Estimate(local.exact * slope, unit, multiplied(local.fragile, slope))
    if not max(_most(size), 1) * max(_most(steepness), 1) + MULTIPLIER * _most(unit) <= largest:
        on_the_way = overflowing((np.maximum(size, steepness) > largest) & (size < np.inf), gradient.exact)
        gradient = gradient.allowing(on_the_way | _overflows(gradient.exact, np.abs(gradient.exact), unit, rules))
    if rules.renormalise == "before" and case.options.form == "probs" and np.ndim(gradient.fragile):
        # The row's sum takes an infinity from itself, and passes it on to the rest.
        flags = together(gradient.fragile, keepdims=True)
        gradient = gradient._replace(fragile=np.where(flags & INFINITE, ANY, flags))
    if case.options.ignore is not None and not case.kept.all():  # 0, whatever the row holds and the mean divides by
        ignored = ~case.kept[..., None] & (local.exact == 0)
        gradient = gradient.where(ignored, 0.0, fragile=local.fragile)
    if case.format != rules.format:
        # Any number within the budget is rounded too, which counts where a clip leaves the slope in doubt.
        gradient = gradient._replace(unit=gradient.unit * (1 + case.format.u))
        gradient = rounded(gradient, rules._replace(format=case.format))
    return gradient
