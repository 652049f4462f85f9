"""One minus the Dice coefficient: 1 - 2 * sum(target * prediction) / (sum(target) + sum(prediction))."""

from __future__ import annotations

import autograd.numpy as np

from .loss import BINARY, LOGITS, PROBS, Array, Form, Loss, Per, differentiable, fixed
from .steps import probabilities
from .tversky import OVERLAP_OPTIONS, smoothed_tversky


def dice(prediction: Array, target: Array, eps: float = 0.0, smooth: float = 0.0) -> Array:
    if smooth:
        return smoothed_tversky(prediction, target, smooth=smooth)
    hits = np.sum(target * prediction, axis=-1)
    return 1 - 2 * hits / (np.sum(target, axis=-1) + np.sum(prediction, axis=-1) + eps)


def from_logits(prediction: Array, target: Array, smooth: float = 1.0) -> Array:
    """It smooths by default, since a sigmoid that underflows would leave 0 / 0."""
    return dice(probabilities(prediction[..., None])[..., 0], target, smooth=smooth)


LOSSES = [
    Loss(
        "dice",
        Per.ROW,
        {
            "probs": Form(dice, prediction=differentiable(PROBS), target=fixed(BINARY)),
            "logits": Form(from_logits, prediction=differentiable(LOGITS), target=fixed(BINARY)),
        },
        options={**OVERLAP_OPTIONS, "smooth": (None, 0.3)},
    )
]
