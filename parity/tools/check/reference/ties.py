"""Gradients at a tie, where the function may share the slope out otherwise than the reference does."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ....oracles.comparison import usage
from ....oracles.expectation import Span
from ....runs.record import Problem
from ....worker.outputs import is_derivative
from ....worker.wire import Output
from .truth import Truth

JUMP = 1 / 8  # of an output's largest element, from which its nudges have met a kink
REACHED = 1 / 2  # of the way to the answer; one nudge cannot take the far side of both a maximum and a minimum


def meets_a_kink(truth: Truth) -> bool:
    every = (np.nan_to_num(truth.draws(name), posinf=0, neginf=0) for name in truth.exact if is_derivative(name))
    return any(np.ptp(draws, 0).max() > JUMP * np.abs(draws).max() for draws in every)


@np.errstate(all="ignore")
def is_a_blend(truth: Truth, outputs: Mapping[str, Output], spans: Sequence[Span], wrong: Collection[str]) -> bool:
    """Whether the wrong elements are tied ones that no nudge let win, as when 37 equal maxima get 1/37 each.

    An element that did jump must lie between its slopes. And some nudge must go the answer's way about as far as it.
    """
    if not truth.moved or not all(map(is_derivative, wrong)):
        return False
    distance, reached = 0.0, np.zeros(1 + len(truth.moved))
    for span in (span for span in spans if span.output in wrong):
        draws, actual = truth.draws(span.output).reshape(len(reached), -1), outputs[span.output].array.ravel()
        known = np.isfinite(span.budget)
        draws, departure = draws[:, known], (actual - span.exact)[known]
        widths, is_wrong = np.ptp(draws, 0), usage(actual, span)[known] > 1
        jumped = widths > JUMP * np.abs(draws).max()
        if not jumped.any() or (jumped & is_wrong).any() or np.abs(departure).max() > 2 * widths.max():
            return False
        distance += departure @ departure
        reached += (draws - draws[0]) @ departure
    return bool(reached.max() >= REACHED * distance)


@np.errstate(all="ignore")
def spoilt_total(truth: Truth, name: str, output: Output) -> Problem | None:
    """Each element may take either side's slope, but a total that is the same on all sides must hold."""
    draws = truth.draws(name)
    widths, slack = np.ptp(draws, 0), truth.rounding(name, output.dtype) + truth.own.get(name, 0)
    for axis in range(widths.ndim):
        totals, jumps = draws.sum(axis + 1), widths.max(axis)
        is_kept = (jumps > JUMP * np.abs(draws).max()) & (np.ptp(totals, 0) < jumps / 64)
        actual = output.array.sum(axis, dtype=float)
        if (spoilt := is_kept & (np.abs(actual - totals[0]) > jumps / 4 + slack.sum(axis))).any():
            index = spoilt.argmax()
            told = f"adds up to {actual.flat[index]:.4g} along axis {axis}, not to {totals[0].flat[index]:.4g}"
            return Problem("bias", f"at a tie the {name} {told}, which it does however the tie is broken", name)
    return None
