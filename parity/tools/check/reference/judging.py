"""Holds one answer of the function against the truth."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from ....model.formats import FORMATS
from ....oracles.comparison import usage
from ....oracles.expectation import Span
from ....runs.record import Problem
from ....worker.outputs import gradient_of, is_derivative, is_gradient
from ....worker.wire import Outcome, Output
from . import ties
from .numbers import SMALL
from .trials import VALUE_ONLY, Way
from .truth import Truth

Kind = Literal["right", "raises", "misfit", "not finite", "numbers", "modifies"]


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
    names = [name for name in truth.exact if way.context not in VALUE_ONLY or not is_derivative(name)]
    names = [name for name in names if not (way.only and is_derivative(name)) or name == gradient_of(way.only)]
    if misfit := next(_misfits(truth, outcome, names, way), None):
        return Reading("misfit", outcome, np.inf, problem=misfit)
    outputs = {
        name: outcome.outputs.get(name) or Output(np.zeros(truth.exact[name].shape), "float32") for name in names
    }
    outcome = outcome._replace(outputs=outputs)
    spans = tuple(truth.span(name, each.array, _coarsest(truth, name, each), stable) for name, each in outputs.items())
    used = {span.output: float(usage(outputs[span.output].array.ravel(), span).max(initial=0)) for span in spans}
    wrong, most = frozenset(name for name, each in used.items() if each > 1), max(used.values())
    if wrong and (most == np.inf or not ties.is_a_blend(truth, outputs, spans, wrong)):
        return Reading("not finite" if most == np.inf else "numbers", outcome, most, wrong, spans)
    if truth.moved and SMALL in truth.trial.topics and not truth.precision.coarse:
        for name in filter(is_gradient, names):
            if spoilt := ties.spoilt_total(truth, name, outputs[name]):
                return Reading("numbers", outcome, np.inf, frozenset([name]), spans, spoilt)
    return Reading("right", outcome, min(most, 1), spans=spans)


def _coarsest(truth: Truth, name: str, output: Output) -> str:
    """The answer may round as the reference's own does."""
    native = truth.native.outputs.get(name) if truth.native else None
    dtypes = [each.dtype for each in (output, native) if each and each.dtype in FORMATS]
    return max(dtypes, key=lambda dtype: FORMATS[dtype].u, default=truth.trial.dtype)


def _misfits(truth: Truth, outcome: Outcome, names: list[str], way: Way) -> Iterator[Problem]:
    gradients = set() if way.only else set(filter(is_derivative, names))  # one that is missing counts as zeros
    if gradients & truth.outcome.outputs.keys() and not gradients & outcome.outputs.keys():
        yield Problem("shape", "its result has no gradient, where the reference's has", min(gradients))
    for name in names:
        output, wanted = outcome.outputs.get(name), truth.exact[name].shape
        if output is None:
            yield from [] if is_derivative(name) else [Problem("shape", f"it returns no {name}", name)]
        elif output.array.shape != wanted:
            yield Problem("shape", f"the {name} has shape {output.array.shape}, not {wanted}", name)
        elif _is_narrow(truth, name, output.dtype):
            yield Problem("dtype", f"the {name} is {output.dtype}, which is narrower than the inputs", name)


def _is_narrow(truth: Truth, name: str, dtype: str) -> bool:
    """Than both the inputs and the reference's answer."""
    native = truth.native.outputs.get(name) if truth.native else None
    if not native or not {dtype, native.dtype} <= FORMATS.keys() or is_derivative(name):
        return False
    return FORMATS[dtype].u > max(FORMATS[native.dtype].u, truth.precision.format.u)
