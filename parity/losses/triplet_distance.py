"""The triplet margin loss under a distance of the caller's: the Euclidean, the Manhattan or a one-sided one."""

from __future__ import annotations

import autograd.numpy as np

from .loss import REALS, Array, Form, Formula, Loss, Per, differentiable
from .steps import norm
from .triplet_margin import hinge

# Of the difference of two embeddings. The last one tells which of them came first.
LENGTHS: dict[str, Formula] = {
    "euclidean": norm,
    "manhattan": lambda difference: norm(difference, 1),
    "one_sided": lambda difference: np.sum((difference > 0) * difference, axis=-1),  # at 0, the slope of a ReLU
}


def triplet_distance(
    anchor: Array, positive: Array, negative: Array, distance: str = "euclidean", margin: float = 1, swap: bool = False
) -> Array:
    return hinge(LENGTHS[distance], anchor, positive, negative, margin, swap)


_EMBEDDINGS = differentiable(REALS)

LOSSES = [
    Loss(
        "triplet_distance",
        Per.ROW,
        {"values": Form(triplet_distance, anchor=_EMBEDDINGS, positive=_EMBEDDINGS, negative=_EMBEDDINGS)},
        options={
            "distance": (None, *LENGTHS),
            "margin": (None, 0.3),
            "swap": (None, True, False),
            "precision": ("plain",),  # what autocast does is up to the distance
        },
        edges={"margin": (0.25, 2.0)},
        of_differences=True,
    )
]
