"""The logistic loss of a score against a target of -1 or 1: log(1 + exp(-target * score))."""

from __future__ import annotations

from .hinge import against_signs
from .loss import Array, Loss, Per
from .steps import softplus


def soft_margin(prediction: Array, target: Array) -> Array:
    return softplus(-target * prediction)


LOSSES = [Loss("soft_margin", Per.ELEMENT, against_signs(soft_margin), rounds_at=1.0)]
