"""The sum over the other classes of max(0, margin + their score - the label's)^p, divided by the number of classes."""

from __future__ import annotations

import autograd.numpy as np

from .categorical_hinge import against_labels, leads
from .loss import Array, Loss, Per


def multi_margin(prediction: Array, target: Array, p: int = 1, margin: float = 1) -> Array:
    shortfalls = np.where(target > 0, 0, np.maximum(margin + leads(prediction, target), 0))
    return np.sum(shortfalls**p, axis=-1) / prediction.shape[-1]


LOSSES = [
    Loss(
        "multi_margin",
        Per.ROW,
        against_labels(multi_margin),
        options={
            "p": (None, 1, 2),
            "margin": (None, 0.3),
            "weights": ("none", "class"),
            "layout": ("matrix", "square", "vector"),
        },
        edges={"margin": (-0.5, 0.0, 0.25, 2.0)},
        of_differences=True,
    )
]
