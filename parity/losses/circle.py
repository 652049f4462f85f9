"""Circle loss: each row's similarities to its own group should pass 1 - margin, and the others stay below the margin.

A similarity is the dot product of two embeddings. The gradient also goes through each pair's weight, as Keras's does.
"""

from __future__ import annotations

from typing import Any

import autograd.numpy as np
from autograd.tracer import getval

from .loss import GROUPS, UNIT_ROWS, Array, Form, Loss, Per, differentiable
from .steps import softplus

GAMMA, MARGIN = 80.0, 0.4


def sides_of(target: Array, ref_labels: Array = None, remove_diagonal: bool = True) -> Array:
    """For each row and reference: 1 if their labels are the same, -1 if not, and 0 if the pair is left out."""
    is_same = target[:, None] == (target if ref_labels is None else ref_labels)
    return np.where(is_same, 1 - remove_diagonal * np.eye(*is_same.shape), -1)


def has_both_sides(sides: Array) -> Array:
    """For each row. Any other row has a loss of 0."""
    return np.any(sides > 0, axis=-1) & np.any(sides < 0, axis=-1)


def _log_sum_exp(x: Array, among: Array) -> Array:
    """It is 0 for a row of no elements."""
    is_empty = ~np.any(among, axis=-1)
    largest = np.where(is_empty, 0, np.max(getval(x), axis=-1, where=among, initial=-np.inf))
    return largest + np.log(np.sum(np.exp(np.where(among, x - largest[..., None], -np.inf)), axis=-1) + is_empty)


def of_exponents(own: Array, others: Array, sides: Array) -> Array:
    """Each pair takes its exponent from `own` or from `others`, by its side."""
    loss = softplus(_log_sum_exp(own, sides > 0) + _log_sum_exp(others, sides < 0))
    return np.where(has_both_sides(sides), loss, 0)


def of_similarities(similarities: Array, sides: Array, gamma: float = GAMMA, margin: float = MARGIN) -> Array:
    own = gamma * np.maximum(1 + margin - similarities, 0) * (1 - margin - similarities)
    others = gamma * np.maximum(similarities + margin, 0) * (similarities - margin)
    return of_exponents(own, others, sides)


def circle(
    prediction: Array,
    target: Array,
    ref_embeddings: Array = None,
    ref_labels: Array = None,
    remove_diagonal: bool = True,
    **options: Any,
) -> Array:
    """The references are the rows themselves, unless others are given."""
    similarities = np.dot(prediction, np.transpose(prediction if ref_embeddings is None else ref_embeddings))
    return of_similarities(similarities, sides_of(target, ref_labels, remove_diagonal), **options)


_FORM = Form(
    circle,
    prediction=differentiable(UNIT_ROWS).along("rows", "features"),
    target=GROUPS.along("rows"),
    ref_embeddings=differentiable(UNIT_ROWS).along("references", "features", optional=True),
    ref_labels=GROUPS.along("references", optional=True),
)

LOSSES = [
    Loss(
        "circle",
        Per.ROW,
        {"embeddings": _FORM},
        options={
            "gamma": (None, 4.0),
            "margin": (None, 0.25),
            "remove_diagonal": (None, False),
            "ref_embeddings": (None, True),
            "ref_labels": (None, True),
        },
        edges={"gamma": (0.5, 256.0), "margin": (0.0, 0.5)},
    )
]
