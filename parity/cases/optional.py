"""Draws the masks and weights that a call may pass by keyword."""

import zlib

import numpy as np

from ..losses.loss import MASK
from ..model.case import Case
from ..model.formats import Array

EMPTY_ROW = 4


def with_optional_inputs(case: Case, seed: int) -> Case:
    """With each that an option asks for, and that the case does not have yet."""
    asked = (name for name, each in case.form.inputs.items() if each.optional and case.options.get(name))
    drawn = {name: _drawn(case, name, seed) for name in asked if name not in case.inputs}
    if not drawn:
        return case
    own = {name: array for name, array in case.inputs.items() if name in case.form.inputs}
    return case._replace(inputs=own | drawn | dict(case.inputs))


def _drawn(case: Case, name: str, seed: int) -> Array:
    stated = case.form.inputs[name]
    random = np.random.Generator(np.random.PCG64([seed, zlib.crc32(f"{case.loss}/{case.family}/{name}".encode())]))
    uniform = random.random([case.lengths[axis] for axis in stated.axes] or case.prediction.shape)
    return _mask(case, uniform < 0.7) if stated == MASK else case.format.round(0.25 + 3 * uniform)


def _mask(case: Case, kept: Array) -> Array:
    """One row of a matrix keeps nothing, as padding does. A row that must have a direction keeps its largest number."""
    if case.form.prediction.domain.zero_rows:
        if case.options.layout == "matrix":
            kept[EMPTY_ROW : EMPTY_ROW + 1] = False
    else:
        for name in case.differentiable:
            largest = np.abs(case.inputs[name]).argmax(case.options.axis, keepdims=True)
            np.put_along_axis(kept, largest, True, case.options.axis)
    return kept.astype(float)
