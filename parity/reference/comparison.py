"""Holds results against an expectation."""

import numpy as np

from ..formats import Array
from .expectation import Expectation


def usage(actual: Array, expectation: Expectation) -> Array:
    """Each element's error over its budget: at most 1 where it is right, inf where NaN or inf is wrong."""
    exact, budget, fragile = expectation[:3]
    with np.errstate(all="ignore"):
        ratio = np.abs(actual - exact) / budget
    if not ratio.max(initial=0) <= 1:
        same = (actual == exact) | (np.isnan(actual) & np.isnan(exact))
        ratio[np.isnan(ratio)] = np.inf
        ratio[same | (fragile & ~np.isfinite(actual))] = 0
    return ratio


def gap(first: Array, second: Array, first_budget: Array, second_budget: Array) -> float:
    """The largest distance between two results, over their summed budgets."""
    budget = first_budget + second_budget
    return float(usage(first, Expectation(second, budget, np.isinf(budget), (), (), "", "")).max(initial=0))
