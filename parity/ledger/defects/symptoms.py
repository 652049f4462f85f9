"""Small makers of symptoms."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...case import Case
from ...formats import Array
from ...losses.terms import Terms
from ...reference.expectation import Effect
from ...reference.rows import classes_last

Mask = Callable[[Case], Any]


def scores(case: Case) -> Array:
    """The prediction, classes last."""
    return classes_last(case, case.prediction)


def in_float16(case: Case) -> bool:
    return case.dtype == "float16" and case.options.precision != "mixed"


def in_half(case: Case) -> bool:
    return case.format.half and case.options.precision != "mixed"


def somewhere(mask: Mask, precondition: Mask) -> Mask:
    return lambda case: precondition(case) and np.any(mask(case))


def nan_at(value: Mask | None = None, gradient: Mask | None = None) -> Effect:
    """NaN in just these unreduced values and gradient elements."""

    def amend(case: Case, _: object, terms: Terms) -> Terms:
        masks = value, gradient
        return Terms(
            *(part.where(mask(case), np.nan) if mask else part for part, mask in zip(terms, masks, strict=True))
        )

    return Effect(rows=amend)
