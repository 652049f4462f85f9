"""Defects of optax's Dice losses."""

from ...model.case import Case
from ...oracles.effect import Effect, Raises
from ..cause import OPTAX, UNREDUCED, Remedy, defect, example
from ..conventions.segmentation import MASKS, REFUSED, TOLERANCE, excess, of_probabilities

_RELEASES = ("optax>=0.2.6",)
_BY_HAND = Remedy(OPTAX, "(1 - 2 * ((prediction * target).sum(1) + 1) / ((prediction + target).sum(1) + 2)).mean(-1)")


def _not_all_ones(case: Case) -> bool:
    return case.loss == "dice" and of_probabilities(case) and not (abs(case.prediction - 1) <= TOLERANCE / 2).all()


def _rounding_may_refuse(case: Case) -> bool:
    return case.loss != "dice" and of_probabilities(case) and bool((excess(case, 1) > 0).any())


DEFECTS = (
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
