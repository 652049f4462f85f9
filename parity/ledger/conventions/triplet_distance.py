"""Conventions of the triplet loss under a distance of the caller's."""

from ...losses.loss import Array
from ...losses.triplet_margin import triplet_margin
from ...oracles.effect import ruling
from ..cause import OPTAX, TORCH, Remedy, convention, example
from .triplet import EPSILON


def _with_shifted_differences(
    anchor: Array, positive: Array, negative: Array, margin: float = 1, swap: bool = False
) -> Array:
    return triplet_margin(anchor, positive, negative, margin, eps=EPSILON, swap=swap)


CONVENTIONS = (
    convention(
        "default-distance-shifts-differences",
        "Without a `distance_function`, 1e-6 is added to each element of a difference, as in `triplet_margin_loss`.",
        (TORCH,),
        lambda case: case.loss == "triplet_distance" and case.options.get("distance") is None,
        ruling(formula=_with_shifted_differences),
        example("triplet_distance", [[0, 0]], [[0, 0]], negative=[[0.5, 0]]),
        Remedy(OPTAX, "optax.losses.triplet_margin_loss(anchor + 1e-6, positive, negative, eps=0).mean()"),
    ),
)
