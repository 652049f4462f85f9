"""NT-Xent: the mean cross-entropy of each pair of rows with one label, against the first row's other-labelled pairs.

A pair's logit is its cosine similarity over the temperature.
"""

from __future__ import annotations

import autograd.numpy as np
from autograd.tracer import getval

from .loss import DIRECTIONS, GROUPS, Array, Form, Loss, Per, differentiable
from .steps import norm, softplus


def ntxent(embeddings: Array, target: Array, temperature: float = 0.07, eps: float = 0.0) -> Array:
    """A row's length is taken to be at least `eps`."""
    units = embeddings / np.maximum(norm(embeddings), eps)[..., None]
    logits = np.matmul(units, np.swapaxes(units, -1, -2)) / temperature
    labels = getval(target)
    negative = labels[..., :, None] != labels[..., None, :]
    positive = ~negative & ~np.eye(labels.shape[-1], dtype=bool)
    contested = np.any(negative, axis=-1, keepdims=True)  # without negatives, a pair's loss is 0
    largest = np.max(getval(logits), axis=-1, keepdims=True, where=negative, initial=-2 / temperature)
    mass = np.sum(np.exp(np.where(negative, logits - largest, -np.inf)), axis=-1, keepdims=True)
    losses = np.where(positive & contested, softplus(largest - logits + np.log(np.where(contested, mass, 1))), 0)
    pairs = np.sum(positive, axis=(-1, -2)).astype(logits.dtype)
    return np.sum(np.sum(losses, axis=-1), axis=-1) / pairs


_FORM = Form(ntxent, embeddings=differentiable(DIRECTIONS).along("rows", "features"), target=GROUPS.along("rows"))

LOSSES = [
    Loss(
        "ntxent",
        Per.BATCH,
        {"values": _FORM},
        options={"temperature": (None, 0.6)},
        edges={"temperature": (0.015625, 0.5, 1.0)},
    )
]
