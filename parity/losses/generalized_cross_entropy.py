"""(1 - p ** q) / q, of the label's probability p. It nears cross-entropy as q nears 0."""

from __future__ import annotations

import autograd.numpy as np

from .loss import LABELS, PROBS, Array, Form, Loss, Per, differentiable

Q = 0.5


def generalized_cross_entropy(prediction: Array, target: Array, q: float = Q) -> Array:
    p = np.where(target == 0, 1, prediction)  # the slope at another class's 0 would be infinite
    return np.sum(target * (1 - p**q), axis=-1) / q


LOSSES = [
    Loss(
        "generalized_cross_entropy",
        Per.ROW,
        {"probs": Form(generalized_cross_entropy, prediction=differentiable(PROBS), target=LABELS)},
        options={
            "layout": ("matrix", "sequence", "vector"),
            "target_dtype": ("natural", "int32", "float"),
            "q": (None, 0.7),
        },
        edges={"q": (0.125, 0.875)},
    )
]
