"""The squared logarithmic error: (log(1 + prediction) - log(1 + target)) ** 2."""

from __future__ import annotations

import autograd.numpy as np

from .loss import NON_NEGATIVE, Array, Domain, Form, Loss, Per, differentiable, fixed

_PREDICTION = differentiable(Domain(low=-0.5))  # a model may predict below 0, and the logarithm's pole is at -1


def squared_logarithmic_error(prediction: Array, target: Array) -> Array:
    return (np.log1p(prediction) - np.log1p(target)) ** 2


LOSSES = [
    Loss(
        "msle",
        Per.ELEMENT,
        {"values": Form(squared_logarithmic_error, prediction=_PREDICTION, target=fixed(NON_NEGATIVE))},
    )
]
