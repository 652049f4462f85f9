"""Defects of the logarithmic and the percentage error."""

import numpy as np

from ...model.case import Case
from ...model.nonfinite import MINUS_INF, NAN, PLUS_INF
from ...oracles.effect import Effect
from ...oracles.estimate import Estimate, Rules, Terms
from ...oracles.reduction import backward
from ..cause import K_TF, K_TORCH, KERAS, UNREDUCED, Remedy, defect, example
from .half import NEARLY_LARGEST
from .symptoms import in_float16, incoming

PERCENT = 100


def _with_infinite_percent(case: Case, rules: Rules, terms: Terms) -> Terms:
    """A row's upstream gradient is multiplied by 100 before the mean shares it out."""
    gradient = terms.gradient
    upstream = backward(case, rules, Estimate(np.ones(gradient.exact.shape), np.zeros(1))).exact * case.classes
    infinity = np.select([gradient.exact > 0, gradient.exact < 0], [PLUS_INF, MINUS_INF], NAN).astype(np.uint8)
    return terms.but(gradient=gradient.allowing(infinity * (PERCENT * np.abs(upstream) > NEARLY_LARGEST)))


DEFECTS = (
    defect(
        "msle-returns-float32",
        "The logarithmic error's floor is a float32 tensor, so the function returns float32 for half-precision input.",
        (K_TF, K_TORCH),
        lambda case: case.loss == "msle" and case.format.half and case.options.entry == "function",
        Effect(dtype="float32"),
        example("msle", [[0.5, 2]], [[1, 1]], "bfloat16", **UNREDUCED),
        Remedy(K_TF, "keras.losses.MeanSquaredLogarithmicError(None, dtype='bfloat16')(target, prediction)"),
        versions=("keras>=3",),
    ),
    defect(
        "float16-percent-overflows",
        "The percentage error multiplies the upstream gradient by 100 in float16. So if that gradient times the weight "
        "is above 655, as under loss scaling, the result is inf.",
        KERAS,
        lambda case: case.loss == "mape" and in_float16(case) and PERCENT * incoming(case) > NEARLY_LARGEST,
        Effect(rows=_with_infinite_percent),
        example("mape", [[1001, 999]], [[1000, 1000]], "float16", reduction="sum", weights="row", weight=[1024]),
        Remedy(
            K_TF,
            "tf.cast(keras.losses.MeanAbsolutePercentageError('sum')(target, tf.cast(prediction, 'float32'), "
            "weight), 'float16')",
        ),
        versions=("keras>=2.15",),
        shown_by=(K_TF, K_TORCH),
    ),
)
