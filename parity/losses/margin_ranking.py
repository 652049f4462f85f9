"""For a target of 1 the first score should exceed the second by a margin, and for -1 the other way round."""

from __future__ import annotations

import autograd.numpy as np

from .loss import REALS, SIGNS, Array, Form, Loss, Per, differentiable, fixed


def margin_ranking(first: Array, second: Array, target: Array, margin: float = 0) -> Array:
    return np.maximum(margin - target * (first - second), 0)


_SCORES = differentiable(REALS)

LOSSES = [
    Loss(
        "margin_ranking",
        Per.ELEMENT,
        {"values": Form(margin_ranking, first=_SCORES, second=_SCORES, target=fixed(SIGNS))},
        options={"margin": (None, 0.3)},
        edges={"margin": (-0.5, 0.0, 0.25, 2.0)},
        of_differences=True,
    )
]
