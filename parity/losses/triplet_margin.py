"""The triplet margin loss: an anchor should be nearer to its positive than to its negative, by a margin."""

from __future__ import annotations

import autograd.numpy as np

from .loss import REALS, Array, Form, Formula, Loss, Per, differentiable
from .steps import norm


def hinge(length: Formula, anchor: Array, positive: Array, negative: Array, margin: float, swap: bool) -> Array:
    """With `swap`, the negative is measured from the nearer of the other two."""
    near, far = length(anchor - positive), length(anchor - negative)
    if swap:
        far = np.minimum(far, length(positive - negative))
    return np.maximum(near - far + margin, 0)


def triplet_margin(
    anchor: Array, positive: Array, negative: Array, margin: float = 1, p: float = 2, eps: float = 0, swap: bool = False
) -> Array:
    return hinge(lambda difference: norm(difference + eps, p), anchor, positive, negative, margin, swap)


_EMBEDDINGS = differentiable(REALS)

LOSSES = [
    Loss(
        "triplet_margin",
        Per.ROW,
        {"values": Form(triplet_margin, anchor=_EMBEDDINGS, positive=_EMBEDDINGS, negative=_EMBEDDINGS)},
        options={"margin": (None, 0.3), "p": (None, 1, 3), "eps": (None, 0.0, 0.01), "swap": (None, True, False)},
        edges={"margin": (0.25, 2.0), "p": (1.5, 4.0), "eps": (0.125,)},
        of_differences=True,
    )
]
