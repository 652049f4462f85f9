"""Defects of the logarithmic and the percentage error."""

from ...oracles.effect import Effect
from ..cause import K_TF, K_TORCH, UNREDUCED, Remedy, defect, example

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
)
