"""PolyLoss: the cross-entropy of logits, plus epsilon * sum(target * (1 - p))."""

from __future__ import annotations

import autograd.numpy as np

from .loss import DISTRIBUTIONS, LOGITS, MASK, Array, Form, Loss, Per, differentiable, fixed
from .steps import entropy, log_softmax_among, masked


def poly(prediction: Array, target: Array, where: Array = None, epsilon: float = 2.0) -> Array:
    log_p, mass = log_softmax_among(prediction, where), masked(target, where)
    return entropy(mass, log_p) - epsilon * np.sum(mass * np.expm1(log_p), axis=-1)


LOSSES = [
    Loss(
        "poly",
        Per.ROW,
        {"logits": Form(poly, prediction=differentiable(LOGITS), target=fixed(DISTRIBUTIONS), where=MASK)},
        options={"target": ("hard", "soft"), "epsilon": (None, 0.7), "where": (None, True), "column": (False,)},
        edges={"epsilon": (0.0, -1.0, 0.5)},
        rounds_at=1.0,
        of_softmax=True,
    )
]
