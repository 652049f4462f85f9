"""Holds one answer of the function against the truth."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from ....model.formats import FORMATS, Array
from ....oracles.comparison import usage
from ....oracles.expectation import Span
from ....runs.record import Problem
from ....worker.paired.order import GRADIENT
from ....worker.wire import Outcome, Output
from .numbers import SMALL
from .trials import VALUE_ONLY, Way
from .truth import Truth

Kind = Literal["right", "raises", "misfit", "not finite", "numbers", "modifies"]
JUMP = 1 / 8  # of an output's largest element, from which its nudges have met a kink


class Reading(NamedTuple):
    """Of one answer."""

    kind: Kind
    outcome: Outcome  # with zeros for a gradient that is missing
    usage: float = 0.0  # the largest error over budget
    wrong: frozenset[str] = frozenset()  # outputs
    spans: tuple[Span, ...] = ()
    problem: Problem | None = None


def read(truth: Truth, outcome: Outcome, way: Way, stable: bool = False) -> Reading:
    """`stable` holds it to what a stable reference would allow."""
    if outcome.error:
        problem = Problem("exception", f"{outcome.error}: {outcome.message}", where=outcome.where)
        return Reading("raises", outcome, np.inf, problem=problem)
    names = [name for name in truth.exact if way.context not in VALUE_ONLY or not name.startswith(GRADIENT)]
    if problem := next(_misfits(truth, outcome, names), None):  # type: ignore[assignment]
        return Reading("misfit", outcome, np.inf, problem=problem)
    outputs = {
        name: outcome.outputs.get(name) or Output(np.zeros(truth.exact[name].shape), "float32") for name in names
    }
    outcome = outcome._replace(outputs=outputs)
    spans = tuple(truth.span(name, each.array, _coarsest(truth, name, each), stable) for name, each in outputs.items())
    used = {span.output: float(usage(outputs[span.output].array.ravel(), span).max(initial=0)) for span in spans}
    wrong, most = frozenset(name for name, each in used.items() if each > 1), max(used.values())
    if wrong:
        return Reading("not finite" if most == np.inf else "numbers", outcome, most, wrong, spans)
    for name in names if truth.moved and SMALL in truth.trial.topics and not truth.precision.coarse else ():
        if name.startswith(GRADIENT) and (problem := _bad_mixture(truth, name, outputs[name])):  # type: ignore[assignment]
            return Reading("numbers", outcome, np.inf, frozenset([name]), spans, problem)
    return Reading("right", outcome, most, spans=spans)


def _coarsest(truth: Truth, name: str, output: Output) -> str:
    """The answer may round as the reference's own does."""
    native = truth.native.outputs.get(name) if truth.native else None
    dtypes = [each.dtype for each in (output, native) if each and each.dtype in FORMATS]
    return max(dtypes, key=lambda dtype: FORMATS[dtype].u, default=truth.trial.dtype)


def _misfits(truth: Truth, outcome: Outcome, names: list[str]) -> Iterator[Problem]:
    def has_gradients(outputs: object) -> bool:
        return any(name.startswith(GRADIENT) and name in outputs for name in names)  # type: ignore[operator]

    if has_gradients(truth.outcome.outputs) and not has_gradients(outcome.outputs):
        yield Problem("shape", "its result has no gradient, where the reference's has", GRADIENT)
    for name in names:
        output, wanted = outcome.outputs.get(name), truth.exact[name].shape
        if output is None:
            yield from [] if name.startswith(GRADIENT) else [Problem("shape", f"it returns no {name}", name)]
        elif output.array.shape != wanted:
            yield Problem("shape", f"the {name} has shape {output.array.shape}, not {wanted}", name)
        elif _is_narrow(truth, name, output.dtype):
            yield Problem("dtype", f"the {name} is {output.dtype}, which is narrower than the inputs", name)


def _is_narrow(truth: Truth, name: str, dtype: str) -> bool:
    """Than both the inputs and the reference's answer."""
    native = truth.native.outputs.get(name) if truth.native else None
    if not native or not {dtype, native.dtype} <= FORMATS.keys() or name.startswith(GRADIENT):
        return False
    return FORMATS[dtype].u > max(FORMATS[native.dtype].u, truth.precision.format.u)


@np.errstate(all="ignore")
def _bad_mixture(truth: Truth, name: str, output: Output) -> Problem | None:
    """At a tie each element may take either side's slope, but a total that is the same on all sides must hold."""
    draws = truth.draws(name)
    widths, slack = np.ptp(draws, 0), truth.rounding(name, output.dtype) + truth.own.get(name, 0)
    for axis in range(widths.ndim):
        totals, jumps = draws.sum(axis + 1), widths.max(axis)
        allowed = jumps / 4 + slack.sum(axis)
        is_kept = (jumps > JUMP * np.abs(draws).max()) & (np.ptp(totals, 0) < jumps / 64)
        actual: Array = output.array.sum(axis, dtype=float)
        if (spoilt := is_kept & (np.abs(actual - totals[0]) > allowed)).any():
            index = spoilt.argmax()
            told = f"adds up to {actual.flat[index]:.4g} along axis {axis}, not to {totals[0].flat[index]:.4g}"
            return Problem("bias", f"at a tie the {name} {told}, which it does however the tie is broken", name)
    return None
