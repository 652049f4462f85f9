"""Slips that leave out a part of a formula, or add one."""

from typing import Any

import autograd.numpy as np

from ...losses.gaussian_nll import EPSILON
from ...losses.loss import Array, Formula
from ...losses.steps import softplus, weigh, weighed_log
from ...model.case import Case
from ...oracles.effect import Effect, ruling
from ..cause import Aspect, Cause, Condition, Suspect, T, X, Y, Z, example, slip


def _part(name: str, does: str, when: Condition, effect: Effect, shown: Case, cost: float = 1.3) -> Cause:
    return slip(name, when, effect, shown, Suspect(does, Aspect.FORMULA, cost=cost, in_kernels="alone"))


def _of(*losses: str) -> Condition:
    """Whether it is one of these losses, with nothing before or inside it that another formula would lose."""
    return lambda case: case.loss in losses and case.options.activation == "none" and case.pos_weight is None


def _by_form(**formulas: Formula) -> Effect:
    return Effect(rules=lambda case, rules: rules._replace(formula=formulas[case.options.form]))


def _setting(**options: Any) -> Effect:
    return Effect(case=lambda case: case.but(**options))


def _minus_logarithm(prediction: Array, target: Array, eps: float = 0.0, **_: Any) -> Array:
    return weighed_log(-target, prediction + eps)


def _minus_product(prediction: Array, target: Array, **_: Any) -> Array:
    return weigh(-target, prediction)


def _positive_term(prediction: Array, target: Array) -> Array:
    return weigh(target, softplus(-prediction))


def _scaled_error(prediction: Array, target: Array, variance: Array, eps: float = EPSILON, **_: Any) -> Array:
    return (prediction - target) ** 2 / np.maximum(variance, eps) / 2


def _unclamped_hinge(prediction: Array, target: Array) -> Array:
    return 1 - target * prediction


_GAUSSIAN = example("gaussian_nll", X, T, variance=[[2, 1], [0.5, 3]])
_FOCAL = example("sparse_categorical_focal", Z, Y)

SLIPS = (
    _part(
        "positive-term-only",
        "leaves out the term of the negatives, (1 - target) * log(1 - p)",
        _of("bce", "bce_with_logits"),
        _by_form(probs=_minus_logarithm, logits=_positive_term),
        example("bce_with_logits", X, T),
    ),
    _part(
        "kl-without-target-entropy",
        "leaves out target * log(target), which makes it a cross-entropy",
        _of("kl_divergence"),
        _by_form(probs=_minus_logarithm, log_probs=_minus_product),
        example("kl_divergence", [[-1, -0.5]], [[0.5, 0.5]], target="soft"),
    ),
    _part(
        "poisson-without-rate",
        "leaves out the rate, and keeps only -count * log(rate)",
        _of("poisson"),
        _by_form(rates=_minus_logarithm, log_rates=_minus_product),
        example("poisson", X, T),
    ),
    _part(
        "gaussian-without-log-variance",
        "leaves out the logarithm of the variance",
        _of("gaussian_nll"),
        _by_form(values=_scaled_error),
        _GAUSSIAN,
    ),
    _part(
        "gaussian-adds-constant",
        "adds log(2 pi) / 2, as full=True does",
        lambda case: case.loss == "gaussian_nll" and not case.options.get("full"),
        _setting(full=True),
        _GAUSSIAN,
        cost=1.0,
    ),
    slip(
        "gaussian-without-half",
        _of("gaussian_nll"),
        ruling(factor=2.0),
        _GAUSSIAN,
        Suspect("leaves out the factor of 1/2", Aspect.SCALE, in_kernels="alone"),
    ),
    _part(
        "focal-without-alpha",
        "leaves out the factor alpha",
        _of("categorical_focal", "sparse_categorical_focal"),
        _setting(alpha=1.0),
        _FOCAL,
        cost=1.0,
    ),
    _part(
        "focal-without-focusing",
        "leaves out the factor (1 - p) ** gamma",
        _of("binary_focal", "categorical_focal", "sparse_categorical_focal"),
        _setting(gamma=0.0),
        _FOCAL,
    ),
    _part(
        "hinge-without-floor",
        "leaves out max(0, ...), so that a wide margin lowers the loss",
        lambda case: case.loss == "hinge" and case.options.form == "scores",
        _by_form(scores=_unclamped_hinge),
        example("hinge", X, [[1, -1], [-1, 1]]),
    ),
)
