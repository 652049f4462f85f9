"""Defects of the circle loss."""

import autograd.numpy as traced
import numpy as np

from ...losses.circle import GAMMA, MARGIN, of_exponents
from ...model.case import Case
from ...model.formats import FLOAT32, Array
from ...oracles.effect import Effect, Estimates, ruling
from ...oracles.estimate import Rules, Terms
from ...oracles.similarities import of_similarities, sides
from ...worker.outputs import BY_UPSTREAM, FORWARD, FORWARD_DERIVATIVE, SECOND, second_of
from ..cause import K_JAX, K_TF, K_TORCH, KERAS, UNREDUCED, Remedy, defect, example
from ..conventions.circle import TWO_AND_ONE, is_circle, mean_over, with_both_sides
from .symptoms import IN_FLOAT32, in_float16, in_half

LINEAR_FROM = 20  # where torch's softplus returns its argument


def _with_rounded_labels(case: Case) -> Case:
    return case.but(target=case.format.round(case.target).astype(np.int64))


def _merges_labels(case: Case) -> bool:
    if not (is_circle(case) and in_half(case) and case.options.entry != "function"):
        return False
    return len(np.unique(case.format.round(case.target))) < len(np.unique(case.target))


def _stays_above_zero(case: Case) -> Array:
    return np.asarray(case.format.round(of_similarities(case, Rules()).value.exact) > 0)


def _loses_a_row(case: Case) -> bool:
    is_mean = is_circle(case) and in_float16(case) and case.options.mean
    return is_mean and bool((with_both_sides(case) & ~_stays_above_zero(case)).any())


def _without_tail(case: Case, _: Rules, terms: Terms) -> Terms:
    """The slope of the softplus is 1 - exp(-loss)."""
    loss = terms.value.exact
    tail = np.where(loss > LINEAR_FROM, np.exp(-loss), 0)
    return terms.but(terms.value._replace(exact=loss - tail), terms.gradient.times(1 + tail[:, None]))


def _with_float32_constants(similarities: Array, sides: Array, gamma: float = GAMMA, margin: float = MARGIN) -> Array:
    """Keras works with distances, and each sum of constants is rounded by itself."""
    scale, near, far, furthest = FLOAT32.round([gamma, margin, 1 - margin, 1 + margin])
    distances = traced.maximum(1 - similarities, 0)
    own = scale * traced.maximum(near + distances, 0) * (distances - near)
    others = scale * traced.maximum(furthest - distances, 0) * (far - distances)
    return of_exponents(own, others, sides)


def _has_unmatched_product(case: Case) -> bool:
    return is_circle(case) and case.options.derivative in (SECOND, FORWARD) and not with_both_sides(case).all()


def _nan_from_unmatched_rows(case: Case, _: Rules, further: Estimates) -> Estimates:
    """The second backward pass also takes the NaN to each reference that such a row is paired with."""
    rows = ~with_both_sides(case)
    references = (sides(case)[rows] != 0).any(0)
    of_value = rows if case.options.reduction == "none" else True
    masks = {
        FORWARD_DERIVATIVE: of_value,
        BY_UPSTREAM: of_value,
        second_of("prediction"): (rows if "ref_embeddings" in case.inputs else rows | references)[:, None],
        second_of("ref_embeddings"): references[:, None],
    }
    return {name: each.where(masks[name], np.nan) for name, each in further.items()}


DEFECTS = (
    defect(
        "circle-unmatched-row-derivatives",
        "A row that has no other row with its label, or none with another label, makes the circle loss's forward and "
        "second derivatives NaN. Its loss and its gradient are 0.",
        KERAS,
        _has_unmatched_product,
        Effect(further=_nan_from_unmatched_rows),
        example("circle", *TWO_AND_ONE, gamma=4.0, derivative=FORWARD, **UNREDUCED),
        versions=("keras>=3.7",),
        advice="Draw each batch so that it has several labels, and each of them at least twice.",
    ),
    defect(
        "x64-circle-margin-in-float32",
        "In the `explicit_x64` mode, the circle loss's `margin` and `gamma` are still rounded to float32.",
        (K_JAX,),
        lambda case: is_circle(case) and case.options.precision == "x64",
        ruling(formula=_with_float32_constants),
        example("circle", *TWO_AND_ONE, "float64", precision="x64", **UNREDUCED),
        Remedy(K_JAX, "keras.losses.circle(target, prediction, margin=jax.numpy.asarray(0.4, 'float64'))"),
        versions=("keras>=3.16",),
    ),
    defect(
        "circle-labels-cast-to-half",
        "The circle loss class casts labels to its own dtype. Past 256 (bfloat16) or 2,048 (float16), neighbouring "
        "labels become one, and their embeddings are pulled together.",
        KERAS,
        _merges_labels,
        Effect(case=_with_rounded_labels),
        example(
            "circle", [[1, 0], [0, 1], [0.6, 0.8], [-1, 0]], [256, 256, 257, 0], "bfloat16", gamma=4.0, reduction="none"
        ),
        Remedy(K_TF, "keras.losses.circle(target, prediction, gamma=4.0)"),
        versions=("keras>=3.7",),
    ),
    defect(
        "float16-circle-mean-drops-rows",
        "The circle loss's mean counts only the rows whose loss is above 0. In float16 the loss of a well-placed row "
        "underflows to 0, so the mean and its gradient grow as training succeeds.",
        KERAS,
        _loses_a_row,
        mean_over(_stays_above_zero),
        example("circle", [[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]], [0, 0, 1, 1], "float16"),
        Remedy(K_TF, IN_FLOAT32.format("Circle()", "float16")),
        versions=("keras>=3.7",),
    ),
    defect(
        "circle-drops-tail",
        "torch's softplus is linear past 20, so in float64 a circle loss above that is off by up to 2e-9.",
        (K_TORCH,),
        lambda case: is_circle(case) and case.options.precision == "x64",
        Effect(rows=_without_tail),
        example("circle", *TWO_AND_ONE, "float64", precision="x64", gamma=20.0, **UNREDUCED),
        versions=("keras>=3.16",),
        advice="Use another backend if the ninth decimal matters.",
    ),
)
