"""Cross-entropy in which likely classes count for less: -alpha * sum(target * (1 - p) ** gamma * log(p))."""

from __future__ import annotations

from typing import Any

import autograd.numpy as np
from autograd.tracer import getval

from .binary_focal import ALPHA
from .loss import DISTRIBUTIONS, LOGITS, PROBS, Array, Form, Loss, Per, differentiable, fixed
from .steps import log_softmax, power, weigh, weighed_log


def _focused(entropies: Array, miss: Array, alpha: float = ALPHA, gamma: float = 2.0) -> Array:
    """`miss` is 1 - p. The slope of an infinite entropy outgrows that of its factor."""
    return alpha * np.sum(power(np.where(np.isinf(getval(entropies)), getval(miss), miss), gamma) * entropies, axis=-1)


def from_logits(prediction: Array, target: Array, **options: Any) -> Array:
    log_p = log_softmax(prediction)
    return _focused(weigh(-target, log_p), -np.expm1(log_p), **options)


def from_probabilities(prediction: Array, target: Array, **options: Any) -> Array:
    return _focused(weighed_log(-target, prediction), 1 - prediction, **options)


LOSSES = [
    Loss(
        "categorical_focal",
        Per.ROW,
        {
            "logits": Form(from_logits, prediction=differentiable(LOGITS), target=fixed(DISTRIBUTIONS)),
            "probs": Form(from_probabilities, prediction=differentiable(PROBS), target=fixed(DISTRIBUTIONS)),
        },
        options={
            "smoothing": (0.0, 0.1),
            "target": ("hard", "soft"),
            "target_dtype": ("natural", "int32", "bool"),
            "alpha": (None, 0.7),
            "gamma": (None, 0.5),
        },
        edges={"alpha": (0.75, 1.0), "gamma": (0.0, 1.5, 3.0)},
        rounds_at=1.0,
        of_softmax=True,
    )
]
