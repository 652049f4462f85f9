"""Budgets that are measured by running a formula. docs/budget.md explains the method."""

from collections.abc import Callable, Collection, Mapping
from typing import Literal

import numpy as np

from ..model.formats import FLOAT32, Array, Format
from ..worker.outputs import VALUE
from .estimate import MULTIPLIER, Estimate, Rules

Arrays = Mapping[str, Array]
# Gives the outputs for draws of the inputs, in the inputs' dtype. Each array has a first axis of draws.
# It nudges each of the formula's steps by up to the second argument, relatively.
Evaluate = Callable[[Arrays, float], Arrays]

DRAWS = 8  # with 4, about one element in 100,000 gets a budget that a right kernel exceeds, by luck alone
NUDGE = 8  # roundings of each input and step
HALF_NUDGE = 4  # in half precision, where a step is worked out in float32 and rounded once
SPARE = 9 / 8  # the draws find the far side of a kink only roughly
OWN_ROUNDING = 2  # times the float32 run's usual error, for each rounding of a nudge
LEAST_NUDGE = 1e-150  # whose square float64 still holds


@np.errstate(all="ignore")
def measured(
    evaluate: Evaluate, inputs: Arrays, nudged: Collection[str], rules: Rules, has_kinks: bool = True
) -> dict[str, Estimate]:
    """Each output's exact value and error unit. Only the inputs named in `nudged` may be moved."""
    format = rules.format
    nudge = (HALF_NUDGE if format.half else NUDGE) * format.u
    input_nudge = NUDGE * format.u_sum  # no implementation rounds an input again to half precision
    exact = evaluate({name: each[None] for name, each in inputs.items()}, 0)
    if rules.exact_only:
        return {name: Estimate(value, np.zeros_like(value)) for name, (value,) in exact.items()}
    up, down = (evaluate(_draws(inputs, nudged, way * input_nudge, format), way * nudge) for way in (1, -1))
    own = _own_rounding(evaluate, _draws(inputs, nudged, 2.0**-12, format), format)
    intervals = {name: _interval(each[0], np.concatenate((up[name], down[name]))) for name, each in exact.items()}
    estimates = {}
    for name, (value,) in exact.items():
        low, high = intervals[name]
        centre = value if name == VALUE else _between_slopes(value, low, high, format)
        reach = np.nan_to_num(np.maximum(high - centre, centre - low), posinf=0)
        if has_kinks and value.size and value.ndim > exact[VALUE][0].ndim:
            reach += _shares_a_kink(value, low, high) * 4 * nudge * _steepest(intervals)
        error = SPARE * reach + OWN_ROUNDING * own[name] * nudge / FLOAT32.u
        estimates[name] = Estimate(centre, error / MULTIPLIER + rules.u * np.abs(centre))
    return estimates


def _draws(inputs: Arrays, nudged: Collection[str], nudge: float, format: Format) -> Arrays:
    """With their opposites, any three inputs meet in every combination of signs: an element's worst case."""
    draws = {name: np.broadcast_to(array, (DRAWS, *array.shape)) for name, array in inputs.items()}
    for number, name in enumerate(nudged):
        array = inputs[name]
        signs = np.random.Generator(np.random.PCG64(number // 3)).choice([-1.0, 1.0], (DRAWS, *array.shape))
        signs[np.arange(DRAWS) & number % 3 != 0] *= -1
        step = nudge * np.abs(array) + np.sign(nudge) * max(format.tiny, LEAST_NUDGE)
        draws[name] = np.where(np.isfinite(array), array + signs * step, array)
    return draws


def _own_rounding(evaluate: Evaluate, draws: Arrays, format: Format) -> Arrays:
    """How far the function in float32 usually is from itself in float64. One draw may round across a kink."""
    # In Fortran's order NumPy adds up a row one term at a time, as some kernels do, though never in half precision.
    order: Literal["C", "F"] = "C" if format.half else "F"
    narrow = {name: each.astype(np.float32, order) if each.dtype.kind == "f" else each for name, each in draws.items()}
    wide = evaluate({name: each.astype(draws[name].dtype) for name, each in narrow.items()}, 0)
    errors = {name: np.nan_to_num(np.abs(each - wide[name]), posinf=0) for name, each in evaluate(narrow, 0).items()}
    return {name: np.sort(each, axis=0)[-2] for name, each in errors.items()}


def _interval(exact: Array, moved: Array) -> tuple[Array, Array]:
    """The least and the most that the nudges make of an output."""
    moved = np.where(np.isfinite(moved), moved, exact)
    return np.fmin(moved.min(0), exact), np.fmax(moved.max(0), exact)


def _between_slopes(exact: Array, low: Array, high: Array, format: Format) -> Array:
    """The gradient or, at a kink, the middle of its two sides. In half precision a smooth one is as lopsided."""
    jumps = np.abs(low + high - 2 * exact) > format.u**0.25 * np.maximum(-low, high)
    return exact if format.half else np.where(jumps, (low + high) / 2, exact)


def _shares_a_kink(exact: Array, low: Array, high: Array) -> Array:
    """For each row. Perhaps just one draw crossed it, and one draw does not show the rounding on the far side."""
    width, lean = (np.nan_to_num(each, posinf=0) for each in (high - low, np.abs(low + high - 2 * exact)))
    return lean.sum(-1, keepdims=True) > width.sum(-1, keepdims=True) / 4


def _steepest(intervals: Mapping[str, tuple[Array, Array]]) -> Array:
    """Each row's largest slope, by any input and on either side of a kink."""
    ends = [end for name, interval in intervals.items() if name != VALUE for end in interval]
    return np.nan_to_num(np.abs(ends), posinf=0).max((0, -1))[..., None]
