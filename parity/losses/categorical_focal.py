"""Cross-entropy in which likely classes count for less: -alpha * sum(target * (1 - p) ** gamma * log(p))."""

from __future__ import annotations

from typing import Any

import autograd.numpy as np
from autograd.tracer import getval

from .binary_focal import ALPHA
from .cross_entropy import LABEL_OPTIONS
from .loss import DISTRIBUTIONS, LABELS, LOGITS, PROBS, Array, Form, Input, Loss, Per, differentiable, fixed
from .steps import log_softmax, power, weigh, weighed_log


def _focused(entropies: Array, miss: Array, alpha: float = ALPHA, gamma: float = 2.0) -> Array:
    """`miss` is 1 - p. The slope of an infinite entropy outgrows that of its factor."""
    return alpha * np.sum(power(np.where(np.isinf(getval(entropies)), getval(miss), miss), gamma) * entropies, axis=-1)


def from_logits(prediction: Array, target: Array, **options: Any) -> Array:
    log_p = log_softmax(prediction)
    return _focused(weigh(-target, log_p), -np.expm1(log_p), **options)


def from_probabilities(prediction: Array, target: Array, **options: Any) -> Array:
    return _focused(weighed_log(-target, prediction), 1 - prediction, **options)


def _forms(target: Input) -> dict[str, Form]:
    return {
        "logits": Form(from_logits, prediction=differentiable(LOGITS), target=target),
        "probs": Form(from_probabilities, prediction=differentiable(PROBS), target=target),
    }


_DENSE = {"smoothing": (0.0, 0.1), "target": ("hard", "soft"), "target_dtype": ("natural", "int32", "bool")}
_OWN = {"alpha": (None, 0.7), "gamma": (None, 0.5)}
_EDGES = {"alpha": (0.75, 1.0), "gamma": (0.0, 1.5, 3.0)}

LOSSES = [
    Loss(name, Per.ROW, _forms(target), {**shared, **_OWN}, _EDGES, rounds_at=1.0, of_softmax=True)
    for name, target, shared in (
        ("categorical_focal", fixed(DISTRIBUTIONS), _DENSE),
        ("sparse_categorical_focal", LABELS, LABEL_OPTIONS),
    )
]
