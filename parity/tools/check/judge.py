"""Judges a kernel's outcome beside the stock function's."""

from collections.abc import Iterator

import msgspec
import numpy as np

from ...cases.large import is_large
from ...judging.judge import Judge
from ...judging.observation import Observation, Piece
from ...judging.subject import Subject
from ...model.formats import FORMATS
from ...oracles.comparison import usage
from ...oracles.effect import Raises
from ...oracles.expectation import Expectation
from ...runs.record import Result
from ...worker.outputs import VALUE
from ...worker.wire import BREAKDOWNS
from .rounding import within_rounding

UNLISTED = "a fault that the ledger does not list"
FAR_CLOSER = 16  # times nearer to the exact answer than the stock function


def wanted(judge: Judge, subject: Subject, kernel: Observation) -> Expectation:
    """The stock function's by-design answer. A kernel may return a wider type, and may answer where that raises."""
    design, seen = judge.design(subject), kernel.seen
    dtype = seen.value.dtype
    if dtype in FORMATS and FORMATS[dtype].u < FORMATS[design.types[VALUE].dtype].u:
        design = design.with_value_dtype(dtype)
    return design._replace(raises=Raises(seen.error, "") if design.raises and raised(seen.error) else None)


def raised(error: str) -> bool:
    """Whether a call ended in an exception, and not in an answer or a breakdown."""
    return bool(error) and error not in BREAKDOWNS


def beside_stock(result: Result, judge: Judge, subject: Subject, kernel: Observation, stock: Observation) -> Result:
    """For a kernel that is not simply right: `known_defect` if the fault is inherited, or else `fails`."""
    design = wanted(judge, subject, kernel)
    problem = judge.misconduct(kernel) or kernel.misfit(design)
    problem = problem and msgspec.structs.replace(problem, where=kernel.outcome.where)
    failure = result._replace(verdict="fails", defects=(), problem=problem)
    if subject.case.options.wide != "none" and raised(kernel.seen.error) and raised(stock.seen.error):
        return result._replace(verdict="recorded")
    stock_is_wrong = not stock.fits(judge.design(subject))
    defects = judge.symptoms(subject, stock) if stock_is_wrong else ()
    inherited = result._replace(verdict="known_defect", defects=tuple(entry.name for entry in defects) or (UNLISTED,))
    if judge.misconduct(kernel):
        return failure
    if failure.problem and not (stock_is_wrong and kernel.seen == stock.seen):
        if failure.problem_kind != "dtype" or not _hides_wrong_numbers(judge, subject, kernel, stock):
            return failure
        failure = failure._replace(problem=None)
    if not kernel.has_sizes_of(design):
        return inherited if _same_bits(kernel, stock) else failure
    found = kernel.examined(unexcused(judge, subject, kernel, stock))
    return failure._replace(worst=found.worst, usage=found.usage) if found.usage > 1 else inherited


def _hides_wrong_numbers(judge: Judge, subject: Subject, kernel: Observation, stock: Observation) -> bool:
    """For an answer of the wrong dtype, which is the lesser fault."""
    if is_large(subject.case.family) or not kernel.has_sizes_of(judge.design(subject)):
        return False
    return not within_rounding(unexcused(judge, subject, kernel, stock), kernel.seen, judge, subject.case)


def unexcused(judge: Judge, subject: Subject, kernel: Observation, stock: Observation) -> Iterator[Piece]:
    """The kernel's elements, with the exact answer in place of each that the stock function's fault excuses."""
    design = wanted(judge, subject, kernel)
    if stock.fits(judge.design(subject)) or not stock.has_sizes_of(design):
        return kernel.pieces(design)
    causes = subject.applicable(judge.conventions) + judge.symptoms(subject, stock)
    return _but_for_symptom(kernel, stock, design, subject.expect(causes))


def _same_bits(kernel: Observation, stock: Observation) -> bool:
    """For two that have the same outputs."""
    return all(np.array_equal(each, stock.outputs[name], equal_nan=True) for name, each in kernel.outputs.items())


def _but_for_symptom(
    kernel: Observation, stock: Observation, design: Expectation, symptom: Expectation
) -> Iterator[Piece]:
    symptoms = symptom.spans if kernel.has_sizes_of(symptom) else design.spans
    for span, predicted in zip(design.spans, symptoms, strict=True):
        actual, stocked = kernel.elements(span), stock.elements(span).astype(float)
        same = (usage(actual, span._replace(exact=stocked)) <= 1) | (usage(actual, predicted) <= 1)
        with np.errstate(all="ignore"):
            stock_error = np.abs(stocked - span.exact)
            closer = (FAR_CLOSER * np.abs(actual - span.exact) < stock_error) & (stock_error < np.inf)
        yield Piece(np.where((same | closer) & (usage(stocked, span) > 1), span.exact, actual), span)
