"""The mean of the Dice losses of all samples and classes, each weighted by 1 / (its class's pixels in the batch) ** 2.

That is optax's definition. The paper that it cites weighs the classes inside one ratio.
"""

from __future__ import annotations

from typing import Any

import autograd.numpy as np

from .loss import Array, Loss, Per
from .multiclass_dice import SEGMENTATION_OPTIONS, SMOOTH_EDGES, multiclass_dice, segmentation_forms


def weighted_mean(prediction: Array, target: Array, weights: Array, **options: Any) -> Array:
    return np.sum(multiclass_dice(prediction, target, weights, **options), axis=-1) / target.shape[-3]


def generalized_dice(prediction: Array, target: Array, eps: float = 0.0, **options: Any) -> Array:
    """The weights have the mean 1. Without `eps`, the classes that are absent share all of the weight."""
    *lead, rows, pixels, classes = target.shape
    by_class = np.swapaxes(np.reshape(target, (*lead, rows * pixels, classes)), -1, -2)
    squares = np.sum(by_class, axis=-1) ** 2 + eps
    absent = squares < 1e-30
    weights = np.where(np.any(absent, axis=-1, keepdims=True), absent, 1 / np.where(absent, 1, squares))
    weights = classes * weights / np.sum(weights, axis=-1, keepdims=True)
    return weighted_mean(prediction, target, weights, **options)


LOSSES = [
    Loss(
        "generalized_dice",
        Per.BATCH,
        segmentation_forms(generalized_dice),
        SEGMENTATION_OPTIONS,
        SMOOTH_EDGES,
        of_softmax=True,
    )
]
