"""Negative log-likelihood of log-probabilities: -x[label], with gradient -1 at the label."""

import numpy as np

from .cross_entropy import LABEL_OPTIONS
from .terms import Estimate, Loss, Operands, Rules, Terms, total, weigh


def from_log_probabilities(operands: Operands, rules: Rules) -> Terms:
    x, t, blur = operands.x, operands.t, operands.blur
    error = rules.u * np.abs(x) + (0 if blur is None else blur)
    value = Estimate(-total(weigh(t, x))[..., 0], total(weigh(np.abs(t), error))[..., 0])
    return Terms(value, Estimate(-t, rules.u * np.abs(t)))


LOSSES = (
    Loss(
        "nll",
        "labels",
        {"log_probs": from_log_probabilities},
        {**LABEL_OPTIONS, "activation": ("none", "log_softmax")},
    ),
)
