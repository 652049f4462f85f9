"""For a target of 1 the loss is the distance, and for -1 it is how far that falls short of a margin."""

from __future__ import annotations

import autograd.numpy as np

from .hinge import against_signs
from .loss import Array, Loss, Per


def hinge_embedding(prediction: Array, target: Array, margin: float = 1) -> Array:
    return np.where(target > 0, prediction, np.maximum(margin - prediction, 0))


LOSSES = [
    Loss(
        "hinge_embedding",
        Per.ELEMENT,
        against_signs(hinge_embedding),
        options={"margin": (None, 0.3)},
        edges={"margin": (-0.5, 0.0, 0.25, 2.0)},
    )
]
