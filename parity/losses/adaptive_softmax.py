"""Cross-entropy in two steps: a head chooses a frequent class or a cluster, and a narrower layer chooses within that.

The head's last two classes stand for the clusters, of the middle classes and of the rare ones.
"""

from __future__ import annotations

import autograd.numpy as np
from autograd.tracer import getval

from .loss import COUNTS, REALS, Array, Form, Input, Loss, Per, Role, differentiable

CLUSTERS = 2


def _layer(inputs: Array, weight: Array) -> Array:
    return np.matmul(inputs, np.swapaxes(weight, -1, -2))


def _surprisal(logits: Array, labels: Array) -> Array:
    """It is 0 in a row whose label is none of these classes."""
    is_label = labels[..., None] == np.arange(logits.shape[-1])
    gaps = logits - np.max(getval(logits), axis=-1, keepdims=True)
    return np.sum(is_label * (np.log(np.sum(np.exp(gaps), axis=-1))[..., None] - gaps), axis=-1)


def adaptive_softmax(
    hidden: Array,
    head_weight: Array,
    middle_projection: Array,
    middle_weight: Array,
    rare_projection: Array,
    rare_weight: Array,
    target: Array,
    head_bias: Array = None,
) -> Array:
    first_middle = head_weight.shape[-2] - CLUSTERS
    first_rare = first_middle + middle_weight.shape[-2]
    head = _layer(hidden, head_weight)
    head = head if head_bias is None else head + head_bias[..., None, :]
    return (
        _surprisal(head, np.minimum(target, first_middle) + (target >= first_rare))
        + _surprisal(_layer(_layer(hidden, middle_projection), middle_weight), target - first_middle)
        + _surprisal(_layer(_layer(hidden, rare_projection), rare_weight), target - first_rare)
    )


_REALS = differentiable(REALS)
_FORM = Form(
    adaptive_softmax,
    hidden=_REALS.along("rows", "features"),
    head_weight=_REALS.along("classes", "features"),
    middle_projection=_REALS.along("middle features", "features"),
    middle_weight=_REALS.along("middle classes", "middle features"),
    rare_projection=_REALS.along("rare features", "features"),
    rare_weight=_REALS.along("rare classes", "rare features"),
    target=Input(Role.INTEGERS, COUNTS).along("rows"),
    head_bias=_REALS.along("classes", optional=True),
)

LOSSES = [
    Loss(
        "adaptive_softmax",
        Per.ROW,
        {"values": _FORM},
        {"head_bias": (None, True), "weights": ("none",), "precision": ("plain",)},
    )
]
