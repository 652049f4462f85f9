"""torch takes a row's labels as a list of class numbers that ends at the first -1."""

import numpy as np

from ..errors import ParityError
from ..model.formats import Array

END = -1


def as_lists(target: Array) -> Array:
    """From a 1 for each label. The labels fall, and the other classes follow the end, where they must not count."""
    classes = target.shape[-1]
    ordered = classes - 1 - np.argsort(-target[..., ::-1], axis=-1, kind="stable")
    return np.where(np.arange(classes) == target.sum(-1, keepdims=True), END, ordered)


def from_lists(lists: Array) -> Array:
    """The inverse of `as_lists`."""
    lists = np.atleast_1d(lists)
    classes = lists.shape[-1]
    if (stray := lists[~np.isin(lists, np.arange(END, classes))]).size:
        raise ParityError(f"label {stray[0]} is neither {END} nor one of the {classes} classes")
    counted = np.logical_and.accumulate(lists != END, axis=-1)
    target = np.zeros(lists.shape)
    np.add.at(target, (*np.nonzero(counted)[:-1], lists[counted].astype(int)), 1)
    if (target > 1).any():
        raise ParityError("a row lists a label twice")
    return target
