"""Defects of the Gaussian negative log-likelihood."""

import math

import numpy as np

from ...model.case import Case
from ...model.formats import FORMATS, Array
from ...model.nonfinite import multiplied, overflowing
from ...oracles.effect import Effect
from ...oracles.estimate import Estimate, Rules, Terms
from ...oracles.reduction import backward
from ..cause import TORCH, UNREDUCED, Remedy, T, X, defect, example
from ..conventions.gaussian_nll import is_gaussian, least_variance, under_autocast
from .half import NEARLY_LARGEST
from .symptoms import as_far_as, in_own_format

FLOAT16 = FORMATS["float16"]


def _in_float16(case: Case) -> bool:
    """Autocast does not widen all of its steps, on any device."""
    return is_gaussian(case) and case.dtype == "float16"


def _is_abnormal(*steps: Array) -> Array:
    """Whether any of these results is too large for float16, or so small that it loses digits there."""
    sizes = np.abs(np.broadcast_arrays(*steps))
    return np.asarray(((sizes > FLOAT16.largest) | ((sizes > 0) & (sizes < FLOAT16.normal))).any(0))


def _total_overflows(variance: Array, part: Array) -> Array:
    """Flags for one part of a shared variance's gradient, which is added up over the copies by itself."""
    shared = tuple(axis for axis in range(variance.ndim) if not np.ptp(variance, axis).any()) if variance.size else ()
    total = part.sum(shared, keepdims=True)
    return overflowing(np.abs(total) > NEARLY_LARGEST, total)


def _steps_in_float16(case: Case, rules: Rules, terms: Terms) -> Terms:
    """torch's steps, forward and backward. Where one is out of range, the result may be what they give."""
    held = FLOAT16.round
    error = held(case.prediction - case.target)
    variance = np.maximum(case.inputs["variance"], held(least_variance(case)))
    square = error**2
    ratio = held(square) / variance
    value = held(held(np.log(variance)) + held(ratio)) / 2 + bool(case.options.get("full")) * math.log(2 * math.pi) / 2

    slope = backward(case, rules, Estimate(np.ones(error.shape), np.zeros(error.shape))).exact
    half = held(slope) / 2
    by_square, steepness = held(half) / variance, held(ratio) / variance
    by_error = held(by_square) * held(2 * error)
    by_variance = held(by_square) - held(held(half) * held(steepness))

    def amended(estimate: Estimate, result: Array, *steps: Array) -> Estimate:
        return as_far_as(estimate, np.where(_is_abnormal(variance, *steps), result, estimate.exact))

    prediction, spread = terms.gradients["prediction"], terms.gradients["variance"]
    gradients = {
        "prediction": amended(prediction, held(by_error) / slope, half, by_square, 2 * error),
        "variance": amended(spread, held(by_variance) / slope, half, by_square, square, steepness, half * steepness),
    }
    flags = _total_overflows(variance, by_square) | _total_overflows(variance, -half * steepness)
    gradients["variance"] = gradients["variance"].allowing(multiplied(flags, slope))
    return Terms(amended(terms.value, value, square, ratio), gradients)


_IN_FLOAT32 = "torch.nn.functional.gaussian_nll_loss(prediction.float(), target.float(), variance.float(){})"

DEFECTS = (
    defect(
        "float16-gaussian-range",
        "The squared error and its quotients by the variance are kept in float16. An error of 256 gives inf however "
        "large the variance is, and a small variance gives the gradient inf or NaN.",
        (TORCH,),
        _in_float16,
        Effect(rows=_steps_in_float16),
        example("gaussian_nll", [[300]], [[0]], "float16", variance=[[10000]], **UNREDUCED),
        Remedy(TORCH, _IN_FLOAT32.format(", reduction='none'") + ".half()"),
        versions=("torch>=2.3",),
    ),
    defect(
        "autocast-gaussian-in-half",
        "Under autocast on a GPU, `gaussian_nll_loss` returns float32 but takes the error in half precision.",
        (TORCH,),
        under_autocast,
        Effect(rules=in_own_format, dtype="float32"),
        example("gaussian_nll", np.array(X) / 3, T, "bfloat16", variance=[[0.5, 2], [4, 3]], precision="mixed"),
        Remedy(TORCH, _IN_FLOAT32.format("")),
        versions=("torch>=2.0",),
        devices=("cuda",),
    ),
)
