"""Decides whether an output passes. Runs, `check`, diffs and `repro` scripts all decide by `usage`.

A script holds the source of `usage`, so it needs nothing but NumPy and `flags_of`.
"""

import numpy as np

from ..model.formats import Array
from ..model.nonfinite import flags_of
from .expectation import Span


@np.errstate(all="ignore")
def usage(actual: Array, span: Span) -> Array:
    """Each element's error over its budget: at most 1 where it is right, inf where NaN or inf is wrong."""
    ratio = np.asarray(actual - span.exact)
    np.abs(ratio, out=ratio)
    ratio /= span.budget
    if not np.maximum.reduce(ratio, None, initial=0) <= 1:
        same = (actual == span.exact) | (np.isnan(actual) & np.isnan(span.exact))
        ratio[np.isnan(ratio)] = np.inf
        ratio[same | (span.fragile & flags_of(actual) != 0)] = 0
    return ratio


def passes(actual: Array, span: Span) -> bool:
    return bool(usage(actual, span).max(initial=0) <= 1)


def gap(first: Array, second: Array, first_span: Span, second_span: Span) -> float:
    """The largest distance between two results, over their summed budgets."""
    between = first_span._replace(exact=second.astype(float), budget=first_span.budget + second_span.budget)
    firm = first_span.fragile | second_span.fragile == 0
    return float(usage(first, between).max(initial=0, where=firm))
