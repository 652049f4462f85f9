"""One minus the cosine of the angle between each row of the prediction and that row of the target."""

from __future__ import annotations

from .cosine_similarity import cosine_similarity
from .loss import DIRECTIONS, MASK, Array, Form, Loss, Per, differentiable
from .steps import masked


def cosine_distance(prediction: Array, target: Array, where: Array = None, eps: float = 0.0) -> Array:
    return 1 - cosine_similarity(masked(prediction, where), masked(target, where), eps)


_ROWS = differentiable(DIRECTIONS)

LOSSES = [
    Loss(
        "cosine_distance",
        Per.ROW,
        {"values": Form(cosine_distance, prediction=_ROWS, target=_ROWS, where=MASK)},
        options={
            "eps": (None, 0.0625),
            "where": (None, True),
            "layout": ("matrix", "sequence", "channels", "columns", "vector"),
        },
        edges={"eps": (0.0, 0.5)},
    )
]
