"""log(cosh(prediction - target))."""

from __future__ import annotations

import autograd.numpy as np

from .loss import REALS, Array, Form, Loss, Per, differentiable, fixed
from .steps import magnitude, softplus


def log_cosh(prediction: Array, target: Array) -> Array:
    error = prediction - target
    near = magnitude(error) < 1
    small = np.where(near, error, 0)  # a branch that is not taken must stay finite too
    size = magnitude(error)
    return np.where(near, np.log1p(2 * np.sinh(small / 2) ** 2), size + softplus(-2 * size) - np.log(2))


LOSSES = [
    Loss(
        "log_cosh",
        Per.ELEMENT,
        {"values": Form(log_cosh, prediction=differentiable(REALS), target=fixed(REALS))},
        rounds_at=1.0,
        of_differences=True,
    )
]
