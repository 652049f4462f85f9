"""Defects of the triplet margin loss."""

from functools import partial
from typing import Any

import numpy as np
from autograd.extend import defvjp, primitive

from ...losses.steps import norm
from ...model.case import Case
from ...model.formats import FORMATS, Array
from ...model.nonfinite import NAN, overflowing
from ...oracles.effect import Effect
from ...oracles.estimate import Estimate, Rules, Terms
from ..cause import OPTAX, TORCH, UNREDUCED, Quotation, Remedy, defect, example
from ..conventions.triplet import EPSILON, degree, eps_under_root, is_triplet, pairs
from .half import NEARLY_LARGEST
from .symptoms import in_float16

FLOAT16 = FORMATS["float16"]


def _eps(case: Case) -> float:
    eps = case.options.get("eps")
    return EPSILON if eps is None else float(eps)


def _optax_with(**steps: Any) -> Effect:
    return Effect(rules=lambda _, rules: rules._replace(formula=partial(rules.formula or eps_under_root, **steps)))


def _sign_matters(case: Case) -> bool:
    return is_triplet(case) and degree(case) % 2 != 0 and any((pair.difference <= 0).any() for pair in pairs(case))


def _root_of_zero(case: Case) -> bool:
    return is_triplet(case) and _eps(case) == 0 and not all(pair.difference.any(-1).all() for pair in pairs(case))


def _is_abnormal(numbers: Array) -> Array:
    size = np.abs(numbers)
    return np.asarray((size > NEARLY_LARGEST) | ((size > 0) & (size < FLOAT16.normal)))


def _stored(numbers: Array) -> Array:
    """With float16's range. The budget already has its rounding of normal numbers."""
    return np.where(_is_abnormal(numbers), FLOAT16.round(numbers).astype(numbers.dtype), numbers)


def _stored_power(base: Array, exponent: float) -> Array:
    return _stored(_stored(base) ** exponent)


_float16_power = primitive(_stored_power)
defvjp(_float16_power, lambda _, base, p: lambda upstream: upstream * _stored(p * _stored_power(base, p - 1)))


def _powers_leave_float16(case: Case) -> bool:
    if not (is_triplet(case) and in_float16(case)):
        return False
    return any(_is_abnormal((np.abs(pair.difference) ** degree(case)).sum(-1)).any() for pair in pairs(case))


def _high_p_in_float16(case: Case) -> bool:
    return is_triplet(case) and in_float16(case) and degree(case) > 2


def _slopes_leave_float16(case: Case, _: Rules, terms: Terms) -> Terms:
    """A distance's gradient is formed as difference^(p-1) * (upstream / distance^(p-1))."""
    gradients, p = dict(terms.gradients), degree(case)
    for pair in pairs(case, _eps(case)):
        power, divisor = np.abs(pair.difference) ** (p - 1), norm(pair.difference, p)[..., None] ** (p - 1)
        slope = np.nan_to_num(power / divisor)
        underflow = np.minimum(np.nan_to_num(FLOAT16.tiny * (1 + slope) / divisor), 3 * slope)
        lost = np.where(divisor > NEARLY_LARGEST, slope, underflow)
        steep = (divisor > 0) & (np.abs(case.upstream).max() > NEARLY_LARGEST * (divisor - FLOAT16.tiny))
        rising = pair.difference if pair.names == ("anchor", "positive") else -pair.difference
        for name, direction in zip(pair.names, (rising, -rising), strict=True):
            flags = overflowing(steep, direction) | NAN * (steep | (power > NEARLY_LARGEST))
            gradients[name] = gradients[name].widened(lost).allowing(flags)
    return Terms(terms.value, gradients)


def _quotient_underflows(case: Case, _: Rules, gradient: Estimate) -> Estimate:
    powers = (np.abs(pair.difference) ** (degree(case) - 1) for pair in pairs(case, _eps(case)))
    return gradient.widened(FLOAT16.tiny / 2 * sum(np.minimum(power, FLOAT16.largest) for power in powers))


def _numpy_number(case: Case) -> bool:
    return is_triplet(case) and case.format.half and case.options.typed in ("float32", "float64")


_IN_FLOAT32 = Remedy(
    TORCH,
    "torch.nn.functional.triplet_margin_loss(anchor.float(), positive.float(), negative.float(), p=3).half()",
)

DEFECTS = (
    defect(
        "triplet-powers-keep-sign",
        "Powers of the differences are taken without `abs`. Unless `norm_degree` is even, the loss is wrong or NaN.",
        (OPTAX,),
        _sign_matters,
        _optax_with(base=lambda difference: difference),
        example("triplet_margin", [[0, 0]], [[1, -2]], negative=[[0.5, 0.25]], p=1, **UNREDUCED),
        Remedy(
            OPTAX,
            "optax.losses.triplet_margin_loss("
            "0 * anchor, -abs(anchor - positive), -abs(anchor - negative), norm_degree=1)",
        ),
        versions=("optax>=0.2.5",),
        quotation=Quotation(
            "optax.losses.triplet_margin_loss", "norm_degree: The norm degree for distance calculation", broken=True
        ),
    ),
    defect(
        "triplet-root-of-zero",
        "With `eps=0`, two equal embeddings have the gradient NaN, from 0 * inf, even where the loss is 0.",
        (OPTAX,),
        _root_of_zero,
        _optax_with(),
        example("triplet_margin", [[1, 2]], [[1, 2]], negative=[[1, 2.5]], eps=0.0, **UNREDUCED),
        Remedy(OPTAX, "optax.losses.triplet_margin_loss(anchor, positive, negative, eps=1e-30)"),
        versions=("optax>=0.2.5",),
    ),
    defect(
        "float16-triplet-powers",
        "The powers and their sum are kept in float16, so a distance is infinite from 256, and 0 below about 0.0002.",
        (OPTAX,),
        _powers_leave_float16,
        _optax_with(power=_float16_power),
        example("triplet_margin", [[0, 0]], [[300, 0]], "float16", negative=[[0, 100]], **UNREDUCED),
        Remedy(
            OPTAX,
            "optax.losses.triplet_margin_loss("
            "anchor.astype('float32'), positive.astype('float32'), negative.astype('float32')).astype('float16')",
        ),
        versions=("optax>=0.2.5",),
    ),
    defect(
        "float16-triplet-gradient",
        "With `p` above 2, the gradient divides by distance^(p-1) in float16. Out of range, that gives 0, inf or NaN.",
        (TORCH,),
        _high_p_in_float16,
        Effect(rows=_slopes_leave_float16, gradient=_quotient_underflows),
        example("triplet_margin", [[0, 0]], [[300, 0]], "float16", negative=[[0, 100]], p=3),
        _IN_FLOAT32,
        versions=("torch>=2.3",),
        link="https://github.com/pytorch/pytorch/issues/43211",
    ),
    defect(
        "triplet-numpy-number-returns-float32",
        "With a NumPy number as `margin`, `norm_degree` or `eps`, the loss is float32 for half-precision inputs.",
        (OPTAX,),
        _numpy_number,
        Effect(dtype="float32"),
        example(
            "triplet_margin",
            [[0, 0]],
            [[3, 4]],
            "float16",
            negative=[[0, 1]],
            margin=0.25,
            typed="float32",
            **UNREDUCED,
        ),
        Remedy(OPTAX, "optax.losses.triplet_margin_loss(anchor, positive, negative, margin=0.25)"),
        versions=("optax>=0.2.5",),
        advice="Pass the number through `float()`.",
    ),
)
