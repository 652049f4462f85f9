"""Conventions of the hinge and margin losses."""

import autograd.numpy as np

from ...losses.cosine_embedding import of_cosine
from ...losses.loss import Array
from ...model.case import Case
from ...model.formats import FLOAT32
from ...oracles.effect import Effect, ruling
from ...oracles.estimate import Estimate, Rules, Terms
from ..cause import K_TF, KERAS, OPTAX, TORCH, UNREDUCED, Aspect, Quotation, Remedy, Suspect, T, X, convention, example
from ..defects.symptoms import in_own_format, without_autocast

ADDED_TO_SQUARES = float(FLOAT32.round(1e-12))  # torch holds it in a float


def _with_longer_rows(first: Array, second: Array, target: Array, margin: float = 0) -> Array:
    lengths = [np.sqrt(np.sum(rows * rows, axis=-1) + ADDED_TO_SQUARES) for rows in (first, second)]
    return of_cosine(np.sum(first * second, axis=-1) / lengths[0] / lengths[1], target, margin)


def _with_class_of_score_zero(case: Case) -> Case:
    def padded(array: Array) -> Array:
        return np.concatenate((array, np.zeros((*array.shape[:-1], 1))), -1)

    return case.but(prediction=padded(case.prediction), target=case.target if case.labelled else padded(case.target))


def _without_last_class(case: Case, rules: Rules, terms: Terms) -> Terms:
    return terms.but(gradient=Estimate(*(part[..., :-1] for part in np.broadcast_arrays(*terms.gradient))))


CONVENTIONS = (
    convention(
        "hinge-takes-zero-for-minus-one",
        "If every target is 0 or 1, a 0 counts as -1. In optax such a target has the loss 1 and no gradient.",
        KERAS,
        lambda case: case.loss in ("hinge", "squared_hinge") and (case.target == 0).any(),
        Effect(case=lambda case: case.but(target=np.where(case.target == 0, -1.0, case.target))),
        example("hinge", X, T, form="zero_one"),
        Remedy(OPTAX, "optax.losses.hinge_loss(prediction, 2 * target - 1).mean()"),
        suspect=Suspect("takes a target of 0 for -1"),
        quotation=Quotation(
            "keras.losses.hinge", "If binary (0 or 1) labels are provided they will be converted to -1 or 1"
        ),
    ),
    convention(
        "categorical-hinge-floors-rival",
        "The best other score is taken to be at least 0, so the label's score must reach 1 however low the others are.",
        KERAS,
        lambda case: case.loss == "categorical_hinge",
        Effect(case=_with_class_of_score_zero, rows=_without_last_class),
        example("categorical_hinge", [[-1, -4, -5]], [[1, 0, 0]], target="one_hot", **UNREDUCED),
        Remedy(
            OPTAX, "optax.losses.multiclass_hinge_loss(jax.numpy.pad(prediction, [(0, 0), (0, 1)]), target.argmax(-1))"
        ),
        suspect=Suspect("takes the best other score to be at least 0"),
        link="https://github.com/keras-team/keras/issues/8083",
        quotation=Quotation("keras.losses.categorical_hinge", "neg=maximum((1-y_true)*y_pred)"),
    ),
    convention(
        "cosine-embedding-adds-epsilon",
        "1e-12 is added to each squared length, so a very short row's cosine shrinks, to 0 for a row of zeros.",
        (TORCH,),
        lambda case: case.loss == "cosine_embedding",
        ruling(formula=_with_longer_rows),
        example("cosine_embedding", [[6e-7, 8e-7]], [[1, 0]], target=[1]),
        Remedy(
            OPTAX,
            "1 - ((first * second).sum(-1) "
            "/ (((first**2).sum(-1) + 1e-12) * ((second**2).sum(-1) + 1e-12)) ** 0.5).mean()",
        ),
        suspect=Suspect("adds 1e-12 to the squared lengths"),
        link="https://github.com/pytorch/pytorch/pull/5447",
    ),
    convention(
        "multilabel-outside-cpu-autocast",
        "On the CPU, autocast leaves `multilabel_soft_margin_loss` in half precision, unlike the other margin losses.",
        (TORCH,),
        lambda case: case.loss == "multilabel_soft_margin" and case.options.precision == "mixed" and case.format.half,
        Effect(case=without_autocast, rules=in_own_format),
        example("multilabel_soft_margin", X, T, "bfloat16", precision="mixed"),
        Remedy(OPTAX, "optax.sigmoid_binary_cross_entropy(prediction, target).mean()"),
        devices=("cpu",),
    ),
    convention(
        "multilabel-class-mean",
        "`multilabel_soft_margin_loss` averages over the last axis before any reduction, as Keras's losses do.",
        (TORCH,),
        lambda case: case.loss == "multilabel_soft_margin",
        ruling(last_axis="mean"),
        example("multilabel_soft_margin", X, T, reduction="sum"),
        Remedy(K_TF, "keras.losses.BinaryCrossentropy(from_logits=True, reduction='sum')(target, prediction)"),
        suspect=Suspect("averages over the classes first", Aspect.LAST_AXIS),
        quotation=Quotation("torch.nn.MultiLabelSoftMarginLoss", "loss(x, y) = - \\frac{1}{C} * \\sum_i"),
    ),
)
