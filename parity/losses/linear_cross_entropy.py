"""Cross-entropy of a linear layer's output, which fused kernels compute without holding all the logits."""

from __future__ import annotations

import autograd.numpy as np

from .cross_entropy import from_logits
from .loss import LABELS, REALS, Array, Form, Loss, Per, differentiable

CHUNK = 3  # rows, where a framework is told to work in chunks


def linear_cross_entropy(hidden: Array, linear_weight: Array, target: Array, linear_bias: Array = 0) -> Array:
    return from_logits(np.matmul(hidden, np.transpose(linear_weight)) + linear_bias, target)


_FORM = Form(
    linear_cross_entropy,
    hidden=differentiable(REALS).along("rows", "features"),
    linear_weight=differentiable(REALS).along("classes", "features"),
    target=LABELS.along("rows"),
    linear_bias=differentiable(REALS).along("classes", optional=True),
)

LOSSES = [
    Loss(
        "linear_cross_entropy",
        Per.ROW,
        {"logits": _FORM},
        {"linear_bias": (None, True), "ignore": (None, -100, 1), "smoothing": (0.0, 0.1), "precision": ("plain",)},
        head="cross_entropy",
    )
]
