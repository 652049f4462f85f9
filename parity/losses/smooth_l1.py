"""Huber's loss divided by its threshold `beta`, so that far from 0 its slope is that of the absolute error."""

from __future__ import annotations

from .huber import huber
from .l1 import absolute_error
from .loss import EXTENDED_REALS, Array, Form, Loss, Per, differentiable, fixed


def smooth_l1(prediction: Array, target: Array, beta: float = 1.0) -> Array:
    return huber(prediction, target, beta) / beta if beta else absolute_error(prediction, target)


LOSSES = [
    Loss(
        "smooth_l1",
        Per.ELEMENT,
        {"values": Form(smooth_l1, prediction=differentiable(EXTENDED_REALS), target=fixed(EXTENDED_REALS))},
        options={"beta": (None, 0.1, 2.5, 0.0)},
        edges={"beta": (0.5, 2.0)},
    )
]
