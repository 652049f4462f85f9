"""The KL divergence of masses that need not sum to 1: sum(target * (log(target) - log(p)) + p - target)."""

from __future__ import annotations

import autograd.numpy as np

from .kl_divergence import from_log_probabilities
from .loss import DISTRIBUTIONS, LOG_PROBS, MASK, Array, Form, Loss, Per, differentiable, fixed
from .steps import masked


def generalized_kl_divergence(prediction: Array, target: Array, where: Array = None) -> Array:
    log_p, mass = masked(prediction, where, -np.inf), masked(target, where)
    return np.sum(from_log_probabilities(log_p, mass), axis=-1) + np.sum(np.exp(log_p) - mass, axis=-1)


_FORM = Form(generalized_kl_divergence, prediction=differentiable(LOG_PROBS), target=fixed(DISTRIBUTIONS), where=MASK)

LOSSES = [
    Loss(
        "generalized_kl_divergence",
        Per.ROW,
        {"log_probs": _FORM},
        {"target": ("soft", "hard"), "where": (None, True), "column": (False,)},
    )
]
