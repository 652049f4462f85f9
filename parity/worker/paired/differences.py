"""The gradients of a NumPy reference, by differences in float64."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np

from ..outputs import gradient_of
from ..runtime import Tensors, cycled
from .order import DOUBT

STEP = 2.0**-22  # of an element's size
MOST_ELEMENTS, FEWEST_ELEMENTS = 24, 6  # of each input
WORK = 1 << 17  # elements of an input, times how many of them are moved
ROUNDING = 16 * 2.0**-53


def by_differences(
    forward: Callable[..., Any], arrays: Tensors, names: tuple[str, ...], upstream: Any, lot: int
) -> tuple[Any, Tensors]:
    """The value, and by output each gradient and its doubt. The elements that `lot` leaves out are NaN."""

    def called(**moved: Any) -> Any:
        inputs = {**arrays, **moved}
        return np.array(forward(**{name: np.copy(x) if np.ndim(x) else x for name, x in inputs.items()}), float)

    value, outputs = called(), {}
    seed = cycled(upstream, value.shape)
    rounding = ROUNDING * np.abs(seed * np.maximum(np.abs(value), 1)).max(initial=0)  # a small loss may be a difference
    for name in names:
        array = arrays[name]
        slopes, doubts = np.full(array.shape, np.nan), np.zeros(array.shape)
        least = 2.0**-10 * (np.abs(array[np.isfinite(array)]).max(initial=0) or 2.0**-10)
        for index in _sample(array.size, lot):
            step, sides = STEP * max(abs(array.flat[index]), least), []
            for way in (step, -step):
                moved = np.array(array, order="C")
                moved.flat[index] += way
                sides.append(np.sum(seed * (called(**{name: moved}) - value)) / way)
            slopes.flat[index] = np.mean(sides)
            doubts.flat[index] = abs(sides[0] - sides[1]) + rounding / step
        outputs[gradient_of(name)], outputs[DOUBT + gradient_of(name)] = slopes, doubts
    return value, outputs


def _sample(size: int, lot: int) -> Any:
    """Both ends, and others in between."""
    count = min(MOST_ELEMENTS, max(WORK // max(size, 1), FEWEST_ELEMENTS))
    if size <= count:
        return range(size)
    return np.unique([0, size - 1, *np.random.Generator(np.random.PCG64(lot)).integers(size, size=count - 2)])
