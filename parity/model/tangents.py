"""The directions along which second and forward derivatives are taken."""

from itertools import combinations

import numpy as np

from ..losses import LOSSES
from ..losses.loss import PROBS, Domain
from ..worker.outputs import FORWARD, SECOND
from .case import Case
from .formats import Array

# Uneven, of both signs, and no multiple of the upstream gradient.
PATTERN = np.array([9, -5, 14, 6, -11, -7, 13, 8, -15, 10, -12]) / 16
LEAST_ROOM = 2.0**-60  # float32 can hardly square less
GAP_OF_EQUALS = 2.0**-20  # about the `eps` that frameworks add to a distance


def tangents(case: Case) -> dict[str, Array]:
    """By input. Only a case of a second or forward derivative has any."""
    if case.options.derivative not in (SECOND, FORWARD):
        return {}
    directions = {}
    for number, name in enumerate(case.differentiable):
        array = case.inputs[name]
        pattern = np.resize(np.roll(PATTERN, 3 * number), array.shape)
        room = _room(array, case.form.inputs[name].domain)
        if LOSSES[case.loss].of_differences and LOSSES[case.loss].by_row and len(case.differentiable) > 1:
            room = np.minimum(room, _gap(case))
        directions[name] = np.where(room > LEAST_ROOM, pattern * power_of_two(room), 0)
    return directions


def _room(array: Array, domain: Domain) -> Array:
    """How far each element can move before the loss looks different. It stays inside its domain."""
    if domain.kind == PROBS.kind:
        return np.asarray(np.minimum(array, 1 - array))
    if domain.low >= 0:
        return array
    if domain.kind != "values":
        return np.ones_like(array)
    largest = np.abs(array).max(-1, keepdims=True, initial=0)
    return np.asarray(largest if not domain.zero_rows else np.where((largest > 0) & (largest < 1), largest, 1))


def _gap(case: Case) -> Array:
    """Between the nearest two inputs in each row. A distance bends at that scale."""
    pairs = combinations((case.inputs[name] for name in case.differentiable), 2)
    gaps = [np.abs(first - second).max(-1, keepdims=True, initial=0) for first, second in pairs]
    return np.asarray(np.where(np.equal(gaps, 0), GAP_OF_EQUALS, gaps).min(0))


def power_of_two(sizes: Array) -> Array:
    """The next one down. It scales a number without rounding it."""
    return np.ldexp(1.0, np.frexp(sizes)[1] - 1)
