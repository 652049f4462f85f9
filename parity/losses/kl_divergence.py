"""Kullback-Leibler divergence: the sum over a row of t (log t - log p), with gradient -t for log p and -t / p for p."""

import numpy as np

from ..formats import Array
from .terms import Estimate, Loss, Operands, Rules, Terms, clipped, weigh


def _terms(log_p: Array, t: Array, rules: Rules) -> Estimate:
    """Each logarithm is rounded at its own size, however much of them cancels."""
    log_t = np.log(t)
    return Estimate(weigh(t, log_t - log_p), rules.u * weigh(t, 1 + np.abs(log_t) + np.abs(log_p)))


def from_log_probabilities(operands: Operands, rules: Rules) -> Terms:
    return Terms(_terms(operands.x, operands.t, rules), Estimate(-operands.t, rules.u * operands.t))


def from_probabilities(operands: Operands, rules: Rules) -> Terms:
    """A clip takes the targets too."""
    (p, slope, _), t = clipped(operands.x, 0.0, rules), clipped(operands.t, 0.0, rules)[0]
    gradient = weigh(slope * t, -1 / p)
    return Terms(_terms(np.log(p), t, rules), Estimate(gradient, 2 * rules.u * np.abs(gradient)))


LOSSES = (
    Loss(
        "kl_divergence",
        "distribution",
        {"log_probs": from_log_probabilities, "probs": from_probabilities},
        {"target": ("soft", "hard", "log"), "layout": ("matrix", "square", "sequence", "vector"), "column": (False,)},
        summed=True,
    ),
)
