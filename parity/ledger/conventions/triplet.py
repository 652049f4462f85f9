"""Conventions of the triplet margin loss."""

from collections.abc import Iterator
from typing import NamedTuple

import autograd.numpy as np

from ...losses.loss import Array, Formula
from ...losses.triplet_margin import hinge
from ...model.case import Case
from ...oracles.effect import Effect, ruling
from ..cause import OPTAX, TORCH, UNREDUCED, Quotation, Remedy, convention, example

EPSILON = 1e-6


def is_triplet(case: Case) -> bool:
    return case.loss == "triplet_margin"


class Pair(NamedTuple):
    """Two inputs whose distance the loss takes."""

    names: tuple[str, str]
    difference: Array


def pairs(case: Case, shift: float = 0.0) -> Iterator[Pair]:
    swapped = [("positive", "negative")] if case.options.get("swap") else []
    for first, second in [("anchor", "positive"), ("anchor", "negative"), *swapped]:
        yield Pair((first, second), case.inputs[first] - case.inputs[second] + shift)


def degree(case: Case) -> float:
    return float(case.options.get("p") or 2)


def eps_under_root(
    anchor: Array,
    positive: Array,
    negative: Array,
    margin: float = 1,
    p: float = 2,
    eps: float = EPSILON,
    swap: bool = False,
    base: Formula = np.abs,
    power: Formula = np.power,
) -> Array:
    """optax's formula. Its defects change the `base` of each power, and the `power` itself."""

    def length(difference: Array) -> Array:
        return power(np.sum(power(base(difference), p), axis=-1) + eps, 1 / p)

    return hinge(length, anchor, positive, negative, margin, swap)


CONVENTIONS = (
    convention(
        "triplet-shifts-differences",
        "By default 1e-6 is added to each element of a difference, so equal embeddings get a full gradient, not 0.",
        (TORCH,),
        lambda case: is_triplet(case) and case.options.get("eps") is None,
        Effect(case=lambda case: case.but(eps=EPSILON)),
        example("triplet_margin", [[0, 0]], [[0, 0]], negative=[[0.5, 0]]),
        Remedy(OPTAX, "optax.losses.triplet_margin_loss(anchor + 1e-6, positive, negative, eps=0).mean()"),
        quotation=Quotation("torch.nn.PairwiseDistance", "\\left\\Vert x-y + \\epsilon e \\right\\Vert_p"),
    ),
    convention(
        "triplet-eps-under-root",
        "`eps`, 1e-6 by default, is added to the sum under the root, so equal embeddings are 0.001 apart.",
        (OPTAX,),
        lambda case: is_triplet(case) and case.options.get("eps") != 0,
        ruling(formula=eps_under_root),
        example("triplet_margin", [[0, 0]], [[0, 0]], negative=[[0.5, 0]], **UNREDUCED),
        Remedy(
            TORCH,
            "torch.nn.functional.triplet_margin_with_distance_loss(anchor, positive, negative, reduction='none', "
            "distance_function=lambda x, y: (((x - y) ** 2).sum(-1) + 1e-6).sqrt())",
        ),
        quotation=Quotation(
            "optax.losses.triplet_margin_loss",
            "A small epsilon value to ensure numerical stability in the distance calculation.",
        ),
    ),
)
