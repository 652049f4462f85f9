"""Conventions of optax's Dice losses."""

from functools import partial

import numpy as np

from ...model.case import Case
from ...model.formats import Array
from ...oracles.effect import Effect, Raises
from ...oracles.estimate import MULTIPLIER, Rules, sum_error
from ..cause import K_TORCH, OPTAX, UNREDUCED, Remedy, Suspect, convention, example

DICE_LOSSES = ("dice", "multiclass_dice", "generalized_dice")
# Under `jax.grad`, writing the message raises in its turn.
REFUSED = Effect(raises=Raises("ValueError|TypeError", "must be valid probability distributions|unsupported format"))
TOLERANCE = 1e-5 + 1e-8  # on the sum of a pixel's probabilities
FREQUENCY_EPSILON = 1e-7

PIXELS, MASKS = [[[2, 0], [0, 1], [1, 1]]], [[[1, 0], [0, 1], [1, 0]]]


def of_probabilities(case: Case) -> bool:
    return case.loss in DICE_LOSSES and case.options.form == "probs"


def excess(case: Case, way: int) -> Array:
    """How far each pixel's sum is beyond the tolerance, if it is rounded outwards (1) or inwards (-1)."""
    rounding = case.format.u + MULTIPLIER * sum_error(case.prediction, case.format.u_sum)[..., 0]
    return np.asarray(np.abs(case.prediction.sum(-1) - 1) + way * rounding - TOLERANCE)


def _unnormalised(case: Case) -> bool:
    return of_probabilities(case) and case.loss != "dice" and not (excess(case, -1) <= 0).all()


def _smooth(case: Case) -> float:
    given = case.options.get("smooth")
    return 1.0 if given is None else given


def _with_frequency_epsilon(case: Case, rules: Rules) -> Rules:
    return rules._replace(formula=partial(case.form.formula, eps=FREQUENCY_EPSILON))


CONVENTIONS = (
    convention(
        "dice-smooth-is-1",
        "By default `smooth` is 1, which counts as one more hit. Keras's Dice loss adds none.",
        (OPTAX,),
        lambda case: case.loss == "dice" and of_probabilities(case) and case.options.get("smooth") is None,
        Effect(case=lambda case: case.but(smooth=1.0)),
        example("dice", [[1, 1]], [[1, 0]], **UNREDUCED),
        Remedy(K_TORCH, "1 - 2 * ((target * prediction).sum(-1) + 1) / ((target + prediction).sum(-1) + 2)"),
        suspect=Suspect("counts one more hit, as optax's `smooth` does by default"),
    ),
    convention(
        "dice-smooth-counts-half",
        "`smooth` is added to twice the hits. Later releases add it to the hits, so there it counts twice as much.",
        (OPTAX,),
        lambda case: case.loss in DICE_LOSSES,
        Effect(case=lambda case: case.but(smooth=_smooth(case) / 2)),
        example("multiclass_dice", PIXELS, MASKS, **UNREDUCED),
        versions=("optax<0.2.7",),
        advice="Halve `smooth` when you upgrade to optax 0.2.7 or later, to keep the same loss.",
        suspect=Suspect("adds `smooth` to twice the hits, as optax 0.2.6 does"),
    ),
    convention(
        "dice-refuses-unnormalised",
        "With `apply_softmax=False`, each pixel's probabilities must sum to 1 within 1e-5. "
        "Under `jax.grad`, the refusal is a `TypeError` about a format string.",
        (OPTAX,),
        _unnormalised,
        REFUSED,
        example("multiclass_dice", [[[0.5, 0.25]]], [[[1, 0]]], form="probs", **UNREDUCED),
        modes=("eager",),
        advice="Pass the logits, or divide each pixel's probabilities by their sum in float32.",
    ),
    convention(
        "generalized-dice-adds-1e-7",
        "A class's weight is 1 / (pixels^2 + 1e-7), so the classes that a batch lacks take nearly all of the weight.",
        (OPTAX,),
        lambda case: case.loss == "generalized_dice",
        Effect(rules=_with_frequency_epsilon),
        example("generalized_dice", [[[2, 0]]], [[[1, 0]]], "float64", **UNREDUCED),
        advice="Leave out the classes that a batch lacks, or give `dice_loss` weights from the whole data set.",
        suspect=Suspect("adds 1e-7 to each class's squared number of pixels"),
    ),
)
