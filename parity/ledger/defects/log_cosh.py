"""Defects of log-cosh."""

import numpy as np

from ...model.case import Case
from ...model.formats import FLOAT32
from ...oracles.effect import Effect
from ...oracles.estimate import Rules, Terms
from ..cause import K_TF, KERAS, UNREDUCED, Remedy, defect, example

_SHIFT = np.log(2) - float(FLOAT32.round(np.log(2)))


def _shifted(case: Case, _: Rules, terms: Terms) -> Terms:
    return terms.but(value=terms.value._replace(exact=terms.value.exact + _SHIFT))


DEFECTS = (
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
