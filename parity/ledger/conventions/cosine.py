"""Conventions of the cosine similarity."""

import math

from ...losses.steps import norm
from ...model.case import Case
from ...oracles.effect import Effect, ruling
from ...oracles.rows import classes_last
from ..cause import K_TF, KERAS, OPTAX, TORCH, UNREDUCED, Aspect, Quotation, Remedy, Suspect, T, X, convention, example
from ..defects.symptoms import in_own_format, without_autocast
from .probabilities import EPSILON

TORCH_EPSILON = 1e-8


def cosine(case: Case) -> bool:
    return case.loss == "cosine_similarity"


def cosine_or_distance(case: Case) -> bool:
    return case.loss in ("cosine_similarity", "cosine_distance")


def has_row_below(case: Case, length: float) -> bool:
    """Or one so near that length that rounding may put it there."""
    rows = (classes_last(case, case.inputs[name]) for name in case.differentiable)
    return cosine(case) and any((norm(each) < 1.25 * length).any() for each in rows)


CONVENTIONS = (
    convention(
        "cosine-negated",
        "The loss is minus the cosine similarity, so that it falls as the rows align.",
        KERAS,
        cosine,
        ruling(factor=-1.0),
        example("cosine_similarity", X, T),
        Remedy(TORCH, "-torch.nn.functional.cosine_similarity(prediction, target).mean()"),
        suspect=Suspect("negates the cosine similarity", Aspect.SCALE),
        quotation=Quotation("keras.losses.cosine_similarity", "values closer to -1 indicate greater similarity"),
    ),
    convention(
        "cosine-fixed-floor",
        "A row's length is taken to be at least 1e-7, so a shorter row's similarity shrinks, to 0 for a row of zeros.",
        KERAS,
        lambda case: has_row_below(case, EPSILON) and case.options.get("eps") is None,
        Effect(case=lambda case: case.but(eps=EPSILON)),
        example("cosine_similarity", [[3e-8, 4e-8], [0, 0]], T, **UNREDUCED),
        Remedy(OPTAX, "-optax.cosine_similarity(prediction, target, epsilon=1e-14)"),
        versions=("keras>=3",),
        suspect=Suspect("takes a row's length to be at least 1e-7"),
        quotation=Quotation(
            "keras.losses.cosine_similarity",
            "If either `y_true` or `y_pred` is a zero vector, cosine similarity will be 0",
        ),
    ),
    convention(
        "cosine-higher-floor",
        "In Keras 2, a row's length is taken to be at least 1e-6.",
        (K_TF,),
        lambda case: has_row_below(case, 1e-6) and case.options.get("eps") is None,
        Effect(case=lambda case: case.but(eps=1e-6)),
        example("cosine_similarity", [[3e-7, 4e-7], [0, 0]], T, **UNREDUCED),
        Remedy(OPTAX, "-optax.cosine_similarity(prediction, target, epsilon=1e-12)"),
        versions=("keras<3",),
        suspect=Suspect("takes a row's length to be at least 1e-6"),
    ),
    convention(
        "cosine-default-floor",
        "By default `eps` is 1e-8, so a shorter row's similarity shrinks, to 0 for a row of zeros.",
        (TORCH,),
        lambda case: has_row_below(case, TORCH_EPSILON) and case.options.get("eps") is None,
        Effect(case=lambda case: case.but(eps=TORCH_EPSILON)),
        example("cosine_similarity", [[0, 0]], [[3, 4]], **UNREDUCED),
        Remedy(OPTAX, "optax.cosine_similarity(prediction, target, epsilon=1e-16)"),
        suspect=Suspect("takes a row's length to be at least 1e-8"),
        link="https://github.com/pytorch/pytorch/issues/115786",
        quotation=Quotation(
            "torch.nn.functional.cosine_similarity", "Small value to avoid division by zero. Default: 1e-8"
        ),
    ),
    convention(
        "cosine-floors-squares",
        "`epsilon` is the least squared length, where torch's `eps` is the least length.",
        (OPTAX,),
        lambda case: cosine_or_distance(case) and case.options.get("eps"),
        Effect(case=lambda case: case.but(eps=math.sqrt(case.options.get("eps")))),
        example("cosine_similarity", [[0.06, 0.08]], [[1, 0]], eps=0.0625, **UNREDUCED),
        Remedy(
            TORCH,
            "(torch.nn.functional.normalize(prediction, eps=0.25) * torch.nn.functional.normalize(target, eps=0.25))"
            ".sum(-1)",
        ),
        versions=("optax>=0.2.4",),
        suspect=Suspect("applies its epsilon to the squared lengths"),
        quotation=Quotation(
            "optax.cosine_similarity", "The squared norms (not the norms) are clipped to be at least ``epsilon``"
        ),
    ),
    convention(
        "cosine-outside-cpu-autocast",
        "Autocast computes `cosine_similarity` in float32 on CUDA, but leaves it in half precision on the CPU.",
        (TORCH,),
        lambda case: cosine(case) and case.options.precision == "mixed" and case.format.half,
        Effect(case=without_autocast, rules=in_own_format),
        example("cosine_similarity", X, T, "bfloat16", precision="mixed", **UNREDUCED),
        Remedy(OPTAX, "optax.cosine_similarity(prediction, target)"),
        devices=("cpu",),
    ),
)
