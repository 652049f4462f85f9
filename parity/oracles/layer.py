"""Carries errors through the linear layer before a cross-entropy: forward into the loss, and back to its inputs.

docs/budget.md has the derivation.
"""

from typing import Any

import numpy as np

from ..losses.steps import linear, log_softmax
from ..model.case import Case
from ..model.formats import Array
from ..model.nonfinite import ANY
from .estimate import MULTIPLIER, Estimate, Rules, Terms, total, weigh
from .reduction import backward
from .rows import dense_target


def blurred(case: Case, head: Case, rules: Rules, terms: Terms) -> Terms:
    """The head's terms, where its logits are only as accurate as a matrix product."""
    hidden, weight, bias = case.inputs["hidden"], case.inputs["linear_weight"], case.inputs.get("linear_bias", 0.0)
    logits = head.prediction
    summing = MULTIPLIER * weight.shape[1] * rules.u_sum * linear(np.abs(hidden), np.abs(weight), np.abs(bias))
    rounding = rules.u * (np.abs(logits - bias) + np.abs(logits) * ("linear_bias" in case.inputs))
    masked = logits == -np.inf
    summing, blur = np.where(masked, 0, summing), np.where(masked, 0, summing + rounding)

    log_p, target = log_softmax(logits), np.abs(dense_target(head)) * head.kept[..., None]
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
    hidden, weight = case.inputs["hidden"], case.inputs["linear_weight"]
    target = dense_target(head) * head.kept[..., None]
    # A kernel may sum the softmax's part and the target's apart.
    sizes = np.abs(gradient.exact) + 2 * np.abs(backward(head, rules, Estimate(target, np.zeros_like(target))).exact)
    # It may also work out a sum's or a mean's gradients in the forward pass, and scale them later.
    late = abs(head.upstream[0]) if head.options.reduction != "none" else 0
    underflow = rules.format.tiny * (1 + late) * head.kept[..., None]
    exact, unit, fragile, sizes, underflow = np.broadcast_arrays(*gradient, sizes, underflow)

    def product(turn: Any, factor: Array, lost: float = 0.0) -> Estimate:
        magnitude = np.abs(factor)
        size = turn(sizes) @ magnitude
        error = turn(unit + underflow) @ magnitude + total(turn(underflow)) + len(factor) * rules.u_sum * size
        breaks = (size + MULTIPLIER * error > rules.format.largest) | turn(fragile).any(-1, keepdims=True)
        return Estimate(turn(exact) @ factor, error, ANY * breaks).widened(lost * (turn(np.abs(exact)) @ magnitude))

    by_class = product(np.transpose, np.column_stack((hidden, np.ones(len(hidden)))), rules.lost_over_rows)
    return {
        "hidden": product(np.asarray, weight),
        "linear_weight": Estimate(*(part[:, :-1] for part in by_class)),
        "linear_bias": Estimate(*(part[:, -1] for part in by_class)),
    }
