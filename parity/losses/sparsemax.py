"""The loss whose gradient is sparsemax(scores) - target. Sparsemax gives the probabilities nearest to the scores."""

from __future__ import annotations

import autograd.numpy as np
from autograd.tracer import getval

from .categorical_hinge import against_labels
from .loss import BITS, SCORES, Array, Form, Loss, Per, differentiable, fixed


def binary(prediction: Array, target: Array) -> Array:
    lead = np.where(target > 0, -prediction, prediction)  # of the wrong side
    return np.where(lead >= 1, lead, (np.clip(lead, -1, 1) + 1) ** 2 / 4)


def support(gaps: Array) -> Array:
    """The classes whose probability is not 0, from each score less the largest."""
    descending = -np.sort(-np.maximum(gaps, -1), axis=-1)
    counts = np.arange(1, gaps.shape[-1] + 1, dtype=gaps.dtype)
    inside = 1 + counts * descending > np.cumsum(descending, axis=-1)
    return gaps >= np.min(np.where(inside, descending, 0), axis=-1, keepdims=True)


def multiclass(prediction: Array, target: Array) -> Array:
    """Half the squared error of the probabilities, plus how far the label's score is below their threshold."""
    gaps = prediction - np.max(getval(prediction), axis=-1, keepdims=True)
    inside = support(getval(gaps))
    count = np.sum(inside, axis=-1, keepdims=True).astype(gaps.dtype)
    excess = gaps - (np.sum(np.where(inside, gaps, 0), axis=-1, keepdims=True) - 1) / count
    return np.sum(np.where(inside, (excess - target) ** 2 / 2, target * (0.5 - excess)), axis=-1)


LOSSES = [
    Loss(
        "sparsemax",
        Per.ELEMENT,
        {"scores": Form(binary, prediction=differentiable(SCORES), target=fixed(BITS))},
        {"target_dtype": ("natural", "int32", "bool")},
    ),
    Loss("multiclass_sparsemax", Per.ROW, against_labels(multiclass), rounds_at=1.0, of_differences=True),
]
