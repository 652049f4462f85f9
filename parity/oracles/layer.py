"""Carries errors through the linear layer before a cross-entropy: forward into the loss, and back to its inputs.

docs/budget.md has the derivation.
"""

from typing import NamedTuple

import numpy as np

from ..losses.steps import log_softmax
from ..model.case import Case
from ..model.formats import Array
from ..model.nonfinite import ANY
from ..model.products import product
from .estimate import MULTIPLIER, Estimate, Rules, Terms, total, weigh
from .reduction import backward
from .rows import dense_target


class _Slopes(NamedTuple):
    """The gradient of the logits, as the left factor of a product."""

    exact: Array
    unit: Array
    fragile: Array
    size: Array  # of the terms that a kernel sums
    underflow: Array  # what each of those can lose to it

    def transposed(self) -> _Slopes:
        return _Slopes(*(part.T for part in self))

    def times(self, factor: Array, rules: Rules, lost: float = 0.0) -> Estimate:
        """`lost` is the share of its terms that the sum may lose, beyond what float32 does."""
        errors = self.unit + self.underflow + len(factor) * rules.u_sum * self.size
        errors += lost / MULTIPLIER * np.abs(self.exact)
        unit = product(errors, np.abs(factor)) + total(self.underflow)
        overflows = product(self.size, np.abs(factor)) + MULTIPLIER * unit > rules.format.largest
        return Estimate(product(self.exact, factor), unit, ANY * (overflows | self.fragile.any(-1, keepdims=True)))


def blurred(case: Case, head: Case, rules: Rules, terms: Terms) -> Terms:
    """The head's terms, where its logits are only as accurate as a matrix product."""
    hidden, weight, bias = case.inputs["hidden"], case.inputs["linear_weight"], case.inputs.get("linear_bias", 0.0)
    logits = head.prediction
    summing = MULTIPLIER * weight.shape[1] * rules.u_sum * (product(np.abs(hidden), np.abs(weight).T) + np.abs(bias))
    rounding = rules.u * (np.abs(logits - bias) + np.abs(logits) * ("linear_bias" in case.inputs))
    masked = logits == -np.inf
    summing, blur = np.where(masked, 0, summing), np.where(masked, 0, summing + rounding)

    log_p, target = log_softmax(logits), _target(head)
    raised = log_p + blur
    top = raised.max(-1, keepdims=True)
    drift = blur + np.maximum(top + np.log(total(np.exp(raised - top))), 0)  # of each log-probability
    moved = np.minimum(np.exp(log_p + drift) * -np.expm1(-drift), 1)  # of each probability
    # They still add up to 1, unless the backward pass sums the products in another order than the forward pass did.
    moved = np.minimum(moved, total(moved) - moved + 2 * np.exp(log_p) * summing)
    value = terms.value.widened(total(weigh(target, drift))[..., 0])
    return terms.but(value, terms.gradient.widened(weigh(total(target), moved)))


def pulled_back(case: Case, head: Case, rules: Rules, gradient: Estimate) -> dict[str, Estimate]:
    """The gradients of the layer's inputs, from that of its logits."""
    hidden, target = case.inputs["hidden"], _target(head)
    # A kernel may sum the softmax's part and the target's apart.
    size = np.abs(gradient.exact) + 2 * np.abs(backward(head, rules, Estimate(target, np.zeros_like(target))).exact)
    # It may also work out a sum's or a mean's gradients in the forward pass, and scale them later.
    late = abs(head.upstream[0]) if head.options.reduction != "none" else 0
    slopes = _Slopes(*np.broadcast_arrays(*gradient, size, rules.format.tiny * (1 + late) * head.kept[:, None]))
    # The bias is the weight of a feature that is always 1.
    by_class = slopes.transposed().times(np.column_stack((hidden, np.ones(len(hidden)))), rules, rules.lost_over_rows)
    return {
        "hidden": slopes.times(case.inputs["linear_weight"], rules),
        "linear_weight": Estimate(*(part[:, :-1] for part in by_class)),
        "linear_bias": Estimate(*(part[:, -1] for part in by_class)),
    }


def _target(head: Case) -> Array:
    """Its magnitude, which is 0 in an ignored row."""
    return np.asarray(np.abs(dense_target(head)) * head.kept[:, None])
