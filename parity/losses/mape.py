"""The absolute percentage error: 100 * |prediction - target| / |target|."""

from __future__ import annotations

import autograd.numpy as np

from .loss import REALS, Array, Form, Loss, Per, differentiable, fixed
from .steps import magnitude


def percentage_error(prediction: Array, target: Array, eps: float = 0.0) -> Array:
    """The target's magnitude is taken to be at least `eps`."""
    return 100 * magnitude(prediction - target) / np.maximum(magnitude(target), eps)


LOSSES = [
    Loss("mape", Per.ELEMENT, {"values": Form(percentage_error, prediction=differentiable(REALS), target=fixed(REALS))})
]
