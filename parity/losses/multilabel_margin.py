"""The sum of max(0, 1 + another class's score - a label's) over all such pairs, divided by the number of classes."""

from __future__ import annotations

import autograd.numpy as np

from .loss import LABEL_SETS, SCORES, Array, Form, Loss, Per, differentiable, fixed


def multilabel_margin(prediction: Array, target: Array) -> Array:
    """The target is 1 for each of a row's labels. The pairs are laid out as labels by other classes."""
    leads = prediction[..., None, :] - prediction[..., :, None]
    is_pair = target[..., :, None] > target[..., None, :]
    shortfalls = np.where(is_pair, np.maximum(1 + leads, 0), 0)
    return np.sum(np.sum(shortfalls, axis=-1), axis=-1) / prediction.shape[-1]


LOSSES = [
    Loss(
        "multilabel_margin",
        Per.ROW,
        {"scores": Form(multilabel_margin, prediction=differentiable(SCORES), target=fixed(LABEL_SETS))},
        options={"layout": ("matrix", "square", "vector")},
        most_columns=512,
    )
]
