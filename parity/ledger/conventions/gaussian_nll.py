"""Conventions of the Gaussian negative log-likelihood."""

from dataclasses import replace

import numpy as np
from autograd.tracer import getval

from ...losses.gaussian_nll import EPSILON, of_variance
from ...losses.loss import Array
from ...model.case import Case
from ...oracles.effect import Effect, Estimates, ruling
from ...oracles.estimate import Rules
from ...oracles.further import further_outputs
from ...worker.outputs import SECOND
from ..cause import OPTAX, TORCH, Aspect, Remedy, Suspect, T, X, convention, example
from ..defects.symptoms import in_own_format, without_autocast


def is_gaussian(case: Case) -> bool:
    return case.loss == "gaussian_nll"


def least_variance(case: Case) -> float:
    eps = case.options.get("eps")
    return EPSILON if eps is None else float(eps)


def is_clamped(case: Case) -> bool:
    return is_gaussian(case) and bool((case.inputs["variance"] < least_variance(case)).any())


def under_autocast(case: Case) -> bool:
    return is_gaussian(case) and case.options.precision == "mixed" and case.format.half


def _clamp_without_slope(
    prediction: Array, target: Array, variance: Array, full: bool = False, eps: float = EPSILON
) -> Array:
    return of_variance(prediction, target, variance + np.maximum(eps - getval(variance), 0), full)


def _curved_through_clamp(case: Case, _: Rules, further: Estimates) -> Estimates:
    """A second backward pass takes what the clamp adds for a constant too."""
    if case.options.derivative != SECOND:
        return further
    added = np.maximum(least_variance(case) - case.inputs["variance"], 0)

    def raised(prediction: Array, target: Array, variance: Array, full: bool = False, eps: float = EPSILON) -> Array:
        return of_variance(prediction, target, variance + added, full)

    return further_outputs(case, [ruling(formula=raised)])


CONVENTIONS = (
    convention(
        "gaussian-gradient-passes-clamp",
        "A variance below `eps` gets the gradient that `eps` would have, though the loss does not depend on it.",
        (TORCH,),
        is_clamped,
        replace(ruling(formula=_clamp_without_slope), further=_curved_through_clamp),
        example("gaussian_nll", [[1, 2]], [[0, 0]], variance=[[0.125, 1]], eps=0.25),
        Remedy(
            OPTAX,
            "(lambda clamped: (jax.numpy.log(clamped) + (prediction - target) ** 2 / clamped).mean() / 2)"
            "(variance + jax.lax.stop_gradient(jax.numpy.maximum(0.25 - variance, 0)))",
        ),
        suspect=Suspect("passes the gradient through the clamp of the variance", Aspect.GRADIENT),
    ),
    convention(
        "gaussian-outside-cpu-autocast",
        "On the CPU, autocast leaves `gaussian_nll_loss` in half precision, unlike `mse_loss` and `poisson_nll_loss`.",
        (TORCH,),
        under_autocast,
        Effect(case=without_autocast, rules=in_own_format),
        example("gaussian_nll", X, T, "bfloat16", variance=[[0.5, 2], [4, 3]], precision="mixed"),
        Remedy(OPTAX, "(jax.numpy.log(variance) + (prediction - target) ** 2 / variance).mean() / 2"),
        devices=("cpu",),
    ),
)
