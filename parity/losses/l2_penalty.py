"""Half the sum of the squares of one array, such as a layer's weights."""

from __future__ import annotations

import autograd.numpy as np

from .loss import EXTENDED_REALS, Array, Form, Loss, Per, differentiable


def l2_penalty(prediction: Array) -> Array:
    return np.sum(prediction * (prediction / 2), axis=-1)


LOSSES = [
    Loss(
        "l2_penalty",
        Per.ROW,
        {"values": Form(l2_penalty, prediction=differentiable(EXTENDED_REALS))},
        options={"pool": ("batch", "row"), "weights": ("none",)},
    )
]
