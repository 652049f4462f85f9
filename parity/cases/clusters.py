"""Draws the layers and the labels of an adaptive softmax, whose hidden states are a family's scores."""

import math

import numpy as np

from ..losses.adaptive_softmax import CLUSTERS
from ..losses.loss import Form
from ..model.case import Case
from ..model.formats import Array
from .draft import Draft, Family

# No two axes of a weight have one length, so code that confuses them is wrong.
LENGTHS = {"classes": 6, "middle features": 4, "middle classes": 8, "rare features": 3, "rare classes": 9}
LONGEST = 300  # rows or features. A measured budget does not hold for a longer product in every order of summation.


def can_take(family: Family) -> bool:
    """It needs a row for the head and for each cluster."""
    if family.group in ("fixture", "user"):
        return False
    return not family.shape or (family.shape[0] > CLUSTERS and max(family.shape) <= LONGEST)


def _ends(lengths: dict[str, int]) -> Array:
    """Of the frequent, the middle and the rare classes."""
    return np.cumsum([lengths["classes"] - CLUSTERS, lengths["middle classes"], lengths["rare classes"]])


def cluster_inputs(draft: Draft, form: Form) -> dict[str, Array]:
    """The first labels lie either side of each cutoff, and at both ends."""
    lengths = LENGTHS | {"features": draft.columns}
    shapes = {name: [lengths[axis] for axis in axes] for name, axes in form.axes.items() if "rows" not in axes}
    layers = {name: draft.format.round(draft.normal(*shape) / math.sqrt(shape[-1])) for name, shape in shapes.items()}
    frequent, middle, rare = _ends(lengths)
    edges = [frequent - 1, frequent, middle, middle - 1, rare - 1, 0][: draft.rows]
    labels = (draft.uniform(draft.rows) * rare).astype(np.int64)
    labels[: len(edges)] = edges
    return {"hidden": draft.rounded_prediction(), "target": labels, **layers}


def uses_every_layer(case: Case) -> bool:
    """Whether its labels are valid, and some lie in each cluster. torch gives an unused one's layers no gradient."""
    ends = _ends(case.lengths)
    parts = set(np.searchsorted(ends, case.target, side="right").tolist())
    return bool(ends[0] > 0) and parts - {0} == {1, 2}
