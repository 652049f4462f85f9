"""Defects of log-cosh."""

import numpy as np

from ...model.case import Case
from ...model.formats import FLOAT32, Array
from ...oracles.effect import Effect
from ...oracles.estimate import Rules, Terms
from ..cause import K_TF, K_TORCH, KERAS, UNREDUCED, Remedy, defect, example
from .symptoms import somewhere

_SHIFT = np.log(2) - float(FLOAT32.round(np.log(2)))


def _shifted(case: Case, _: Rules, terms: Terms) -> Terms:
    return terms.but(value=terms.value._replace(exact=terms.value.exact + _SHIFT))


def _past_threshold(case: Case) -> Array:
    return np.asarray(case.prediction - case.target < -10)


def _without_tail(case: Case, _: Rules, terms: Terms) -> Terms:
    past, line = _past_threshold(case), case.target - case.prediction - np.log(2)
    value, gradient = terms.value, terms.gradient
    return terms.but(value.where(past, line, value.unit), gradient.where(past, -1.0, gradient.unit))


DEFECTS = (
    defect(
        "log-cosh-drops-tail",
        "torch's softplus is linear past 20, so in float64 an error below -10 costs log-cosh up to 2e-9.",
        (K_TORCH,),
        somewhere(_past_threshold, lambda case: case.loss == "log_cosh" and case.options.precision == "x64"),
        Effect(rows=_without_tail),
        example("log_cosh", [[-10.5]], [[0]], "float64", precision="x64", **UNREDUCED),
        Remedy(K_TORCH, "(prediction - target).cosh().log().mean(-1)"),
        versions=("keras>=3.16",),
    ),
    defect(
        "log-cosh-constant-in-float32",
        "In float64, log-cosh subtracts float32's rounding of log(2), so a perfect prediction has the loss -1.9e-9.",
        KERAS,
        lambda case: (case.loss, case.dtype) == ("log_cosh", "float64"),
        Effect(rows=_shifted),
        example("log_cosh", [[1]], [[1]], "float64", **UNREDUCED),
        Remedy(K_TF, "tf.reduce_mean(tf.math.log(tf.cosh(prediction - target)), -1)"),
        versions=("keras>=2.15",),
        shown_by=(K_TF,),
    ),
)
