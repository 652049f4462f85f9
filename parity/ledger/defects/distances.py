"""Defects of L1, Huber's loss and KL divergence."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ...model.case import Case
from ...model.formats import FLOAT32, Array
from ...model.nonfinite import MINUS_INF, NAN, PLUS_INF, overflowing
from ...oracles.effect import Effect, ruling
from ...oracles.estimate import Estimate, Rules, Terms
from ..cause import (
    K_JAX,
    K_TF,
    K_TORCH,
    KERAS,
    OPTAX,
    TORCH,
    UNREDUCED,
    Aspect,
    Quotation,
    Remedy,
    Suspect,
    T,
    X,
    defect,
    example,
    slope_at,
)
from ..conventions.probabilities import EPSILON, least_probability
from .half import NEARLY_LARGEST
from .symptoms import (
    IN_FLOAT32,
    TF_IN_FLOAT32,
    WATCH_THE_LOSS,
    WITH_NAN,
    in_float16,
    in_own_format,
    nan_at,
    somewhere,
    underflowing,
    weighted_under_autocast,
    without_autocast,
)

_FLOAT32_CLIP = float(FLOAT32.round(EPSILON)), 1.0


def _error(case: Case) -> Array:
    return case.prediction - case.target


def is_smooth_l1(case: Case) -> bool:
    return case.loss == "smooth_l1" or (case.loss == "huber" and case.options.entry == "variant")


def _nan_error(case: Case) -> Array:
    return np.isnan(_error(case))


def _infinite_error(case: Case) -> Array:
    return np.isinf(_error(case))


def _rounded_at_delta(case: Case, rules: Rules, terms: Terms) -> Terms:
    """Two roundings at the size of delta."""
    return terms.but(gradient=terms.gradient.widened(2 * rules.u * (case.options.constant or 1)))


def _upstream_misread(case: Case) -> Case:
    size = case.prediction.size if case.options.reduction == "none" else 1
    misread = np.resize(case.upstream, size).astype(np.float32).view(case.format.type)[:size]
    return case._replace(upstream=misread.astype(float))


def _masked_class(case: Case) -> Array:
    return np.asarray((case.prediction == -np.inf) & (case.target == 0))


def _clipped(case: Case) -> tuple[Array, Array]:
    return np.maximum(case.prediction, least_probability(case)), np.maximum(case.target, least_probability(case))


def _ratio_overflows(case: Case) -> Array:
    p, t = _clipped(case)
    return np.asarray(t / p > NEARLY_LARGEST)


def _clipped_slope_overflows(case: Case) -> Array:
    """Or the ratio itself. A clip's slope of 0 makes NaN of the infinity that comes before it."""
    p, t = _clipped(case)
    upstream = abs(case.upstream).max() * (1 if case.weight is None else abs(case.batch.inputs["weight"]).max())
    factor = upstream + case.format.tiny / 2 / p  # it passes through upstream * p, which is subnormal
    return np.asarray(_ratio_overflows(case) | ((p <= least_probability(case)) & (factor * t / p > NEARLY_LARGEST)))


def _slope_overflows(case: Case) -> Array:
    p, t = _clipped(case)
    return np.asarray(np.maximum(np.maximum(t, 1) / p**2, p / t) > NEARLY_LARGEST)


def _in_float16(steep: Callable[[Case], Array], case: Case, rules: Rules, terms: Terms) -> Terms:
    value = terms.value.allowing(PLUS_INF * _ratio_overflows(case))
    return terms.but(value=value, gradient=terms.gradient.allowing((MINUS_INF | NAN) * steep(case)))


def _products_underflow(case: Case, rules: Rules, gradient: Estimate) -> Estimate:
    p, t = _clipped(case)
    return underflowing(gradient, rules.format.tiny * (1 + t / p) / p, products=2)


def _quotient_overflows(case: Case, rules: Rules, gradient: Estimate) -> Estimate:
    return gradient.allowing(overflowing(abs(gradient.exact) / _clipped(case)[1] > NEARLY_LARGEST, gradient.exact))


def _kl(case: Case) -> bool:
    return case.loss == "kl_divergence"


def _kl_near_zero(case: Case) -> bool:
    return _kl(case) and bool(((case.prediction < 2 * EPSILON) | (case.target < 2 * EPSILON)).any())


def _square_underflows(of_gradient: bool, case: Case, rules: Rules, gradient: Estimate) -> Estimate:
    lost = rules.format.tiny / _clipped(case)[0] ** 2
    return underflowing(gradient, lost * abs(gradient.exact) if of_gradient else lost, products=1)


def _half_kl(p: float, t: float, upstream: float) -> Case:
    case = example("kl_divergence", [[p, 1 - p]], [[t, 1 - t]], "float16", form="probs", target="soft", **UNREDUCED)
    return case.but(upstream=np.array([float(upstream)]))


_KL_RATIO = defect(
    "float16-kl-ratio-overflows",
    "KL divergence forms t / p in float16, and its gradient 1 / p^2 and p / t. Past 65,504 they leave inf or NaN.",
    (K_TF, K_TORCH),
    somewhere(_slope_overflows, lambda case: _kl(case) and in_float16(case)),
    Effect(rows=partial(_in_float16, _slope_overflows)),
    example("kl_divergence", [[1e-3, 1]], [[0.5, 0.5]], "float16", form="probs", target="soft"),
    Remedy(K_TF, TF_IN_FLOAT32.format("KLDivergence()", "float16")),
    versions=("keras>=2.15",),
)

DEFECTS = (
    defect(
        "kl-clips-in-float32",
        "In float64, KL divergence still clips at float32's rounding of 1e-7.",
        (K_JAX, K_TORCH),
        lambda case: case.dtype == "float64" and _kl_near_zero(case),
        ruling(clip=_FLOAT32_CLIP),
        example("kl_divergence", [[0, 1]], [[1, 0]], "float64", form="probs", precision="x64"),
        Remedy(
            K_TORCH,
            "torch.nn.functional.kl_div(prediction.clamp(1e-7, 1).log(), target.clamp(1e-7, 1), reduction='batchmean')",
        ),
        versions=("keras>=3",),
    ),
    defect(
        "compiled-kl-clips-in-float32",
        "Compiled, KL divergence clips at float32's 1e-7 in every dtype, but ends its gradient at the dtype's own.",
        (K_TORCH,),
        lambda case: case.dtype != "float32" and _kl_near_zero(case),
        Effect(rules=lambda _, rules: rules._replace(clip=_FLOAT32_CLIP, slope_bounds=rules.clip)),
        example("kl_divergence", [[0, 1]], [[1, 0]], "float16", form="probs", **UNREDUCED),
        Remedy(K_TORCH, IN_FLOAT32.format("KLDivergence(reduction=None)", "float16")),
        versions=("keras>=3",),
        modes=("compiled",),
    ),
    defect(
        "compiled-l1-drops-weights",
        "Compiled, `l1_loss` takes no notice of `weight`: its `__torch_function__` dispatch does not pass it on.",
        (TORCH,),
        lambda case: case.loss == "l1" and case.weight is not None,
        Effect(case=lambda case: case.but(weights="none", weight=None)),
        example("l1", X, np.zeros((2, 2)), weights="class", weight=[1, 3], **UNREDUCED),
        Remedy(TORCH, "torch.nn.functional.l1_loss(prediction, target, reduction='none') * weight"),
        versions=("torch>=2.6",),
        modes=("compiled",),
        link="https://github.com/pytorch/pytorch/pull/193003",
    ),
    defect(
        "compiled-l1-misreads-upstream",
        "Compiled under autocast with weights, `l1_loss` reads a float32 upstream gradient's bytes as half precision.",
        (TORCH,),
        lambda case: case.loss == "l1" and weighted_under_autocast(case),
        Effect(case=_upstream_misread),
        example("l1", X, np.zeros((2, 2)), "bfloat16", precision="mixed", weights="scalar", weight=1, **UNREDUCED),
        Remedy(TORCH, "torch.nn.functional.l1_loss(prediction.float(), target.float(), reduction='none') * weight"),
        versions=("torch>=2.6",),
        modes=("compiled",),
    ),
    defect(
        "compiled-smooth-l1-hides-nan",
        "Compiled, `smooth_l1_loss` gives a NaN error the gradient 0.",
        (TORCH,),
        somewhere(_nan_error, is_smooth_l1),
        slope_at(_nan_error, 0.0),
        example("huber", [[np.nan]], [[0]], entry="variant"),
        Remedy(TORCH, WITH_NAN.format("torch.nn.functional.smooth_l1_loss(prediction, target)")),
        versions=("torch>=2.0",),
        modes=("compiled",),
        advice=WATCH_THE_LOSS,
    ),
    defect(
        "x64-delta-in-float32",
        "In the `explicit_x64` mode, Huber's delta is still rounded to float32.",
        (K_JAX,),
        lambda case: case.options.precision == "x64" and case.options.constant,
        Effect(case=lambda case: case.but(constant=float(FLOAT32.round(case.options.constant)))),
        example("huber", [[1]], [[0]], "float64", precision="x64", constant=0.1),
        Remedy(OPTAX, "optax.huber_loss(prediction, target, delta=0.1).mean()"),
        versions=("keras>=3.16", "jax<0.11"),
        advice="The workaround needs `jax_enable_x64`, without which JAX rounds a Python number to float32.",
        quotation=Quotation("keras.config.set_x64_mode", "Python scalars and default dtypes stay 32-bit"),
    ),
    defect(
        "abs-hides-nan",
        "A NaN error has the gradient 0, though the loss is NaN.",
        (TORCH, K_TORCH),
        somewhere(_nan_error, lambda case: case.loss == "l1" or (is_smooth_l1(case) and case.options.get("beta") == 0)),
        slope_at(_nan_error, 0.0),
        example("l1", [[np.nan]], [[0]]),
        Remedy(TORCH, WITH_NAN.format("torch.nn.functional.l1_loss(prediction, target)")),
        versions=("torch>=2.0", "keras>=3"),
        advice=WATCH_THE_LOSS,
    ),
    defect(
        "abs-takes-nan-for-positive",
        "A NaN error has the gradient 1, though the loss is NaN.",
        (K_JAX,),
        somewhere(_nan_error, lambda case: case.loss == "l1"),
        slope_at(_nan_error, 1.0),
        example("l1", [[np.nan]], [[0]]),
        Remedy(K_JAX, WITH_NAN.format("keras.losses.MeanAbsoluteError()(target, prediction)")),
        versions=("keras>=3",),
        advice=WATCH_THE_LOSS,
    ),
    defect(
        "weighted-l1-ignores-autocast",
        "Under autocast `l1_loss` computes in float32, but not when it is given weights.",
        (TORCH,),
        lambda case: case.loss == "l1" and weighted_under_autocast(case),
        Effect(case=without_autocast, rules=in_own_format),
        example("l1", np.array(X) / 3, T, "bfloat16", precision="mixed", weights="class", weight=[1, 3], **UNREDUCED),
        Remedy(
            TORCH,
            "torch.nn.functional.l1_loss(prediction.float(), target.float(), reduction='none') * weight.float()",
        ),
        versions=("torch>=2.6",),
    ),
    defect(
        "huber-infinite-error",
        "An infinite error has the gradient NaN, not delta, from the squared branch that is not taken.",
        KERAS,
        somewhere(_infinite_error, lambda case: case.loss == "huber"),
        nan_at(gradient=_infinite_error),
        example("huber", [[np.inf]], [[0]]),
        Remedy(
            K_TF, "tf.reduce_mean((near := tf.minimum(error := abs(prediction - target), 1)) ** 2 / 2 + (error - near))"
        ),
        versions=("keras>=2.15",),
    ),
    defect(
        "huber-gradient-cancels",
        "The gradient of a small error is formed as delta + (error - delta), so it loses its digits, or is 0.",
        (OPTAX,),
        lambda case: case.loss == "huber" and (abs(_error(case)) < (case.options.constant or 1)).any(),
        Effect(rows=_rounded_at_delta),
        example("huber", [[1e-8]], [[0]], **UNREDUCED),
        Remedy(
            OPTAX,
            "jax.numpy.where(abs(prediction - target) <= 1, optax.l2_loss(prediction, target), "
            "abs(prediction - target) - 0.5)",
        ),
        versions=("optax>=0.2.2",),
    ),
    defect(
        "kl-masked-class",
        "A class whose probability and target are both 0 gives NaN, from 0 * inf.",
        (TORCH, OPTAX),
        somewhere(_masked_class, _kl),
        nan_at(value=_masked_class),
        example("kl_divergence", [[0, -np.inf]], [[1, 0]], **UNREDUCED),
        Remedy(TORCH, "torch.nn.functional.kl_div(prediction.clamp(min=-1e4), target, reduction='none')"),
        versions=("torch>=2.0", "optax>=0.2.2"),
        suspect=Suspect("gives NaN for 0 * inf at a masked class", Aspect.INFINITIES, _kl, cost=0.25),
        link="https://github.com/google-deepmind/optax/pull/1786",
        quotation=Quotation(
            "optax.kl_divergence",
            "Probabilities of target distribution with shape [..., dim]. Expected to be strictly positive.",
        ),
    ),
    _KL_RATIO,
    replace(
        _KL_RATIO,
        name="float16-kl-square-overflows",
        implementations=(K_JAX,),
        remedy=Remedy(K_JAX, IN_FLOAT32.format("KLDivergence()", "float16")),
        versions=("keras>=3", "jax<0.12.1"),
    ),
    defect(
        "float16-kl-quotient-overflows",
        "KL divergence forms t / p in float16, and its gradient upstream * t / p. Past 65,504 they leave inf or NaN.",
        (K_JAX,),
        somewhere(_clipped_slope_overflows, lambda case: _kl(case) and in_float16(case)),
        Effect(rows=partial(_in_float16, _clipped_slope_overflows)),
        example("kl_divergence", [[1e-6, 1]], [[0.5, 0.5]], "float16", form="probs", target="soft"),
        Remedy(K_JAX, IN_FLOAT32.format("KLDivergence()", "float16")),
        versions=("keras>=3", "jax>=0.12.1"),
    ),
    defect(
        "float16-kl-gradient-underflows",
        "KL's gradient forms upstream * t and upstream * p in float16, and loses them to underflow.",
        KERAS,
        lambda case: _kl(case) and in_float16(case),
        Effect(gradient=_products_underflow),
        _half_kl(2**-7, 2**-10, upstream=2**-16),
        Remedy(K_TF, TF_IN_FLOAT32.format("KLDivergence(reduction='none')", "float16")),
        versions=("keras>=2.15",),
    ),
    defect(
        "float16-kl-gradient-overflows",
        "On JAX it forms upstream / p before multiplying by t, which overflows under loss scaling.",
        (K_JAX,),
        lambda case: _kl(case) and in_float16(case),
        Effect(gradient=_quotient_overflows),
        _half_kl(2**-7, 2**-10, upstream=1024),
        Remedy(K_JAX, IN_FLOAT32.format("KLDivergence(reduction='none')", "float16")),
        versions=("keras>=3", "jax<0.12.1"),
    ),
    defect(
        "compiled-kl-square-underflows",
        "XLA turns t / p / p into t / p^2, and that square underflows float16.",
        (K_TF,),
        lambda case: _kl(case) and in_float16(case),
        Effect(gradient=partial(_square_underflows, True)),
        _half_kl(2e-4, 2e-4, upstream=1),
        Remedy(K_TF, TF_IN_FLOAT32.format("KLDivergence(reduction='none')", "float16")),
        versions=("keras>=2.15",),
        modes=("compiled",),
        shown_on=("cpu",),
    ),
    defect(
        "compiled-kl-product-underflows",
        "Compiled on JAX, the gradient forms upstream * p * t in float16 before dividing by p^2.",
        (K_JAX,),
        lambda case: _kl(case) and in_float16(case),
        Effect(gradient=partial(_square_underflows, False)),
        _half_kl(2**-6, 2**-6, upstream=2**-14),
        Remedy(K_JAX, IN_FLOAT32.format("KLDivergence(reduction='none')", "float16")),
        versions=("keras>=3", "jax<0.12.2"),
        modes=("compiled",),
        shown_on=("cpu",),
    ),
)
