"""Cross-entropy of logits: -sum(t * log_softmax(x)), with gradient sum(t) * softmax(x) - t."""

import numpy as np

from ..formats import Array
from .terms import Estimate, Loss, Operands, Rules, Terms, sum_error, total, weigh


def surprisal(x: Array, rules: Rules) -> tuple[Array, Array, Array]:
    """softmax(x), -log_softmax(x), and the error unit of the latter.

    Only differences of logits enter, so a common offset does not widen the budget.
    """
    gap = np.maximum.reduce(x, -1, keepdims=True) - x
    mass = np.exp(-gap)
    normaliser = total(mass)
    p, nats = mass / normaliser, gap + np.log(normaliser)
    shared = rules.u * (1 + total(weigh(p, gap))) + sum_error(p, rules.u_sum)
    return p, nats, shared + rules.u * nats


def from_logits(operands: Operands, rules: Rules) -> Terms:
    x, t, blur = operands.x, operands.t, operands.blur
    p, nats, nats_error = surprisal(x, rules)
    if blur is not None:
        nats_error = nats_error + blur + total(weigh(p, blur))
    parts, size = weigh(t, nats), np.abs(t)
    value_unit = total(weigh(size, nats_error) + rules.u * np.abs(parts)) + sum_error(parts, rules.u_sum)
    # Kernels may take the softmax from rounded log-probabilities, so it shares their error.
    gradient_unit = (
        total(size) * (weigh(p, nats_error) + rules.format.tiny) + p * sum_error(t, rules.u_sum) + rules.u * size
    )
    overflows = total((nats > rules.format.largest) & (t != 0)) > 0
    value = Estimate(total(parts)[..., 0], value_unit[..., 0], overflows[..., 0])
    gradient = Estimate(total(t) * p - t, gradient_unit)
    if (infinite := x == np.inf).any():  # must show in the loss and in that logit's gradient
        rows = infinite.any(-1)
        value = value.where(rows, np.inf, fragile=True)
        gradient = gradient.where(rows[..., None], np.where(infinite, np.nan, 0), np.inf, True)
    return Terms(value, gradient)


LABEL_OPTIONS = {"ignore": (None, -100, 1), "target_dtype": ("natural", "int32", "float")}

LOSSES = (
    Loss(
        "cross_entropy",
        "labels",
        {"logits": from_logits},
        {**LABEL_OPTIONS, "target": ("hard", "one_hot", "soft"), "smoothing": (0.0, 0.1)},
    ),
)
