"""Slips in what is made of a loss once it is added up: its unit, its accumulation, or another number in its place."""

import math
from collections.abc import Callable

import numpy as np

from ...losses import LOSSES
from ...model.case import Case
from ...model.formats import Array
from ...oracles.effect import Effect, ruling
from ...oracles.estimate import Estimate, Rules
from ..cause import Aspect, Cause, Condition, Suspect, T, X, Y, Z, entropy, example, over_classes, slip

STEPS = {2: 1.5, 4: 1.5, 8: 1.5, 3: 1.8, 16: 1.8, 32: 1.8}  # of gradient accumulation, with their costs
_ENTROPY, _MSE = example("cross_entropy", Z, Y), example("mse", X, T)


def _in_nats(case: Case) -> bool:
    """Whether every term is a multiple of a logarithm."""
    return entropy(case) or case.loss in ("kl_divergence", "ctc") or case.loss.endswith("_focal")


def _base(base: int, cost: float) -> Cause:
    does = f"takes logarithms to base {base}" + ", and so counts in bits" * (base == 2)
    suspect = Suspect(does, Aspect.SCALE, cost=cost, in_kernels="alone")
    return slip(f"logarithm-base-{base}", _in_nats, ruling(factor=1 / math.log(base)), _ENTROPY, suspect)


def accumulation_names(steps: int) -> tuple[str, str]:
    return f"accumulation-undivided-{steps}", f"accumulation-divided-again-{steps}"


def _accumulations(steps: int, cost: float) -> list[Cause]:
    doings = (
        f"adds up the means of {steps} micro-batches, and does not divide by {steps}",
        f"divides the mean by {steps} once more, as for {steps} steps of accumulation",
    )
    return [
        slip(
            name,
            lambda case: case.options.mean,
            ruling(factor=factor),
            _MSE,
            Suspect(does, Aspect.SCALE, cost=cost, in_kernels="never"),
        )
        for name, does, factor in zip(accumulation_names(steps), doings, (steps, 1 / steps), strict=True)
    ]


def _reported(
    name: str, does: str, when: Condition, function: Callable[[Array], Array], shown: Case, cost: float
) -> Cause:
    """A monotonic function of the mean."""

    def applied(case: Case, rules: Rules, mean: Estimate) -> Estimate:
        exact = function(mean.exact)
        moved = np.fmax(*(np.abs(function(mean.exact + way * mean.unit) - exact) for way in (1, -1)))
        return Estimate(exact, moved + rules.u * np.abs(exact))

    suspect = Suspect(does, Aspect.REPORTING, cost=cost, in_kernels="never")
    return slip(name, lambda case: case.options.mean and when(case), Effect(value=applied), shown, suspect)


SLIPS = (
    _base(2, cost=1.3),
    _base(10, cost=1.7),
    slip(
        "no-minus-sign",
        entropy,
        ruling(factor=-1.0),
        _ENTROPY,
        Suspect("leaves out the minus sign, and gives the log-likelihood", Aspect.SCALE, cost=1.6, in_kernels="alone"),
    ),
    slip(
        "mean-over-classes",
        lambda case: entropy(case) and over_classes(case) and case.options.mean and case.classes > 1,
        Effect(rules=lambda case, rules: rules._replace(factor=1 / case.classes)),
        _ENTROPY,
        Suspect(
            "averages over the classes, where the formula adds them up", Aspect.SCALE, cost=1.5, in_kernels="alone"
        ),
    ),
    *(cause for steps, cost in STEPS.items() for cause in _accumulations(steps, cost)),
    _reported("perplexity", "reports the perplexity, exp(loss)", over_classes, np.exp, _ENTROPY, 1.0),
    _reported(
        "perplexity-base-2",
        "reports 2 ** loss, which is the perplexity only of a loss in bits",
        over_classes,
        np.exp2,
        _ENTROPY,
        1.8,
    ),
    _reported(
        "root-of-the-mean",
        "reports the square root of the mean, as RMSE does",
        lambda case: case.loss in ("mse", "msle"),
        np.sqrt,
        _MSE,
        1.0,
    ),
    _reported(
        "one-minus-the-loss",
        "reports 1 minus the mean, which turns a loss into a similarity, and the reverse",
        lambda case: case.loss.startswith("cosine_") or (LOSSES[case.loss].pools and "target" in case.inputs),
        lambda mean: 1 - mean,
        example("cosine_similarity", X, T),
        1.0,
    ),
)
