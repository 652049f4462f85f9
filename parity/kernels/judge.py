"""Judges a kernel's outcome beside the stock function's."""

import numpy as np

from ..engine.judge import Judge, Observation, Subject, worst_element
from ..formats import FORMATS
from ..reference.comparison import usage
from ..reference.expectation import Expectation
from ..runs.record import Result


def wanted(judge: Judge, subject: Subject, kernel: Observation) -> Expectation:
    """The stock function's by-design answer. A kernel may return a wider type, and may answer where that raises."""
    design, seen = judge.design(subject), kernel.seen
    wider = seen.value_dtype in FORMATS and FORMATS[seen.value_dtype].u < FORMATS[design.value_dtype].u
    raises = design.raises and seen.error not in ("crash", "hang") and seen.error
    return design._replace(value_dtype=seen.value_dtype if wider else design.value_dtype, raises=raises or None)


def is_right(judge: Judge, subject: Subject, kernel: Observation) -> bool:
    return not judge.misconduct(kernel) and kernel.usage(wanted(judge, subject, kernel)) <= 1


def beside_stock(result: Result, judge: Judge, subject: Subject, kernel: Observation, stock: Observation) -> Result:
    """For a kernel that is not simply right: `known_defect` if the fault is inherited, or else `fails`."""
    design = wanted(judge, subject, kernel)
    failure = result._replace(verdict="fails", defects=(), problem=judge.misconduct(kernel) or kernel.misfit(design))
    stock_is_wrong = stock.usage(judge.design(subject)) > 1
    defects = judge.symptoms(subject, stock) if stock_is_wrong else ()
    inherited = result._replace(
        verdict="known_defect", defects=tuple(entry.name for entry in defects) or ("as the stock function",)
    )
    if judge.misconduct(kernel) or (failure.problem and not (stock_is_wrong and kernel.seen == stock.seen)):
        return failure
    if kernel.seen.error or kernel.flat.size != design.exact.size:
        return inherited if np.array_equal(kernel.flat, stock.flat, equal_nan=True) else failure
    wrong = usage(kernel.flat, design) > 1
    if stock.flat.size == kernel.flat.size:
        with np.errstate(all="ignore"):
            same = usage(kernel.flat, design._replace(exact=stock.flat, fragile=np.False_)) <= 1  # type: ignore[arg-type]
            stock_error = np.abs(stock.flat - design.exact)
            closer = (np.abs(kernel.flat - design.exact) < stock_error) & (stock_error < np.inf)
        symptom = subject.expect(subject.applicable(judge.conventions) + defects)
        if symptom.fragile.size == same.size:  # where the symptom is an overflow, inf and NaN are one
            same |= symptom.fragile & ~np.isfinite(kernel.flat)
        wrong &= ~((same | closer) & (usage(stock.flat, design) > 1))
    if not wrong.any():
        return inherited
    unexcused = np.where(wrong, kernel.flat, design.exact)
    return failure._replace(worst=worst_element(unexcused, design), usage=float(usage(unexcused, design).max()))
