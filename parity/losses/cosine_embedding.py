"""For a target of 1 the loss is 1 - cos(first, second), and for -1 it is how far that cosine exceeds a margin."""

from __future__ import annotations

import autograd.numpy as np

from .cosine_similarity import cosine_similarity
from .loss import DIRECTIONS, SIGNS, Array, Form, Loss, Per, differentiable, fixed


def of_cosine(cosine: Array, target: Array, margin: float) -> Array:
    return np.where(target > 0, 1 - cosine, np.maximum(cosine - margin, 0))


def cosine_embedding(first: Array, second: Array, target: Array, margin: float = 0) -> Array:
    return of_cosine(cosine_similarity(first, second), target, margin)


_EMBEDDINGS = differentiable(DIRECTIONS)

LOSSES = [
    Loss(
        "cosine_embedding",
        Per.ROW,
        {"values": Form(cosine_embedding, first=_EMBEDDINGS, second=_EMBEDDINGS, target=fixed(SIGNS))},
        options={"margin": (None, 0.3, -0.3), "layout": ("matrix", "square", "vector")},
        edges={"margin": (0.0, 0.25, -1.0)},
    )
]
