"""Turns a family's logits into the inputs of a linear layer that gives them."""

import numpy as np

from ..model import portable
from ..model.formats import Array
from .draft import Draft

MOST_LOGITS = 1 << 20  # the weight is larger still


def layer_inputs(draft: Draft, features: int) -> dict[str, Array]:
    """The product of the first two is the draft's scores, if there are enough features. The bias adds to that.

    One factor has orthonormal rows, so that every feature counts and none has to cancel another.
    """
    tall, rank = draft.rows > draft.columns, min(draft.shape)
    features = features or (rank + 3 if rank < 32 else 2 * rank)
    drawn = draft.normal(*sorted((rank, features)))
    basis = _orthonormal(drawn) if rank <= features else _orthonormal(drawn).T
    scores = draft.scores if tall else draft.scores.T
    mixed = np.zeros((len(scores), features))
    for column, direction in zip(scores.T, basis, strict=True):  # a matrix product's last bits differ between CPUs
        mixed += column[:, None] * direction
    hidden, weight = (mixed, basis) if tall else (basis, mixed)
    arrays = {"hidden": hidden, "linear_weight": weight, "linear_bias": draft.normal(draft.columns)}
    return {name: np.ascontiguousarray(draft.format.round(array)) for name, array in arrays.items()}


def _orthonormal(rows: Array) -> Array:
    """By Gram and Schmidt, in place."""
    for number, row in enumerate(rows):
        row /= np.sqrt(portable.row_sums(row * row))
        later = rows[number + 1 :]
        later -= portable.row_sums(later * row) * row
    return rows
