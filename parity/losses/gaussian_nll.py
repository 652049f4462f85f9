"""The negative log-likelihood of a target under a Gaussian: (log(variance) + error^2 / variance) / 2.

The variance is taken to be at least `eps`, and `full` adds the constant.
"""

from __future__ import annotations

import math

import autograd.numpy as np

from .loss import NON_NEGATIVE, REALS, Array, Form, Loss, Per, differentiable, fixed

EPSILON = 1e-6


def of_variance(prediction: Array, target: Array, variance: Array, full: bool) -> Array:
    deviations = (prediction - target) / np.sqrt(variance)
    loss = (np.log(variance) + deviations * deviations) / 2
    return loss + math.log(2 * math.pi) / 2 if full else loss


def gaussian_nll(prediction: Array, target: Array, variance: Array, full: bool = False, eps: float = EPSILON) -> Array:
    return of_variance(prediction, target, np.maximum(variance, eps), full)


_FORM = Form(gaussian_nll, prediction=differentiable(REALS), target=fixed(REALS), variance=differentiable(NON_NEGATIVE))

LOSSES = [
    Loss(
        "gaussian_nll",
        Per.ELEMENT,
        {"values": _FORM},
        options={
            "full": (None, True, False),
            "eps": (None, 0.25),
            "variances": ("element", "row", "column", "class", "scalar"),
            "layout": ("matrix", "square", "sequence", "vector"),
        },
        edges={"eps": (0.0, 0.5, 2.0)},
        of_differences=True,
    )
]
