"""Conventions of the Dice and Tversky losses."""

from functools import partial

from ...losses import LOSSES
from ...model.case import Case
from ...oracles.effect import Effect
from ...oracles.estimate import Rules
from ..cause import K_TORCH, KERAS, UNREDUCED, Remedy, Suspect, convention, example
from .probabilities import least_probability


def overlap(case: Case) -> bool:
    return case.loss in ("dice", "tversky") and case.options.form == "probs"


def with_epsilon(case: Case, rules: Rules, epsilon: float) -> Rules:
    return rules._replace(formula=partial(LOSSES[case.loss].forms["probs"].formula, eps=epsilon))


CONVENTIONS = (
    convention(
        "overlap-adds-1e-7",
        "The Dice and Tversky losses add 1e-7 to the denominator only, so an empty mask that is rightly predicted "
        "to be empty has the worst loss, 1.",
        KERAS,
        overlap,
        Effect(rules=lambda case, rules: with_epsilon(case, rules, least_probability(case))),
        example("dice", [[0, 0]], [[0, 0]], pool="batch", **UNREDUCED),
        Remedy(K_TORCH, "1 - 2 * (target * prediction).sum() / (target.sum() + prediction.sum() + 1e-7)"),
        suspect=Suspect("adds 1e-7 to the denominator"),
    ),
)
