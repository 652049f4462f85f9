"""The gradient of an input that a loss broadcasts, which is a sum over its copies."""

import math

import numpy as np

from ..model.case import Case
from ..model.formats import Format
from ..model.nonfinite import added, overflowing
from ..worker.outputs import gradient_names
from .estimate import MULTIPLIER
from .expectation import Expectation, Span


def gathered(copies: Span, shape: tuple[int, ...], format: Format) -> Span:
    """For an input that was broadcast from this shape. The span's arrays have the shape of all its copies."""
    if copies.exact.shape == shape:
        return copies
    padded = (1,) * (copies.exact.ndim - len(shape)) + shape
    axes = tuple(axis for axis, length in enumerate(padded) if length != copies.exact.shape[axis])
    rounding = MULTIPLIER * (format.u + format.u_sum * math.prod(copies.exact.shape[axis] for axis in axes))
    exact, budget = copies.exact.sum(axes), (copies.budget + rounding * np.abs(copies.exact)).sum(axes)
    flags = added(np.bitwise_or.reduce(copies.fragile, axes), exact)
    flags = flags | overflowing(np.isfinite(exact) & (np.abs(exact) + budget > format.largest), exact)
    return Span(copies.output, np.reshape(exact, shape), np.reshape(budget, shape), np.reshape(flags, shape))


def with_shared_variance(case: Case, of_copies: Expectation) -> Expectation:
    """The case's outputs, from those of `case.broadcast`."""
    output = gradient_names(case.broadcast.differentiable)["variance"]
    spans, types = of_copies.whole(), dict(of_copies.types)
    if "variance" in case.differentiable:
        spans[output] = gathered(spans[output], case.aligned_variance.shape, case.format)
        types[output] = types[output]._replace(shape=case.inputs["variance"].shape)
    else:
        del spans[output], types[output]
    return of_copies._replace(types=types, spans=[each.at(np.arange(each.exact.size)) for each in spans.values()])
