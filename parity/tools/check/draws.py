"""Calls a kernel on many ordinary inputs, to find errors of one sign."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...judging.bias import CERTAIN, Bias, allowance, bias
from ...judging.observation import Observation
from ...judging.subject import Subject
from ...model.case import UPSTREAM, Case, Check, Options
from ...model.formats import FORMATS
from ...oracles.expectation import Expectation
from ...runs.record import RIGHT, Result
from .adapter import KERNEL
from .judge import UNLISTED
from .kernel import Kernel

FAMILY = "bias"
FIRST, CONFIRMING = range(8), range(8, 72)  # the second set is drawn only if the first leans
SUSPICIOUS = 1  # standard error
NEARLY = 8  # budgets
_NUMBERS = {
    "ignore": (-100,),
    "smoothing": (0, 0.1),
    "constant": (0.1,),
}  # the values that are drawn for, or any pinned


class _Sample(NamedTuple):
    observation: Observation
    design: Expectation


def right_on_ordinary(results: list[Result]) -> list[Check]:
    """In their numbers, whatever they did to their inputs."""
    right = (each for each in results if each.verdict in RIGHT or each.problem_kind == "misconduct")
    return [each.check for each in right if each.check.spec.family == "ordinary"]


def biased(kernel: Kernel, results: list[Result]) -> Iterator[Result]:
    """A result for each call whose ordinary case is right or nearly. Constants are at values that no dtype rounds."""
    right, pinned = right_on_ordinary(results), kernel.pins.options
    right += [each.check for each in results if each.check.spec.family == "ordinary" and _is_nearly_right(each)]
    layout = right[0].spec.options.layout if right else ""
    for check in right:
        options = check.spec.options
        if options.layout == layout and _is_plain(options.but(**dict.fromkeys(pinned.keys() & _NUMBERS))):
            exact = options.but(smoothing=options.smoothing and 0.125, constant=options.constant and 0.5).but(**pinned)
            yield _verdict(kernel, check._replace(spec=check.spec._replace(family=FAMILY, options=exact)))


def _is_nearly_right(result: Result) -> bool:
    """Such an error would count as mere rounding, unless it is found to lean."""
    return result.verdict == "fails" and result.problem is None and result.usage < NEARLY


def _is_plain(options: Options) -> bool:
    usual = (options.typed, options.wide, options.storage) == ("usual", "none", "contiguous")
    return usual and all(options.get(name) in (None, *values) for name, values in _NUMBERS.items())


def _verdict(kernel: Kernel, check: Check) -> Result:
    subject, samples = Subject(_drawn(kernel, check, 0)), _samples(kernel, KERNEL, check, FIRST)
    first = Result(check.id, subject.hash, "agrees", samples[0].observation.seen._replace(modified=()))
    contexts = ["", *kernel.adapter.contexts(check.spec, check.mode)]
    if not (suspects := [context for context in contexts if _bias(check, samples, context, SUSPICIOUS)]):
        return first
    samples = _samples(kernel, KERNEL, check, CONFIRMING)
    for context in suspects:
        if found := _bias(check, samples, context, CERTAIN):
            stock = _bias(check, _samples(kernel, kernel.stock, check, CONFIRMING), "", SUSPICIOUS)
            if stock and stock.output == found.output and stock.size / found.size > 0.5:
                return first._replace(verdict="known_defect", defects=(UNLISTED,))
            problem = found.problem(f", over {len(samples)} inputs")
            lean = {found.output: np.array([found.size])}  # the number that an accept file pins
            return first._replace(verdict="fails", problem=problem, context=context, sample=lean)
    return first


def _drawn(kernel: Kernel, check: Check, number: int) -> Case:
    """The upstream gradient changes too, or its rounding would be the same each time."""
    case = kernel.case(check.spec, kernel.seed * CONFIRMING.stop + number)
    return case.but(upstream=np.roll(UPSTREAM, -number))


def _samples(kernel: Kernel, implementation: str, check: Check, numbers: range) -> list[_Sample]:
    cases, judge = [_drawn(kernel, check, number) for number in numbers], kernel.judge(check.mode, check.device)
    worker = kernel.pool.worker(implementation, check.device)
    worker.submit([kernel.pool.request(implementation, check.spec, case, check.mode) for case in cases])
    designs = [judge.design(Subject(case)) for case in cases]
    return list(map(_Sample, map(Observation, worker.collect()), designs, strict=True))


def _bias(check: Check, samples: list[_Sample], context: str, sure: float) -> Bias | None:
    samples = [_Sample(each.observation.in_context(context), each.design) for each in samples]
    samples = [each for each in samples if each.observation.has_sizes_of(each.design)]
    dtypes = {check.spec.dtype, *(each.observation.seen.value.dtype for each in samples)} & FORMATS.keys()
    allowed = max(allowance(FORMATS[dtype]) for dtype in dtypes)
    format, options = FORMATS[check.spec.dtype], check.spec.options
    if any(format.round(number) != number for number in (options.smoothing, options.constant or 0)):
        allowed += 2 * format.u  # a pinned constant is rounded the same way each time
    wholes = [each.design.whole() for each in samples]
    for output in wholes[0] if wholes else ():
        seen = [each.observation.outputs[output] for each in samples]
        if found := bias(output, seen, [whole[output].exact.ravel() for whole in wholes], allowed, sure):
            return found
    return None
