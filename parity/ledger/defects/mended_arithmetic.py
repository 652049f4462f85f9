"""Defects in how older releases divided, normalised and chose dtypes."""

from dataclasses import replace

import numpy as np

from ...losses.steps import norm
from ...model.case import Case
from ...model.formats import Array
from ...model.nonfinite import NAN
from ...oracles.effect import Effect, Raises
from ...oracles.estimate import Rules, Terms, total
from ...oracles.rows import classes_last
from ..cause import K_JAX, K_TF, K_TORCH, KERAS, OPTAX, UNREDUCED, Remedy, T, X, defect, example
from ..conventions.cosine import cosine, cosine_or_distance, has_row_below
from ..conventions.focal import CLIPPED, binary
from ..conventions.probabilities import EPSILON, least_probability
from .cosine import LENGTH_SLOPE_UNDERFLOWS, OTHER_INPUT
from .symptoms import in_float16, in_half, may_break_at


def _weighs_nothing(case: Case) -> bool:
    whole = case.batch
    return case.options.reduction == "weighted_mean" and whole.weight is not None and not whole.weight.any()


def _has_no_length(case: Case, name: str) -> Array:
    """For each row, whether the slope of one over its length, by its squared length, overflows."""
    squares = total(classes_last(case, case.inputs[name]) ** 2)
    return np.asarray(squares**-1.5 > np.finfo(np.float64 if case.dtype == "float64" else np.float32).max)


def _nan_without_length(case: Case, _: Rules, terms: Terms) -> Terms:
    gradients = terms.gradients.items()
    return Terms(terms.value, {name: each.where(_has_no_length(case, name), np.nan) for name, each in gradients})


def _is_zero(case: Case, name: str) -> Array:
    return np.asarray(~classes_last(case, case.inputs[name]).any(-1, keepdims=True))


def _other_input_over_zero(case: Case, _: Rules, terms: Terms) -> Terms:
    sign = -1 if case.loss == "cosine_distance" else 1
    others = {name: sign * classes_last(case, case.inputs[other]) for name, other in OTHER_INPUT.items()}
    gradients = terms.gradients.items()
    return Terms(terms.value, {name: each.where(_is_zero(case, name), others[name] / 0.0) for name, each in gradients})


def _vanishes(case: Case, name: str) -> Array:
    """For each row, whether all its squares round to 0 though it is not 0."""
    squares = case.format.round(classes_last(case, case.inputs[name]) ** 2)
    return np.asarray(~squares.any(-1, keepdims=True) & ~_is_zero(case, name))


def _over_the_floor(case: Case, rules: Rules, terms: Terms) -> Terms:
    """Such a row is divided by the floor, so its gradient is the other row's direction over that."""
    value, gradients, floor = terms.value, dict(terms.gradients), least_probability(case)
    for name, other in OTHER_INPUT.items():
        rows, others = (classes_last(case, case.inputs[each]) for each in (name, other))
        growth = np.where(_vanishes(case, name), np.maximum(norm(rows)[..., None] / floor, 1), 1)
        value, gradients[other] = value.times(growth[..., 0]), gradients[other].times(growth)
        slope = others / np.where(_vanishes(case, other), floor, np.maximum(norm(others)[..., None], floor)) / floor
        gradients[name] = gradients[name].where(_vanishes(case, name), slope, 2 * rules.u * np.abs(slope), NAN)
    return Terms(value, gradients)


def _has_constant_of_other_dtype(case: Case) -> bool:
    """A loss class then computed in float32."""
    dtype = case.dtype if case.options.entry == "function" else "float32"
    if case.loss == "huber" and case.options.constant:
        own = {"int": "int32", "float64": "float64", "tensor": case.dtype}.get(case.options.typed, "float32")
        return own != dtype
    return case.loss in ("huber", "poisson", "mape") and dtype != "float32"


def _half_function(case: Case) -> bool:
    return case.format.half and case.options.entry == "function"


_COSINE_IN_FLOAT32 = Remedy(K_TORCH, "keras.losses.CosineSimilarity(reduction='none')(target, prediction)")

DEFECTS = (
    defect(
        "zero-weights-give-nan-gradient",
        "If the weights sum to 0, `mean_with_sample_weight` gives the loss 0, but a gradient of NaN.",
        (K_TORCH,),
        _weighs_nothing,
        may_break_at(NAN, gradient=lambda case: True),
        example("mse", X, T, weights="row", weight=[0, 0], reduction="weighted_mean"),
        Remedy(
            K_TORCH, "keras.losses.MeanSquaredError('sum')(target, prediction, weight) / weight.sum().clamp(min=1e-7)"
        ),
        versions=("keras>=3.7,<3.15",),
    ),
    defect(
        "cosine-zero-row-gradient-is-nan",
        "A row of zeros has a gradient of NaN, because the floor is applied after one over its length is taken.",
        (K_TORCH, K_JAX),
        lambda case: cosine(case) and any(_has_no_length(case, name).any() for name in case.differentiable),
        Effect(rows=_nan_without_length),
        example("cosine_similarity", [[0, 0]], [[3, 4]], **UNREDUCED),
        Remedy(OPTAX, "-optax.cosine_similarity(prediction, target, epsilon=1e-14)"),
        versions=("keras>=3.6,<3.16",),
    ),
    defect(
        "cosine-zero-norm-gradient-is-nan",
        "A row of zeros has a gradient of NaN, because JAX's norm has no slope there.",
        (K_JAX,),
        lambda case: cosine(case) and any(_is_zero(case, name).any() for name in case.differentiable),
        Effect(rows=_nan_without_length),
        example("cosine_similarity", [[0, 0]], [[3, 4]], **UNREDUCED),
        Remedy(OPTAX, "-optax.cosine_similarity(prediction, target, epsilon=1e-14)"),
        versions=("keras>=3,<3.6",),
    ),
    defect(
        "half-cosine-floor-rounded",
        "The floor of 1e-7 on a row's length is rounded to half precision, and in float16 becomes 1.19e-7.",
        KERAS,
        lambda case: in_half(case) and has_row_below(case, EPSILON),
        Effect(case=lambda case: case.but(eps=least_probability(case))),
        example("cosine_similarity", [[0, 0]], [[3, 4]], "float16", **UNREDUCED).but(upstream=np.array([2.0**-14])),
        _COSINE_IN_FLOAT32,
        versions=("keras>=3,<3.6",),
    ),
    defect(
        "float16-cosine-norm-slope-underflows",
        "In float16 the gradient through a row's norm is a sum of tiny terms, which a wide row loses to underflow.",
        KERAS,
        lambda case: cosine(case) and in_float16(case),
        LENGTH_SLOPE_UNDERFLOWS,
        example("cosine_similarity", [[10] + [1] * 255], [[1] * 256], "float16", **UNREDUCED).but(
            upstream=np.array([2.0**-13])
        ),
        _COSINE_IN_FLOAT32,
        versions=("keras>=3,<3.6",),
        shown_by=(K_TORCH,),
    ),
    defect(
        "float64-focal-clips-logits",
        "With `from_logits=True`, the binary focal loss clips the sigmoid of float64 logits to float64's "
        "[1e-7, 1 - 1e-7], though it goes on in float32.",
        (K_TORCH, K_JAX),
        lambda case: binary(case) and (case.options.form, case.dtype) == ("logits", "float64"),
        replace(CLIPPED, comes_first=True),
        example("binary_focal", [[30]], [[0]], "float64", **UNREDUCED),
        Remedy(OPTAX, "optax.sigmoid_focal_loss(prediction, target).mean(-1)"),
        versions=("keras>=3.12,<3.16",),
    ),
    defect(
        "mape-returns-float32",
        "The percentage error's floor is a float32 tensor, so the function returns float32 for half-precision input.",
        (K_TORCH,),
        lambda case: case.loss == "mape" and _half_function(case),
        Effect(dtype="float32"),
        example("mape", [[0.5, 2]], [[1, 1]], "bfloat16", **UNREDUCED),
        Remedy(K_TORCH, "keras.ops.cast(keras.losses.mean_absolute_percentage_error(target, prediction), 'bfloat16')"),
        versions=("keras>=3,<3.4",),
    ),
    defect(
        "generalized-one-sample-returns-float32",
        "The generalised cross-entropy returns float32 for one unbatched half-precision sample.",
        (K_TORCH,),
        lambda case: case.loss == "generalized_cross_entropy" and case.prediction.ndim == 1 and _half_function(case),
        Effect(dtype="float32"),
        example("generalized_cross_entropy", [0.75, 0.25], 0, "float16", layout="vector", **UNREDUCED),
        Remedy(K_TORCH, "keras.losses.categorical_generalized_cross_entropy(target[None], prediction[None], 0.5)[0]"),
        versions=("keras>=3.10,<3.16",),
    ),
    defect(
        "float32-constant-raises",
        "Huber's `delta`, and the epsilon of the Poisson loss and of the percentage error, keep their own dtype. So "
        "those functions raise on any input but float32, and the Huber loss raises on a `delta` that is an int.",
        (K_TF,),
        _has_constant_of_other_dtype,
        Effect(raises=Raises("InvalidArgumentError|TypeError", "was expected to be a|does not match type|same dtype")),
        example("huber", X, T, "float64", **UNREDUCED),
        Remedy(K_TF, "keras.losses.huber(target, prediction, keras.ops.convert_to_tensor(1, 'float64'))"),
        versions=("keras>=3,<3.4",),
    ),
    defect(
        "float16-cosine-length-vanishes",
        "In float16 a row whose numbers are all below 0.00017 is divided by 1e-7 in place of its length, "
        "so its similarity can be far above 1, and its gradient overflows.",
        (K_TF, K_JAX),
        lambda case: (
            cosine(case) and in_float16(case) and any(_vanishes(case, name).any() for name in case.differentiable)
        ),
        Effect(rows=_over_the_floor),
        example("cosine_similarity", [[1e-4, 1e-4]], [[1, 0]], "float16", **UNREDUCED),
        _COSINE_IN_FLOAT32,
        versions=("keras>=3,<3.6",),
    ),
    defect(
        "cosine-zero-row-gradient-is-infinite",
        "Without `epsilon`, a row of zeros has the similarity NaN, but a gradient that is infinite.",
        (OPTAX,),
        lambda case: (
            cosine_or_distance(case)
            and not case.options.get("eps")
            and any(_is_zero(case, name).any() for name in case.differentiable)
        ),
        Effect(rows=_other_input_over_zero),
        example("cosine_similarity", [[0, 0]], [[3, -4]], **UNREDUCED),
        advice="Pass an `epsilon`.",
        versions=("optax>=0.2.2,<0.2.4",),
    ),
    defect(
        "focal-rejects-numpy-alpha",
        "`sigmoid_focal_loss` raises on half-precision logits if `alpha` is a NumPy number.",
        (OPTAX,),
        lambda case: (
            binary(case)
            and case.format.half
            and case.options.get("alpha") is not None
            and case.options.typed in ("float32", "float64")
        ),
        Effect(raises=Raises("TypeError", "must have equal output types|must have identical types")),
        example("binary_focal", [[1]], [[1]], "bfloat16", alpha=0.75, typed="float32", **UNREDUCED),
        Remedy(OPTAX, "optax.sigmoid_focal_loss(prediction, target, alpha=0.75)"),
        versions=("optax>=0.2.2,<0.2.5",),
    ),
)
