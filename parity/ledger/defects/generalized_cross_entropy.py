"""Defects of the generalised cross-entropy."""

import numpy as np

from ...model.case import Case
from ...model.formats import FLOAT32, Array
from ...model.nonfinite import added, together
from ...oracles.effect import Effect
from ...oracles.estimate import Estimate, Rules, Terms
from ...oracles.reduction import label_weights
from ...oracles.rows import dense_target
from ..cause import K_JAX, K_TF, KERAS, UNREDUCED, Quotation, Remedy, defect, example
from .symptoms import nan_at, somewhere

LOSS = "generalized_cross_entropy"


def _gets_a_column(case: Case) -> bool:
    """Beside a prediction of one class, the loss class makes a column of the labels itself."""
    if case.loss != LOSS or case.prediction.ndim != 2:
        return False
    return case.options.column or (case.classes == 1 and case.options.entry != "function")


def _paired(case: Case) -> Case:
    """Element (i, j) is prediction j against label i. Weights shaped (N,) go with j, and a column of them with i."""
    pairs = (len(case.target),) * 2
    if case.options.weights == "class":
        case = case.but(weights="row", weight=label_weights(case))
    if case.weight is not None and case.options.weights != "scalar":
        weight = case.weight[:, None] if case.options.weights == "column" else case.weight
        case = case.but(weight=np.broadcast_to(weight, pairs))
    prediction = np.broadcast_to(case.prediction, (*pairs, case.classes))
    return case.but(prediction=prediction, target=np.broadcast_to(case.target[:, None], pairs))


def _over_given_weights(case: Case, rules: Rules) -> Rules:
    """A weighted mean counts each weight once, though N terms have it."""
    is_repeated = case.options.reduction == "weighted_mean" and case.options.weights in ("row", "column")
    return rules._replace(factor=len(case.target)) if is_repeated else rules


def _as_matrix(case: Case, _: Rules, value: Estimate) -> Estimate:
    """A column of weights adds no axis to it."""
    if case.options.reduction != "none":
        return value
    return Estimate(*(part.reshape(case.target.shape) for part in np.broadcast_arrays(*value)))


def _summed_over_labels(case: Case, rules: Rules, gradient: Estimate) -> Estimate:
    exact, unit, fragile = np.broadcast_arrays(*gradient)
    flags = added(together(np.moveaxis(fragile, 0, -1)), exact.sum(0))
    return Estimate(exact.sum(0), (unit + rules.u * np.abs(exact)).sum(0), flags)


def _beside_an_undefined_slope(case: Case) -> Array:
    is_label = dense_target(case) != 0
    return np.asarray((is_label & ~(case.prediction > 0)).any(-1, keepdims=True) & ~is_label)


def _over_rounded_q(case: Case, _: Rules, terms: Terms) -> Terms:
    q = case.options.get("q")
    return terms.times(q / FLOAT32.round(q))


DEFECTS = (
    defect(
        "x64-generalized-divides-in-float32",
        "In the `explicit_x64` mode, the generalised cross-entropy still divides by float32's rounding of `q`.",
        (K_JAX,),
        lambda case: case.loss == LOSS and case.options.precision == "x64" and case.options.get("q"),
        Effect(rows=_over_rounded_q),
        example(LOSS, [[0.75, 0.25]], [0], "float64", precision="x64", q=0.7, **UNREDUCED),
        Remedy(
            K_JAX,
            "keras.losses.categorical_generalized_cross_entropy(target, prediction, jax.numpy.asarray(0.7, 'float64'))",
        ),
        versions=("keras>=3.16",),
    ),
    defect(
        "generalized-pairs-every-label",
        "The generalised cross-entropy documents labels shaped (N,1), but then pairs every label with every "
        "prediction. It averages N x N losses, most of them for the wrong sample, and does not raise.",
        KERAS,
        _gets_a_column,
        Effect(case=_paired, rules=_over_given_weights, value=_as_matrix, gradient=_summed_over_labels),
        example(LOSS, [[0.75, 0.25], [0.25, 0.75]], [0, 1], column=True),
        Remedy(K_TF, "keras.losses.CategoricalGeneralizedCrossEntropy()(target[:, 0], prediction)"),
        versions=("keras>=3.10",),
        quotation=Quotation(
            "keras.losses.categorical_generalized_cross_entropy",
            "with shape `[batch_size]` or `[batch_size, 1]`",
            broken=True,
        ),
    ),
    defect(
        "generalized-gradient-is-nan",
        "If the label's probability is 0 or NaN, the generalised cross-entropy gives every other class a NaN "
        "gradient, from 0 * inf. At 0 the loss itself is finite.",
        KERAS,
        somewhere(_beside_an_undefined_slope, lambda case: case.loss == LOSS),
        nan_at(gradient=_beside_an_undefined_slope),
        example(LOSS, [[0, 1]], [0], **UNREDUCED),
        Remedy(K_TF, "(1 - tf.gather(prediction, target, batch_dims=1) ** 0.5) / 0.5"),
        versions=("keras>=3.10",),
    ),
)
