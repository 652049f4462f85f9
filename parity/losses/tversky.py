"""One minus the Tversky index: 1 - hits / (hits + alpha * false positives + beta * false negatives)."""

from __future__ import annotations

import autograd.numpy as np

from .loss import BINARY, PROBS, Array, Form, Loss, Per, differentiable, fixed
from .pooling import POOLS


def tversky(prediction: Array, target: Array, alpha: float = 0.5, beta: float = 0.5, eps: float = 0.0) -> Array:
    hits = np.sum(target * prediction, axis=-1)
    false_positives = np.sum((1 - target) * prediction, axis=-1)
    false_negatives = np.sum(target * (1 - prediction), axis=-1)
    return 1 - hits / (hits + alpha * false_positives + beta * false_negatives + eps)


def smoothed_tversky(
    prediction: Array, target: Array, alpha: float = 0.5, beta: float = 0.5, smooth: float = 1.0
) -> Array:
    """With `smooth` more hits."""
    hits = np.sum(target * prediction, axis=-1)
    false_positives, false_negatives = np.sum(prediction, axis=-1) - hits, np.sum(target, axis=-1) - hits
    return 1 - (hits + smooth) / (hits + smooth + alpha * false_positives + beta * false_negatives)


OVERLAP_OPTIONS = {
    "pool": POOLS,
    "layout": ("matrix", "sequence", "channels", "columns", "vector"),
    "target": ("hard", "soft"),
    "target_dtype": ("natural", "int32", "bool"),
}

LOSSES = [
    Loss(
        "tversky",
        Per.ROW,
        {"probs": Form(tversky, prediction=differentiable(PROBS), target=fixed(BINARY))},
        options={**OVERLAP_OPTIONS, "alpha": (None, 0.3), "beta": (None, 0.7)},
        edges={"alpha": (0.0, 0.25, 1.0), "beta": (0.0, 0.75, 1.0)},
    )
]
