"""Finds errors of one sign in half precision, where a single answer has a wide budget."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ....judging.bias import CERTAIN, Bias, bias
from .examiner import Examiner, Verdict
from .trials import Maker

FAMILY = "bias"
FIRST, CONFIRMING = range(100, 108), range(108, 172)  # the second set is drawn only if the first leans
SUSPICIOUS = 1  # standard error
CONSTANTS = 3  # roundings that all elements share, such as those of a temperature and of a mean's factor


def leaning(examiner: Examiner, maker: Maker) -> Iterator[Verdict]:
    """A verdict only if the function leans, and the reference in that dtype does not."""
    if _bias(examiner.aside(), maker, FIRST, SUSPICIOUS) and (found := _bias(examiner.aside(), maker, CONFIRMING)):
        reference = Examiner(examiner.oracle, examiner.oracle.reference, "eager")
        runs = examiner.oracle.precisions[maker.dtype].runs
        own = _bias(reference, maker, CONFIRMING, SUSPICIOUS) if runs else None
        if not own or abs(own.size) < abs(found.size) / 2:
            first = next(examiner.aside().verdicts(maker.ordinary(CONFIRMING)))
            problem = found.problem(f", over {len(CONFIRMING)} inputs")
            reading = first.reading._replace(kind="numbers", wrong=frozenset([found.output]), problem=problem)
            yield Verdict(replace(first.trial, family=FAMILY), first.way, "wrong", reading)


def _bias(examiner: Examiner, maker: Maker, draws: range, sure: float = CERTAIN) -> Bias | None:
    precision = examiner.oracle.precisions[maker.dtype]
    allowed = (CONSTANTS if precision.coarse else 1) * precision.format.u
    readings = [each.reading for each in examiner.verdicts(maker.ordinary(draws)) if each.reading.kind == "right"]
    for spans in zip(*(reading.spans for reading in readings), strict=True):
        name, known = spans[0].output, [np.isfinite(span.budget) for span in spans]
        seen = [each.outcome.outputs[name].array.ravel()[kept] for each, kept in zip(readings, known, strict=True)]
        exact = [span.exact[kept] for span, kept in zip(spans, known, strict=True)]
        if found := bias(name, seen, exact, allowed, sure):
            return found
    return None
