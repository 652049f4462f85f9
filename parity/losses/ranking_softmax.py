"""The cross-entropy of a list's scores against its items' relevance: -sum(weights * target * log_softmax(scores))."""

from __future__ import annotations

from .loss import DISTRIBUTIONS, LOGITS, MASK, WEIGHTS, Array, Form, Loss, Per, differentiable, fixed
from .steps import among, entropy, log_softmax, masked


def ranking_softmax(prediction: Array, target: Array, where: Array = None, item_weights: Array = None) -> Array:
    relevance = masked(target if item_weights is None else target * item_weights, where)
    return entropy(relevance, log_softmax(among(prediction, where)))


_FORM = Form(
    ranking_softmax, prediction=differentiable(LOGITS), target=fixed(DISTRIBUTIONS), where=MASK, item_weights=WEIGHTS
)

LOSSES = [
    Loss(
        "ranking_softmax",
        Per.ROW,
        {"logits": _FORM},
        options={
            "target": ("soft", "hard"),
            "target_dtype": ("natural", "int32", "bool"),
            "layout": ("matrix", "sequence", "vector"),
            "column": (False,),
            "where": (None, True),
            "item_weights": (None, True),
        },
        rounds_at=1.0,
        of_softmax=True,
    )
]
