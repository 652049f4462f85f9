"""Slopes of the reference, by differences in float64.

Each is found twice, from points that leave out the input itself. On a kink those are the slopes of its two sides.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..model.formats import Array
from ..model.tangents import power_of_two

STEP = 2.0**-21  # of an input's scale: a few roundings of float32
SCALE_OF_GUARDS = 2.0**-19  # its steps stay clear of a clip at 1e-7
ROUNDING = 8 * 2.0**-53
AROUND, ABOVE = (-2, -1, 1, 2), (1, 2, 3, 4)  # the points, in steps
AT_A_POLE = 1e-2  # the share by which two slopes beside a pole differ, however near they come to it

Function = Callable[[Array], Array]


class Slope(NamedTuple):
    exact: Array
    doubt: Array  # how far the two slopes are apart
    rounding: Array

    @property
    def error(self) -> Array:
        return np.asarray(self.doubt + self.rounding)


def between(values: list[Array], step: Array | float, noise: Array | float) -> Slope:
    """From a function's values at the four points. `noise` bounds the rounding of terms that cancel in them."""
    first, second = (values[1] - values[0]) / step, (values[3] - values[2]) / step
    return Slope((first + second) / 2, np.abs(second - first), (ROUNDING * np.abs(values).max(0) + noise) / step)


def by_element(function: Function, array: Array, noise: Array) -> Slope:
    """For a function of which each element reads just that element of the array. The doubt is infinite at a pole.

    A small step sees a narrow bend, and a large one rounds less. So a larger one counts only where the
    smaller one saw no bend, and agrees with it.
    """
    usual = np.maximum(np.abs(array), 1)
    scales = np.sort([np.where(array != 0, np.abs(array), 1), usual * SCALE_OF_GUARDS, usual], 0)
    best, *larger = (_at_step(function, array, STEP * power_of_two(scale), noise) for scale in scales)
    for slope in larger:
        agrees = (best.doubt <= 4 * best.rounding) & (np.abs(slope.exact - best.exact) <= best.error + slope.error)
        is_surer = agrees & (slope.error < best.error)
        best = Slope(*np.where(is_surer | ~np.isfinite(best.exact), slope, best))
    return best


def one_column_at_a_time(function: Function, array: Array) -> Function:
    """Makes a function of whole rows fit for `by_element`."""

    def of_each(moved: Array) -> Array:
        columns = np.eye(array.shape[-1], dtype=bool)
        return np.stack([function(np.where(column, moved, array)) for column in columns], -1)

    return of_each


def _at_step(function: Function, array: Array, step: Array, noise: Array) -> Slope:
    """Where the function ends just below an element, as a logarithm does at 0, the points lie above it."""
    around = between([function(array + point * step) for point in AROUND], step, noise)
    if (is_defined := np.isfinite(around.exact)).all():
        return around
    above = between([function(array + point * step) for point in ABOVE], step, noise)
    at_a_pole = above.doubt > AT_A_POLE * np.abs(above.exact) + 4 * above.rounding
    above = above._replace(doubt=np.where(at_a_pole, np.inf, 2 * above.doubt))  # it is further from the element
    return Slope(*np.where(is_defined, around, above))
