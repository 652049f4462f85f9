"""Defects of the Dice and Tversky losses."""

from typing import NamedTuple

import numpy as np

from ...model.case import Case
from ...model.formats import Array
from ...model.nonfinite import NAN
from ...oracles.effect import Effect
from ...oracles.estimate import Rules, Terms, total
from ...oracles.rows import dense_target
from ..cause import K_TF, K_TORCH, KERAS, UNREDUCED, Condition, Quotation, Remedy, Suspect, defect, example
from ..conventions.overlap import overlap
from ..conventions.probabilities import least_probability
from .half import NEARLY_LARGEST
from .symptoms import TF_IN_FLOAT32, in_float16, incoming, may_break_at, scores, somewhere


class _Quotient(NamedTuple):
    """Each row's, with a last axis of 1."""

    numerator: Array
    denominator: Array


def _quotient(case: Case) -> _Quotient:
    """As float16 holds its sums."""
    p, t, held = scores(case), dense_target(case), case.format.round
    hits = held(total(p * t))
    if case.loss == "dice":
        return _Quotient(2 * hits, held(total(p)) + held(total(t)))
    alpha, beta = (0.5 if (given := case.options.get(name)) is None else given for name in ("alpha", "beta"))
    return _Quotient(hits, hits + alpha * held(total((1 - t) * p)) + beta * held(total(t * (1 - p))))


def _denominator_overflows(case: Case) -> Array:
    return _quotient(case).denominator > NEARLY_LARGEST


def _over_infinity(case: Case, rules: Rules, terms: Terms) -> Terms:
    rows = _denominator_overflows(case)
    ratio = np.where(np.isinf(case.format.round(_quotient(case).numerator)), np.nan, 0.0)
    return terms.but(terms.value.where(rows[..., 0], 1 - ratio[..., 0]), terms.gradient.where(rows, ratio))


def _reciprocal_overflows(case: Case) -> Array:
    return np.asarray(incoming(case) / (_quotient(case).denominator + least_probability(case)) > NEARLY_LARGEST)


def _in_float16(mask: Condition) -> Condition:
    return somewhere(mask, lambda case: overlap(case) and in_float16(case))


def _swapped(case: Case) -> Case:
    return case.but(alpha=case.options.get("beta"), beta=case.options.get("alpha"))


DEFECTS = (
    defect(
        "tversky-swaps-alpha-and-beta",
        "`alpha` weighs the false negatives and `beta` the false positives.",
        KERAS,
        lambda case: case.loss == "tversky" and case.options.get("alpha") != case.options.get("beta"),
        Effect(case=_swapped),
        example("tversky", [[1, 1, 1, 0]], [[1, 0, 0, 0]], pool="batch", alpha=0.3, beta=0.7, **UNREDUCED),
        Remedy(K_TORCH, "1 - (target * prediction).sum() / (0.3 * prediction + 0.7 * target).sum()"),
        versions=("keras>=3.3,<3.16",),
        suspect=Suspect("weighs the false negatives by alpha, and the false positives by beta"),
        link="https://github.com/keras-team/keras/pull/23333",
        advice="Or pass `alpha` and `beta` the other way round, and swap them back when you upgrade.",
        quotation=Quotation(
            "keras.losses.tversky", "alpha: coefficient controlling incidence of false positives.", broken=True
        ),
    ),
    defect(
        "float16-overlap-overflows",
        "The Dice and Tversky losses round their sums to float16. Past 65,504, which one mask of 256 x 256 can reach, "
        "the loss is 1 with a gradient of 0, or both are NaN.",
        KERAS,
        _in_float16(_denominator_overflows),
        Effect(rows=_over_infinity),
        example("dice", np.full((1, 65536), 0.25), np.ones((1, 65536)), "float16", pool="batch"),
        Remedy(K_TF, TF_IN_FLOAT32.format("Dice()", "float16")),
        versions=("keras>=3.2",),
    ),
    defect(
        "float16-empty-mask-gradient",
        "For an empty mask that is predicted to be empty, the backward pass of the Dice and Tversky losses divides by "
        "1e-7. That overflows float16, and the gradient is NaN, not 0.",
        KERAS,
        _in_float16(_reciprocal_overflows),
        may_break_at(NAN, gradient=_reciprocal_overflows),
        example("dice", [[0, 0]], [[0, 0]], "float16", pool="batch"),
        Remedy(K_TF, TF_IN_FLOAT32.format("Dice()", "float16")),
        versions=("keras>=3.2",),
    ),
)
