"""Conventions of the circle loss."""

from collections.abc import Callable
from functools import partial
from typing import Any

import autograd.numpy as traced
import numpy as np

from ...losses.circle import has_both_sides, of_similarities
from ...model.case import Case
from ...model.formats import Array
from ...oracles.effect import Effect, ruling
from ...oracles.estimate import Rules
from ...oracles.similarities import sides, similarities
from ..cause import K_TORCH, KERAS, UNREDUCED, Aspect, Remedy, Suspect, convention, example

Counted = Callable[[Case], Array]  # a mask of the rows that a mean counts


def is_circle(case: Case) -> bool:
    return case.loss == "circle"


def with_both_sides(case: Case) -> Array:
    return np.asarray(has_both_sides(sides(case)))


def _divides_by_weights(case: Case) -> bool:
    return case.options.reduction == "weighted_mean" and case.weight is not None


def _without_other_weights(counted: Counted, case: Case) -> Case:
    return case.but(weights="row", weight=case.weight * counted(case)) if _divides_by_weights(case) else case


def _scaled_up(counted: Counted, case: Case, rules: Rules) -> Rules:
    if _divides_by_weights(case):
        return rules
    count = np.count_nonzero(counted(case))
    return rules._replace(factor=len(case.prediction) / count if count else 0.0)


def mean_over(counted: Counted) -> Effect:
    """The other rows have a loss of 0."""
    return Effect(case=partial(_without_other_weights, counted), rules=partial(_scaled_up, counted))


def _clipped(similarities: Array, sides: Array, **options: Any) -> Array:
    return of_similarities(traced.minimum(similarities, 1), sides, **options)


def _nears_one(case: Case) -> bool:
    return bool(((similarities(case) > 1 - 1e-3 - 16 * case.format.u) & (sides(case) != 0)).any())


TWO_AND_ONE = [[1, 0], [0, 1], [0.6, 0.8]], [0, 0, 1]

CONVENTIONS = (
    convention(
        "circle-mean-over-matched-rows",
        "The circle loss's mean leaves out each row that has no other row with its label, or none with another label.",
        KERAS,
        lambda case: is_circle(case) and case.options.mean and not with_both_sides(case).all(),
        mean_over(with_both_sides),
        example("circle", *TWO_AND_ONE),
        Remedy(K_TORCH, "keras.losses.circle(target, prediction).sum() / 2"),
        suspect=Suspect("leaves the rows without a positive or a negative out of its mean", Aspect.REDUCTION),
    ),
    convention(
        "circle-clips-similarities",
        "The circle loss does not normalise its embeddings. It takes a dot product above 1 as 1, with no gradient.",
        KERAS,
        lambda case: is_circle(case) and _nears_one(case),
        ruling(formula=_clipped),
        example("circle", [[2, 0], [0, 1], [1, 0]], [0, 0, 1], **UNREDUCED),
        advice="Give it embeddings of length 1, as `keras.ops.normalize` makes them.",
        suspect=Suspect("takes a similarity above 1 as 1"),
    ),
)
