"""One minus the Dice coefficient: 1 - 2 * sum(target * prediction) / (sum(target) + sum(prediction))."""

from __future__ import annotations

import autograd.numpy as np

from .loss import BINARY, PROBS, Array, Form, Loss, Per, differentiable, fixed
from .tversky import OVERLAP_OPTIONS


def dice(prediction: Array, target: Array, eps: float = 0.0) -> Array:
    hits = np.sum(target * prediction, axis=-1)
    return 1 - 2 * hits / (np.sum(target, axis=-1) + np.sum(prediction, axis=-1) + eps)


LOSSES = [
    Loss(
        "dice",
        Per.ROW,
        {"probs": Form(dice, prediction=differentiable(PROBS), target=fixed(BINARY))},
        options=OVERLAP_OPTIONS,
    )
]
