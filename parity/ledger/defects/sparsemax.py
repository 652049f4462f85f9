"""Defects of optax's multiclass sparsemax loss."""

from dataclasses import replace
from functools import partial

import numpy as np

from ...losses.categorical_hinge import leads
from ...losses.sparsemax import support
from ...model.case import Case
from ...model.formats import Array
from ...oracles.effect import Effect, Raises
from ...oracles.estimate import Estimate, Rules, Terms, total
from ...oracles.rows import dense_target
from ..cause import OPTAX, UNREDUCED, Remedy, defect, example

MOST_DOUBT = 1 / 8  # where the threshold may be further off than this, its roundings are followed one by one


def _multiclass(case: Case) -> bool:
    return case.loss == "multiclass_sparsemax"


def _excess(scores: Array) -> Array:
    """Each score less the threshold. Those above 0 are the probabilities."""
    gaps = scores - scores.max(-1, keepdims=True)
    inside = support(gaps)
    return np.asarray(gaps - (total(gaps * inside) - 1) / total(inside))


def _rounded_excess(case: Case, fused: bool) -> Array:
    """The same from running totals of the sorted scores, in the case's dtype.

    A fused multiply-add does not round its product with the reciprocal of the count.
    """
    scores = case.prediction.astype(case.format.carrier)
    descending, counts = -np.sort(-scores), np.arange(1, case.classes + 1, dtype=scores.dtype)
    totals = descending.cumsum(-1)
    means = totals / counts
    compared = totals.astype(np.longdouble) * (1 / counts) if fused else means
    count = total(1 / counts + (descending - compared) > 0)
    return np.asarray(1 / count + (scores - np.take_along_axis(means, count - 1, -1)))


def _answer(case: Case, excess: Array) -> Terms:
    """The loss that follows from probabilities which need not sum to 1."""
    p, target = np.maximum(excess, 0), dense_target(case)
    value = total(p * (leads(case.prediction, target) - p / 2))[..., 0] + 0.5
    return Terms(Estimate(value, 0 * value), {"prediction": Estimate(p - target * total(p), 0 * p)})


def _threshold_rounded(fused: bool, case: Case, rules: Rules, terms: Terms) -> Terms:
    excess, level = _excess(case.prediction), np.abs(case.prediction.max(-1, keepdims=True))
    doubt = rules.u * level * (total(excess > -MOST_DOUBT) + 3) / 2
    excess = np.where(doubt > MOST_DOUBT, _rounded_excess(case, fused), excess)
    centre, doubt = _answer(case, excess), np.minimum(doubt, MOST_DOUBT)
    ends = [_answer(case, excess + way * doubt) for way in (1, -1)]

    def moved(right: Estimate, middle: Estimate, *others: Estimate) -> Estimate:
        reach = np.max([np.abs(each.exact - middle.exact) for each in others], axis=0)
        return Estimate(middle.exact, right.unit + rules.u * np.abs(middle.exact)).widened(reach)

    value = moved(terms.value, centre.value, *(each.value for each in ends))
    return terms.but(value, moved(terms.gradient, centre.gradient, *(each.gradient for each in ends)))


_AT_OFFSET = defect(
    "sparsemax-lost-at-offset",
    "The threshold is a mean of the raw scores, so a common offset takes its digits, "
    "and the probabilities no longer sum to 1.",
    (OPTAX,),
    lambda case: _multiclass(case) and not case.format.half and (np.abs(case.prediction.max(-1)) > 2).any(),
    Effect(rows=partial(_threshold_rounded, False)),
    example("multiclass_sparsemax", [[1e6 + 0.0625, 1e6, 1e6 - 4]], [2], **UNREDUCED),
    Remedy(OPTAX, "optax.losses.multiclass_sparsemax_loss(prediction - prediction.max(-1, keepdims=True), target)"),
    versions=("optax>=0.2.3",),
)

DEFECTS = (
    _AT_OFFSET,
    replace(
        _AT_OFFSET,
        name="compiled-sparsemax-miscounts",
        summary="Where XLA fuses the mean of the raw scores with the next step, a large offset also miscounts the "
        "classes that share the probability. Five scores of 1e8 then get 1/3 each.",
        effect=Effect(rows=partial(_threshold_rounded, True)),
        example=example("multiclass_sparsemax", [[1e8] * 5] * 2, [0, 1], **UNREDUCED),
        modes=("compiled",),
        shown_in=("jax<0.11",),
    ),
    defect(
        "half-sparsemax-has-no-gradient",
        "For half-precision scores the projection returns float32 and its derivative does not, so the gradient raises.",
        (OPTAX,),
        lambda case: _multiclass(case) and case.format.half,
        Effect(raises=Raises("TypeError", "Custom JVP rule must produce primal and tangent")),
        example("multiclass_sparsemax", [[1, 0.5, 0]], [1], "float16", **UNREDUCED),
        Remedy(OPTAX, "optax.losses.multiclass_sparsemax_loss(prediction.astype('float32'), target).astype('float16')"),
        versions=("optax>=0.2.5",),
    ),
)
