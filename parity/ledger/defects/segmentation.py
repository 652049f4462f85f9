"""Defects of optax's Dice losses."""

from functools import partial

import numpy as np

from ...losses.generalized_dice import weighted_mean
from ...losses.multiclass_dice import segmentation_forms
from ...losses.steps import sigmoid
from ...model.case import Case
from ...model.formats import Array
from ...oracles.effect import Effect, Raises
from ...oracles.estimate import Rules, Terms, total
from ...oracles.rows import dense_target
from ..cause import OPTAX, UNREDUCED, Quotation, Remedy, defect, example
from ..conventions.segmentation import FREQUENCY_EPSILON, MASKS, REFUSED, TOLERANCE, excess, of_probabilities
from .half import NEARLY_LARGEST
from .symptoms import in_float16, scores, somewhere

_RELEASES = ("optax>=0.2.6",)
_BY_HAND = Remedy(OPTAX, "(1 - 2 * ((prediction * target).sum(1) + 1) / ((prediction + target).sum(1) + 2)).mean(-1)")


def _not_all_ones(case: Case) -> bool:
    return case.loss == "dice" and of_probabilities(case) and not (abs(case.prediction - 1) <= TOLERANCE / 2).all()


def _rounding_may_refuse(case: Case) -> bool:
    return case.loss != "dice" and of_probabilities(case) and bool((excess(case, 1) > 0).any())


def _squared_pixels(case: Case) -> Array:
    """Of each class, as the case's dtype holds them."""
    held = case.format.round
    return held(held(held(case.target.sum((0, 1))) ** 2) + held(FREQUENCY_EPSILON))


def _weights_leave_float16(case: Case) -> bool:
    if case.loss != "generalized_dice" or not in_float16(case):
        return False
    return bool((np.abs(np.log2(_squared_pixels(case))) > 14).any())


def _weights_in_float16(case: Case, rules: Rules) -> Rules:
    held = case.format.round
    weights = held(1 / _squared_pixels(case))
    formula = partial(weighted_mean, weights=held(weights / held(weights.sum())) * held(case.classes))
    return rules._replace(formula=segmentation_forms(formula)[case.options.form].formula)


def _sum_overflows(case: Case) -> Array:
    """That of the probabilities, or that of the targets."""
    return np.asarray(np.maximum(total(sigmoid(scores(case))), total(dense_target(case))) > NEARLY_LARGEST)


def _over_infinity(case: Case, rules: Rules, terms: Terms) -> Terms:
    hits = total(sigmoid(scores(case)) * dense_target(case))
    rows, ratio = _sum_overflows(case), np.where(hits > NEARLY_LARGEST, np.nan, 0.0)
    return terms.but(terms.value.where(rows[..., 0], 1 - ratio[..., 0]), terms.gradient.where(rows, ratio))


DEFECTS = (
    defect(
        "float16-binary-dice-overflows",
        "`binary_dice_loss` rounds its sums to float16. Past 65,504, which one mask of 256 x 256 can reach, "
        "the loss is 1 with a gradient of 0, or both are NaN.",
        (OPTAX,),
        somewhere(
            _sum_overflows, lambda case: (case.loss, case.options.form) == ("dice", "logits") and in_float16(case)
        ),
        Effect(rows=_over_infinity),
        example("dice", np.zeros((1, 65536)), np.ones((1, 65536)), "float16", form="logits", **UNREDUCED),
        Remedy(OPTAX, "optax.losses.binary_dice_loss(prediction.astype('float32'), target.astype('float32'))"),
        versions=_RELEASES,
    ),
    defect(
        "float16-generalized-dice-weights",
        "The weights 1 / (pixels^2 + 1e-7) are held in float16. The loss is NaN if the batch lacks a class, or if each "
        "class has 256 pixels or more. Otherwise such a class gets no weight.",
        (OPTAX,),
        _weights_leave_float16,
        Effect(rules=_weights_in_float16),
        example("generalized_dice", [[[2, 0]]], [[[1, 0]]], "float16", **UNREDUCED),
        Remedy(OPTAX, "optax.losses.multiclass_generalized_dice_loss(prediction, target.astype('float32'))"),
        versions=_RELEASES,
    ),
    defect(
        "binary-dice-refuses-probabilities",
        "With `apply_sigmoid=False`, `binary_dice_loss` wants its one class's probabilities to sum to 1 in each pixel. "
        "So it raises for any prediction but all ones.",
        (OPTAX,),
        _not_all_ones,
        REFUSED,
        example("dice", [[0.75, 0.25]], [[1, 0]], **UNREDUCED),
        Remedy(OPTAX, "optax.losses.binary_dice_loss(jax.scipy.special.logit(prediction), target)"),
        versions=_RELEASES,
        modes=("eager",),
        quotation=Quotation("optax.losses.binary_dice_loss", "Whether to apply sigmoid to predictions.", broken=True),
    ),
    defect(
        "dice-refuses-rounded-probabilities",
        "With `apply_softmax=False`, the tolerance of 1e-5 on a pixel's sum is finer than half precision, "
        "so a softmax's own output is refused.",
        (OPTAX,),
        _rounding_may_refuse,
        REFUSED,
        example("multiclass_dice", [[[0.5, 0.4995]]], [[[1, 0]]], "float16", form="probs", **UNREDUCED),
        _BY_HAND,
        versions=_RELEASES,
        modes=("eager",),
    ),
    defect(
        "dice-of-probabilities-cannot-be-compiled",
        "With `apply_softmax=False` or `apply_sigmoid=False`, a Python `if` tests the sums, which raises under `jit`.",
        (OPTAX,),
        of_probabilities,
        Effect(raises=Raises("TracerBoolConversionError", "boolean conversion")),
        example("multiclass_dice", [[[0.75, 0.25], [0.5, 0.5], [0.25, 0.75]]], MASKS, form="probs", **UNREDUCED),
        _BY_HAND,
        versions=_RELEASES,
        modes=("compiled",),
    ),
)
