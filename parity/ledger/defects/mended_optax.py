"""Defects of the focal and Dice losses as optax 0.2.6 wrote them."""

import numpy as np

from ...losses.steps import sigmoid
from ...model.case import Case
from ...model.formats import Array
from ...oracles.effect import Effect, Estimates
from ...oracles.estimate import Estimate, Rules, Terms, total
from ...oracles.reduction import backward
from ...oracles.rows import dense_target
from ...worker.outputs import OTHER_INPUTS
from ..cause import OPTAX, UNREDUCED, Remedy, defect, example
from .derivatives import BY_TARGET, OF_TARGET
from .half import NEARLY_LARGEST
from .symptoms import in_float16, scores, somewhere


def _is_hard(case: Case) -> Array:
    return np.isin(dense_target(case), (0, 1))


def _without_unweighted_term(case: Case, rules: Rules, further: Estimates) -> Estimates:
    """The miss is (1 - t) p + t (1 - p). The term whose weight is 0 adds nothing to its slope."""
    target, gamma, alpha = dense_target(case), case.options.get("gamma"), case.options.get("alpha")
    gamma, side = 2.0 if gamma is None else gamma, 2 * target - 1
    margin = side * scores(case)
    share = 1.0 if alpha is None else alpha * target + (1 - alpha) * (1 - target)
    lost = share * np.logaddexp(0, -margin) * gamma * sigmoid(-margin) ** (gamma - 1) * side * sigmoid(margin)
    lost = np.where(_is_hard(case), lost, 0.0)
    error = backward(case, rules, Estimate(lost, 4 * rules.u * np.abs(lost) * (1 + np.abs(margin))))
    return further | {OF_TARGET: further[OF_TARGET].plus(error)}


def _denominator_overflows(case: Case) -> Array:
    return np.asarray(total(sigmoid(scores(case)) + dense_target(case)) > NEARLY_LARGEST)


def _over_infinity(case: Case, rules: Rules, terms: Terms) -> Terms:
    numerator = 2 * total(sigmoid(scores(case)) * dense_target(case))
    rows, ratio = _denominator_overflows(case), np.where(numerator > NEARLY_LARGEST, np.nan, 0.0)
    return terms.but(terms.value.where(rows[..., 0], 1 - ratio[..., 0]), terms.gradient.where(rows, ratio))


DEFECTS = (
    defect(
        "sigmoid-focal-target-gradient-lacks-a-term",
        "For a target of 0 or 1, `sigmoid_focal_loss` has a wrong gradient by the target, because its `logsumexp` "
        "leaves out a term whose weight is 0.",
        (OPTAX,),
        somewhere(_is_hard, lambda case: case.loss == "binary_focal" and case.options.derivative == OTHER_INPUTS),
        Effect(further=_without_unweighted_term),
        example("binary_focal", [[1]], [[1]], **BY_TARGET),
        Remedy(
            OPTAX,
            "(target + (1 - 2 * target) * jax.nn.sigmoid(prediction)) ** 2 "
            "* optax.sigmoid_binary_cross_entropy(prediction, target)",
        ),
        versions=("optax>=0.2.6,<0.2.9",),
    ),
    defect(
        "float16-binary-dice-doubles-and-overflows",
        "`binary_dice_loss` doubles the hits and adds both masks in float16, so it overflows at half of 65,504 pixels.",
        (OPTAX,),
        somewhere(
            _denominator_overflows,
            lambda case: (case.loss, case.options.form) == ("dice", "logits") and in_float16(case),
        ),
        Effect(rows=_over_infinity),
        example("dice", np.zeros((1, 65536)), np.ones((1, 65536)), "float16", form="logits", **UNREDUCED),
        Remedy(OPTAX, "optax.losses.binary_dice_loss(prediction.astype('float32'), target.astype('float32'))"),
        versions=("optax>=0.2.6,<0.2.7",),
    ),
)
