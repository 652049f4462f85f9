"""Error units that are derived by hand, for the formulas on which that catches more than measuring does.

docs/budget.md has the derivations. Each takes its exact values from the loss's formula, and also follows the
rules for probabilities by which frameworks guard that formula.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..losses import bce, bce_with_logits, categorical, cross_entropy, huber, kl_divergence, l1, mse, nll
from ..losses.derivatives import differentiated
from ..losses.loss import Formula
from ..losses.multilabel_margin import multilabel_margin
from ..losses.smooth_l1 import smooth_l1
from ..model.formats import Array
from ..model.nonfinite import ANY, NAN, PLUS_INF, overflowing
from .estimate import MULTIPLIER, Estimate, Rules, Terms, sum_error, total, weigh
from .pairs import over_pairs
from .softmax import surprisal


class Operands(NamedTuple):
    """A formula's inputs, classes last."""

    x: Array
    t: Array  # dense and smoothed; for a loss over classes, class weights are multiplied in
    keywords: dict[str, Any]  # all else that the formula takes
    blur: Any = 0.0  # bounds the absolute error that x already has
    value_only: bool = False  # the gradient is left as zeros

    def exact(self, formula: Formula) -> tuple[Array, Array]:
        """The formula's value and gradient."""
        inputs = {"prediction": self.x, "target": self.t, **self.keywords}
        if self.value_only:
            return formula(**inputs), np.zeros_like(self.x)
        value, pull_back = differentiated(formula, inputs, ["prediction"])
        return value, pull_back(np.ones_like(value))["prediction"]


def _terms(value: Estimate, gradient: Estimate) -> Terms:
    return Terms(value, {"prediction": gradient})


def _clipped(p: Array, error: Any, rules: Rules) -> tuple[Array, Any, Any]:
    """Clipped probabilities, the clip's slope, and where an error in p could change that slope."""
    if rules.clip is None:
        return p, 1.0, False
    low, high = rules.slope_bounds or rules.clip
    slope = np.where((p == low) | (p == high), rules.clip_slope, ~((p < low) | (p > high)))
    doubtful = np.minimum(np.abs(p - low), np.abs(p - high)) < MULTIPLIER * error
    return np.minimum(np.maximum(p, rules.clip[0]), rules.clip[1]), slope, doubtful


def _class_logits(operands: Operands, rules: Rules) -> Terms:
    x, t, blur = operands.x, operands.t, operands.blur
    exact, slope = operands.exact(cross_entropy.from_logits)
    p, nats, nats_error = surprisal(x, rules)
    if np.ndim(blur):
        nats_error = nats_error + blur + total(weigh(p, blur))
    parts, size = weigh(t, nats), np.abs(t)
    value_unit = total(weigh(size, nats_error) + rules.u * np.abs(parts)) + sum_error(parts, rules.u_sum)
    # Kernels may take the softmax from rounded log-probabilities, so it shares their error.
    unit = total(size) * (weigh(p, nats_error) + rules.format.tiny) + p * sum_error(t, rules.u_sum) + rules.u * size
    overflows = total((nats > rules.format.largest) & (t != 0)) > 0
    value, gradient = Estimate(exact, value_unit[..., 0], PLUS_INF * overflows[..., 0]), Estimate(slope, unit)
    if (infinite := x == np.inf).any():  # must show in the loss and in that logit's gradient
        rows = infinite.any(-1)
        value = value.where(rows, np.inf, fragile=NAN)
        gradient = gradient.where(rows[..., None], np.where(infinite, np.nan, -t), rules.u * size, NAN)
    return _terms(value, gradient)


def _class_log_probabilities(operands: Operands, rules: Rules) -> Terms:
    value, gradient = operands.exact(nll.from_log_probabilities)
    size, error = np.abs(operands.t), rules.u * np.abs(operands.x) + operands.blur
    return _terms(Estimate(value, total(weigh(size, error))[..., 0]), Estimate(gradient, rules.u * size))


def _class_probabilities(operands: Operands, rules: Rules) -> Terms:
    if rules.renormalise == "after":
        return _clipped_then_renormalised(operands, rules)
    x, t = operands.x, operands.t
    p, error = x, operands.blur
    if rules.renormalise == "before":
        mass = total(x)
        drift = (sum_error(x, rules.u_sum) + total(error + 0 * x)) / mass
        drift += np.where((mass == 1) & (drift == 0), 0, rules.u)  # dividing by exactly 1 is exact
        p = x / mass
        error = error / mass + p * drift
    p, slope, doubtful = _clipped(p, error, rules)
    exact, pull = operands._replace(x=p).exact(categorical.from_probabilities)
    relative, parts = weigh(error, ((slope != 0) | doubtful) / p), weigh(t, np.log(p))
    value_unit = total(np.abs(t) * (rules.u + relative) + 2 * rules.u * np.abs(parts))
    value = Estimate(exact, (value_unit + sum_error(parts, rules.u_sum))[..., 0])
    gradient = pull * slope
    unit = np.abs(gradient) * (rules.u + relative) + weigh(doubtful, np.abs(pull) * (1 / MULTIPLIER + relative))
    steepest = np.where(doubtful, pull, gradient)
    fragile = overflowing(np.abs(steepest) > rules.format.largest, steepest)
    if rules.renormalise == "before":
        back = gradient * p
        unit = (unit + total(unit * p + np.abs(back) * drift) + sum_error(back, rules.u_sum)) / mass
        gradient = (gradient - total(back)) / mass
        unit, fragile = unit + np.abs(gradient) * drift, ANY * fragile.any(-1, keepdims=True)
    return _terms(value, Estimate(gradient, unit, fragile))


def _clipped_then_renormalised(operands: Operands, rules: Rules) -> Terms:
    """The logarithms of the clipped probabilities, taken as logits."""
    p, slope, doubtful = _clipped(operands.x, operands.blur, rules)
    logits = np.log(p)
    blur = rules.u * np.abs(logits) + ((slope != 0) | doubtful) * operands.blur / p
    terms = _class_logits(operands._replace(x=logits, blur=blur), rules)
    gradient = terms.gradient
    unit = (gradient.unit + np.abs(gradient.exact) * blur) * np.maximum(slope, doubtful)
    unit += doubtful * np.abs(gradient.exact) / MULTIPLIER
    return terms.but(gradient=Estimate(gradient.exact * slope / p, unit / p, gradient.fragile))


def _binary_probabilities(operands: Operands, rules: Rules) -> Terms:
    t = operands.t
    p, slope, doubtful = _clipped(operands.x, operands.blur, rules)
    error = operands.blur * ((slope != 0) | doubtful)
    value, gradient = operands._replace(x=p).exact(bce.from_probabilities)
    yes, no = p + rules.log_shift, 1 - p + rules.log_shift
    log_no = np.maximum(np.where(p < 0.5, np.log1p(rules.log_shift - p), np.log(no)), rules.log_floor)
    up, down = weigh(t, 1 / yes), weigh(1 - t, 1 / no)
    if rules.log_shift or rules.log_floor > -np.inf:  # the logarithms are guarded, which the formula's are not
        value = -weigh(t, np.maximum(np.log(yes), rules.log_floor)) - weigh(1 - t, log_no)
        gradient = down - up if rules.log_shift else gradient
    soft = t * (t != 1)  # a smoothed target is itself rounded, which 1 - t magnifies
    value_unit = rules.u * (1 + value - weigh(soft, log_no)) + weigh(error, up + down)
    unit = rules.u * (up + down + weigh(soft, 1 / no)) + weigh(error, weigh(up, 1 / yes) + weigh(down, 1 / no))
    if rules.variance_floor:
        floored = yes * no < rules.variance_floor
        gradient = np.where(floored, (p - t) / rules.variance_floor, gradient)
        unit = np.where(floored, (rules.u * (np.abs(p - t) + soft) + error) / rules.variance_floor, unit)
    unit = weigh(np.maximum(slope, doubtful), unit) + weigh(doubtful, np.abs(gradient) / MULTIPLIER)
    return _terms(Estimate(value, value_unit), Estimate(weigh(slope, gradient), unit))


def _binary_logits(operands: Operands, rules: Rules) -> Terms:
    x, t = operands.x, operands.t
    value, gradient = operands.exact(bce_with_logits.from_logits)
    size, hard = np.abs(x), (t == 0) | (t == 1)
    tail = np.log1p(np.exp(-size))
    # Stable kernels add and subtract x. With a target of 0 or 1 only the tail can be lost in that.
    cancelled = np.where(hard, np.minimum(rules.u * size, tail), rules.u * size)
    scale = 1 + operands.keywords.get("pos_weight", 1) * t
    value_unit = scale * (rules.u + cancelled) + rules.u * value
    overflows = scale * (np.maximum(-x, 0) + tail) > rules.format.largest
    return _terms(Estimate(value, value_unit, PLUS_INF * (overflows & ~hard)), Estimate(gradient, rules.u * scale))


def _squared_error(operands: Operands, rules: Rules) -> Terms:
    """The difference is rounded once, so no distance's budget grows with the size of x and t."""
    value, gradient = operands.exact(mse.squared_error)
    return _terms(Estimate(value, 2 * rules.u * value), Estimate(gradient, rules.u * np.abs(gradient)))


def _absolute_error(operands: Operands, rules: Rules) -> Terms:
    value, gradient = operands.exact(l1.absolute_error)
    return _terms(Estimate(value, rules.u * value), Estimate(gradient, np.zeros_like(value)))


def _huber(operands: Operands, rules: Rules, formula: Formula = huber.huber) -> Terms:
    value, gradient = operands._replace(value_only=False).exact(formula)  # the value's unit needs the slope
    slope, error = np.abs(gradient), np.abs(operands.x - operands.t)
    return _terms(Estimate(value, rules.u * (value + slope * error)), Estimate(gradient, rules.u * slope))


def _divergence_unit(t: Array, log_p: Array, rules: Rules) -> Array:
    """An implementation rounds each logarithm at its own size, however much of them cancels."""
    return rules.u * weigh(t, 1 + np.abs(np.log(t)) + np.abs(log_p))


def _divergence_of_logarithms(operands: Operands, rules: Rules) -> Terms:
    value, gradient = operands.exact(kl_divergence.from_log_probabilities)
    unit = _divergence_unit(operands.t, operands.x, rules)
    return _terms(Estimate(value, unit), Estimate(gradient, rules.u * operands.t))


def _divergence_of_probabilities(operands: Operands, rules: Rules) -> Terms:
    """A clip takes the targets too."""
    (p, slope, _), (t, _, _) = _clipped(operands.x, 0.0, rules), _clipped(operands.t, 0.0, rules)
    value, pull = operands._replace(x=p, t=t).exact(kl_divergence.from_probabilities)
    gradient, unit = weigh(slope, pull), _divergence_unit(t, np.log(p), rules)
    return _terms(Estimate(value, unit), Estimate(gradient, 2 * rules.u * np.abs(gradient)))


DERIVED: dict[Formula, Callable[[Operands, Rules], Terms]] = {
    cross_entropy.from_logits: _class_logits,
    nll.from_log_probabilities: _class_log_probabilities,
    categorical.from_probabilities: _class_probabilities,
    bce.from_probabilities: _binary_probabilities,
    bce_with_logits.from_logits: _binary_logits,
    mse.squared_error: _squared_error,
    l1.absolute_error: _absolute_error,
    huber.huber: _huber,
    smooth_l1: partial(_huber, formula=smooth_l1),
    multilabel_margin: lambda operands, rules: over_pairs(operands.x, operands.t, rules),
    kl_divergence.from_log_probabilities: _divergence_of_logarithms,
    kl_divergence.from_probabilities: _divergence_of_probabilities,
}
