"""The ways in which frameworks say where a sequence ends."""

import numpy as np

from ..errors import ParityError
from ..model.case import Case
from ..model.formats import Array


def zero_padded(case: Case) -> Case:
    is_padded = not case.target[~case.labels_counted].any()
    return case if is_padded else case.but(target=np.where(case.labels_counted, case.target, 0))


def with_every_frame(case: Case) -> Case:
    every = np.full(case.lengths["rows"], case.lengths["frames"])
    return case if np.array_equal(every, case.inputs["input_lengths"]) else case.but(input_lengths=every)


def paddings(case: Case, lengths: str) -> Array:
    """For the input of this name, 1 in each place that is padding and 0 in the others."""
    places = np.arange(case.lengths[case.form.inputs[lengths].counts])
    return np.asarray(places >= case.inputs[lengths][:, None], float)


def lengths_before(padding: Array, name: str) -> Array:
    """The inverse of `paddings`. `name` is what the caller calls the padding."""
    if padding.ndim != 2:
        raise ParityError(f"{name} has shape {padding.shape}, but it needs two axes")
    lengths = np.count_nonzero(padding == 0, axis=1)
    if not np.array_equal(padding, np.arange(padding.shape[1]) >= lengths[:, None]):
        raise ParityError(f"{name} must mark only the end of each row as padding")
    return np.asarray(lengths)


def in_rows(concatenated: Array, lengths: Array) -> Array:
    """Targets of these lengths, each padded with zeros."""
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu" or (lengths < 0).any() or lengths.sum() != len(concatenated):
        raise ParityError(f"target_lengths must list whole numbers that add up to the {len(concatenated)} labels")
    counted = np.arange(lengths.max(initial=0)) < lengths[:, None]
    rows = np.zeros(counted.shape, concatenated.dtype)
    rows[counted] = concatenated
    return rows
