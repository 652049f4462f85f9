"""The Dice loss of each class over a sample's pixels, and then the mean of the classes' losses."""

from __future__ import annotations

from functools import partial
from typing import Any

import autograd.numpy as np

from .loss import DISTRIBUTIONS, LOGITS, PROBS, WEIGHTS, Array, Form, Formula, Input, Loss, Per, differentiable, fixed
from .steps import probabilities
from .tversky import smoothed_tversky

_AXES = ("rows", "pixels", "classes")


def multiclass_dice(
    prediction: Array,
    target: Array,
    class_weights: Array = None,
    pooled: bool = False,
    ignore_background: bool = False,
    class_reduction: str = "mean",
    **options: float,
) -> Array:
    """`pooled` adds up the pixels of all samples."""
    *lead, rows, pixels, classes = prediction.shape
    if pooled:
        prediction, target = (np.reshape(each, (*lead, rows * pixels, classes)) for each in (prediction, target))
    losses = smoothed_tversky(np.swapaxes(prediction, -1, -2), np.swapaxes(target, -1, -2), **options)
    if class_weights is not None:
        losses = losses * (class_weights if pooled else class_weights[..., None, :])
    if ignore_background and classes > 1:
        losses = losses[..., 1:]
    if class_reduction == "none":
        return losses
    return np.sum(losses, axis=-1) / (losses.shape[-1] if class_reduction == "mean" else 1)


def _of_logits(formula: Formula, prediction: Array, **others: Any) -> Array:
    return formula(probabilities(prediction), **others)


def segmentation_forms(formula: Formula, **further: Input) -> dict[str, Form]:
    """For a formula of probabilities."""
    others = {"target": fixed(DISTRIBUTIONS).along(*_AXES), **further}
    return {
        "logits": Form(partial(_of_logits, formula), prediction=differentiable(LOGITS).along(*_AXES), **others),
        "probs": Form(formula, prediction=differentiable(PROBS).along(*_AXES), **others),
    }


SEGMENTATION_OPTIONS = {"target": ("hard", "soft"), "smooth": (None, 0.3), "ignore_background": (None, True)}
SMOOTH_EDGES = {"smooth": (0.0, 0.5, 2.0)}

LOSSES = [
    Loss(
        "multiclass_dice",
        Per.BATCH,
        segmentation_forms(multiclass_dice, class_weights=WEIGHTS.along("classes", optional=True)),
        options={
            **SEGMENTATION_OPTIONS,
            "alpha": (None, 0.3),
            "beta": (None, 0.7),
            "class_weights": (None, True),
            "class_reduction": (None, "sum", "none"),
            "pooled": (None, True),
        },
        edges={**SMOOTH_EDGES, "alpha": (0.25, 1.0), "beta": (0.75, 1.0)},
        of_softmax=True,
    )
]
