"""Defects of the Poisson loss."""

import numpy as np

from ...model.case import Case
from ...model.formats import FLOAT32, Array
from ...oracles.effect import Effect
from ...oracles.estimate import Estimate, Rules, Terms
from ..cause import K_JAX, K_TF, TF_NN, TORCH, UNREDUCED, Aspect, Quotation, Remedy, Suspect, defect, example
from ..conventions.poisson import of_rates, without_eps
from ..conventions.probabilities import EPSILON, least_probability
from .symptoms import TF_IN_FLOAT32, in_float16, nan_at, somewhere


def _zero_times_log_zero(case: Case) -> Array:
    return np.asarray((case.prediction == 0) & (case.target == 0))


@np.errstate(all="ignore")
def _overflowed(case: Case) -> Array:
    """The loss where count * log(rate) or count * log(count) rounds up to infinity, and 0 elsewhere."""
    held, count = case.format.round, case.target
    rate = case.prediction if of_rates(case) else held(np.exp(case.prediction))
    log_rate = held(np.log(held(rate + (case.options.get("eps") or 0)))) if of_rates(case) else case.prediction
    product = held(count * log_rate)
    in_stirling = (held(count * held(np.log(count))) == np.inf) & bool(case.options.get("full"))
    return np.where((product == np.inf) | in_stirling, rate - product + np.where(in_stirling, np.inf, 0), 0)


def _product_overflows(case: Case) -> Array:
    return ~np.isfinite(_overflowed(case))


def _with_overflowed_products(case: Case, rules: Rules, terms: Terms) -> Terms:
    return terms.but(value=terms.value.where(_product_overflows(case), _overflowed(case)))


def _reciprocal_overflows(case: Case) -> Array:
    held = case.format.round
    return np.asarray(held(1 / held(case.prediction + least_probability(case))) == np.inf)


def _zero_times_infinity(case: Case, rules: Rules, gradient: Estimate) -> Estimate:
    """The infinite reciprocal multiplies the count and the upstream gradient, and either may be 0."""
    return gradient.where(_reciprocal_overflows(case) & ((case.target == 0) | (gradient.exact == 0)), np.nan)


def _in_float16(case: Case) -> bool:
    return case.loss == "poisson" and in_float16(case)


_UPCAST = "torch.nn.functional.poisson_nll_loss(prediction.float(), target.float(), {}, reduction='none').half()"

DEFECTS = (
    defect(
        "float16-poisson-eps-vanishes",
        "The default `eps` of 1e-8 is lost in float16, so a rate of 0 gives inf or NaN.",
        (TORCH,),
        lambda case: without_eps(case) and in_float16(case) and (case.prediction == 0).any(),
        Effect(case=lambda case: case.but(eps=0.0)),
        example("poisson", [[0, 2]], [[1, 3]], "float16", form="rates", **UNREDUCED),
        Remedy(TORCH, _UPCAST.format("log_input=False")),
        versions=("torch>=2.0",),
        modes=("eager",),
    ),
    defect(
        "poisson-zero-times-log-zero",
        "With `eps=0`, a rate of 0 with a count of 0 gives NaN, not 0, from 0 * log(0).",
        (TORCH,),
        somewhere(_zero_times_log_zero, lambda case: of_rates(case) and case.options.get("eps") == 0),
        nan_at(_zero_times_log_zero, _zero_times_log_zero),
        example("poisson", [[0, 2]], [[0, 3]], form="rates", eps=0.0, **UNREDUCED),
        Remedy(TORCH, "prediction - target * torch.where(target == 0, 1, prediction).log()"),
        versions=("torch>=2.0",),
        suspect=Suspect("gives NaN for 0 * log(0) at a rate and a count of 0", Aspect.INFINITIES, cost=0.25),
        quotation=Quotation(
            "torch.nn.PoissonNLLLoss", "eps (float, optional): Small value to avoid evaluation of :math:`\\log(0)`"
        ),
    ),
    defect(
        "float16-poisson-product-overflows",
        "Past 65,504, count * log(rate) and count * log(count) overflow float16. That leaves inf or NaN, even where "
        "the full loss is in range.",
        (TORCH, TF_NN),
        somewhere(_product_overflows, _in_float16),
        Effect(rows=_with_overflowed_products),
        example("poisson", [[1, 1]], [[8000, 3]], "float16", full=True, **UNREDUCED),
        Remedy(TORCH, _UPCAST.format("full=True")),
        versions=("torch>=2.0", "tensorflow>=2.15"),
    ),
    defect(
        "float16-poisson-reciprocal-overflows",
        "The gradient forms 1 / rate in float16, which is inf below 1.5e-5. With a count of 0 that gives NaN, not 1.",
        (K_TF,),
        somewhere(_reciprocal_overflows, lambda case: of_rates(case) and in_float16(case)),
        Effect(gradient=_zero_times_infinity),
        example("poisson", [[1e-5, 2]], [[0, 3]], "float16", form="rates"),
        Remedy(K_TF, TF_IN_FLOAT32.format("Poisson()", "float16")),
        versions=("keras>=2.15",),
    ),
    defect(
        "x64-poisson-epsilon-in-float32",
        "In the `explicit_x64` mode, the 1e-7 that the Poisson loss adds to the rate is still rounded to float32.",
        (K_JAX,),
        lambda case: without_eps(case) and case.options.precision == "x64",
        Effect(case=lambda case: case.but(eps=float(FLOAT32.round(EPSILON)))),
        example("poisson", [[0, 2]], [[1, 3]], "float64", form="rates", precision="x64"),
        Remedy(
            K_JAX,
            "(prediction - target * jax.numpy.log(prediction + keras.ops.convert_to_tensor(np.array(1e-7), 'float64')))"
            ".mean()",
        ),
        versions=("keras>=3.16", "jax<0.11"),
        quotation=Quotation("keras.config.set_x64_mode", "Python scalars and default dtypes stay 32-bit"),
    ),
)
