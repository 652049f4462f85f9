"""PolyLoss: the cross-entropy of logits, plus epsilon * sum(target * (1 - p))."""

from __future__ import annotations

import autograd.numpy as np

from .loss import DISTRIBUTIONS, LOGITS, MASK, Array, Form, Loss, Per, differentiable, fixed
from .steps import among, entropy, log_softmax, masked, softmax


def poly(prediction: Array, target: Array, where: Array = None, epsilon: float = 2.0) -> Array:
    logits, mass = among(prediction, where), masked(target, where)
    return entropy(mass, log_softmax(logits)) + epsilon * np.sum(mass * (1 - softmax(logits)), axis=-1)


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
