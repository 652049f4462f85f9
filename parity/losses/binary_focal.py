"""Binary cross-entropy times miss ** gamma, where miss is the probability that the prediction gives the wrong label.

If it is `balanced`, positives weigh `alpha` and negatives 1 - alpha. Giving `alpha` alone asks for that too.
"""

from __future__ import annotations

from typing import Any

import autograd.numpy as np
from autograd.tracer import getval

from . import bce, bce_with_logits
from .loss import BINARY, LOGITS, PROBS, Array, Form, Loss, Per, differentiable, fixed
from .steps import power, sigmoid

ALPHA = 0.25


def focused(
    entropy: Array,
    miss: Array,
    target: Array,
    alpha: float | None = None,
    gamma: float = 2.0,
    balanced: bool | None = None,
) -> Array:
    # The slope of an infinite entropy outgrows that of its factor.
    loss = power(np.where(np.isinf(getval(entropy)), getval(miss), miss), gamma) * entropy
    if not (alpha is not None if balanced is None else balanced):
        return loss
    share = ALPHA if alpha is None else alpha
    return (share * target + (1 - share) * (1 - target)) * loss


def miss_of_logits(logits: Array, target: Array) -> Array:
    return target * sigmoid(-logits) + (1 - target) * sigmoid(logits)


def miss_of_probabilities(p: Array, target: Array) -> Array:
    return target * (1 - p) + (1 - target) * p


def from_logits(prediction: Array, target: Array, **options: Any) -> Array:
    entropy = bce_with_logits.from_logits(prediction, target)
    return focused(entropy, miss_of_logits(prediction, target), target, **options)


def from_probabilities(prediction: Array, target: Array, **options: Any) -> Array:
    entropy = bce.from_probabilities(prediction, target)
    return focused(entropy, miss_of_probabilities(prediction, target), target, **options)


LOSSES = [
    Loss(
        "binary_focal",
        Per.ELEMENT,
        {
            "logits": Form(from_logits, prediction=differentiable(LOGITS), target=fixed(BINARY)),
            "probs": Form(from_probabilities, prediction=differentiable(PROBS), target=fixed(BINARY)),
        },
        options={
            **bce.BINARY_OPTIONS,
            "layout": ("matrix", "square", "sequence", "channels", "single", "singles", "vector"),
            "alpha": (None, 0.7),
            "gamma": (None, 0.5),
            "balanced": (None, True),
        },
        edges={"alpha": (0.75, 1.0), "gamma": (0.0, 1.5, 3.0)},
        rounds_at=1.0,
    )
]
