"""Defects in how infinities and ignored rows are handled."""

import numpy as np

from ...model.case import Case
from ...model.formats import Array
from ...oracles.rows import dense_target
from ..cause import (
    K_JAX,
    K_TF,
    K_TORCH,
    KERAS,
    OPTAX,
    TF_NN,
    TORCH,
    UNREDUCED,
    Aspect,
    Quotation,
    Remedy,
    Suspect,
    class_logits,
    defect,
    example,
    over_classes,
    slope_at,
)
from .symptoms import WATCH_THE_LOSS, nan_at, scores, somewhere

INF = np.inf


def _normalised(case: Case) -> bool:
    """Whether the framework takes a log-softmax of the prediction."""
    return over_classes(case) and case.options.form != "probs"


def masked_without_mass(case: Case) -> Array:
    rows = ((scores(case) == -INF) & (dense_target(case.but(smoothing=0.0) if case.labelled else case) == 0)).any(-1)
    return np.asarray(rows & case.kept if case.labelled else rows)


def _junk(case: Case) -> Array:
    return np.asarray(~case.kept & ~np.isfinite(scores(case).max(-1)))[..., None]


def _binary(case: Case) -> bool:
    return case.loss == "bce_with_logits"


def _surely_right(case: Case) -> Array:
    target = dense_target(case)
    return np.asarray(((case.prediction == INF) & (target == 1)) | ((case.prediction == -INF) & (target == 0)))


DEFECTS = (
    defect(
        "masked-logit-dense",
        "A -inf logit whose target is 0 gives NaN, from 0 * inf.",
        (TORCH, *KERAS, TF_NN, OPTAX),
        somewhere(
            masked_without_mass,
            lambda case: _normalised(case) and not case.labelled and case.options.entry != "variant",
        ),
        nan_at(value=masked_without_mass),
        example("categorical", [[2, 1, -INF]], [[1, 0, 0]], **UNREDUCED),
        Remedy(OPTAX, "optax.losses.safe_softmax_cross_entropy(prediction, target)"),
        versions=("torch>=2.0", "tensorflow>=2.15", "keras>=2.15", "optax>=0.2.2"),
        link="https://github.com/google-deepmind/optax/issues/896",
        quotation=Quotation(
            "optax.losses.safe_softmax_cross_entropy",
            "Contrarily to :func:`optax.softmax_cross_entropy` this function handles "
            "``labels*logsoftmax(logits)`` as ``0`` when ``logits=-inf`` and ``labels=0``",
        ),
    ),
    defect(
        "masked-logit-sparse",
        "A -inf logit gives NaN with labels too, which are made one-hot first.",
        (K_JAX,),
        somewhere(masked_without_mass, lambda case: _normalised(case) and case.labelled),
        nan_at(value=masked_without_mass),
        example("sparse_categorical", [[2, 1, -INF]], [0], **UNREDUCED),
        Remedy(
            K_JAX, "keras.losses.sparse_categorical_crossentropy(target, keras.ops.maximum(prediction, -1e9), True)"
        ),
        versions=("keras>=3",),
        suspect=Suspect(
            "makes the labels one-hot, as Keras on JAX does, so that a masked class gives 0 * inf, which is NaN",
            Aspect.INFINITIES,
            lambda case: class_logits(case) and case.labelled,
            name="masked-class-gives-nan",
            cost=0.5,
        ),
    ),
    defect(
        "junk-in-ignored-row",
        "An ignored row that holds NaN, inf or only -inf has a gradient of NaN, while the loss stays finite.",
        (TORCH,),
        somewhere(_junk, lambda case: case.options.form == "logits" and case.options.ignore is not None),
        nan_at(gradient=_junk),
        example("cross_entropy", [[2, 1], [np.nan, 0]], [0, -100], ignore=-100),
        Remedy(TORCH, "torch.nn.functional.cross_entropy(prediction[target != -100], target[target != -100])"),
        versions=("torch>=2.0",),
        link="https://github.com/pytorch/pytorch/issues/11551",
        quotation=Quotation(
            "torch.nn.CrossEntropyLoss",
            "Specifies a target value that is ignored and does not contribute to the input gradient.",
            broken=True,
        ),
    ),
    defect(
        "clip-hides-nan",
        "The clip gives a NaN probability the gradient 0, though the loss is NaN. On torch, in KL, or if compiled.",
        (K_TF, K_TORCH),
        lambda case: case.options.form == "probs" and np.isnan(case.prediction).any(),
        slope_at(lambda case: np.isnan(scores(case)), 0.0),
        example("bce", [[np.nan]], [[1]]),
        Remedy(K_TF, "keras.losses.BinaryCrossentropy()(target, prediction) + 0 * tf.reduce_sum(prediction**2)"),
        versions=("keras>=2.15",),
        shown_by=(K_TF,),
        advice=WATCH_THE_LOSS,
    ),
    defect(
        "infinite-logit-right",
        "An infinite logit on the right side of its target gives NaN, not 0.",
        (TORCH, *KERAS, TF_NN, OPTAX),
        somewhere(_surely_right, lambda case: _binary(case) or case.loss == "multilabel_soft_margin"),
        nan_at(value=_surely_right),
        example("bce_with_logits", [[INF], [-INF]], [[1], [0]], **UNREDUCED),
        Remedy(
            TORCH,
            "torch.nn.functional.binary_cross_entropy_with_logits(prediction.clamp(-1e4, 1e4), target, "
            "reduction='none')",
        ),
        versions=("torch>=2.0", "tensorflow>=2.15", "keras>=2.15", "optax>=0.2.2"),
        link="https://github.com/pytorch/pytorch/issues/49844",
    ),
    defect(
        "minus-infinite-logit-wrong",
        "A logit of -inf gives NaN where the loss is inf. In `tf.nn`, only the weighted loss does so.",
        (TORCH, K_TORCH, TF_NN),
        somewhere(lambda case: case.prediction == -INF, _binary),
        nan_at(value=lambda case: (case.prediction == -INF) & (dense_target(case) != 0)),
        example("bce_with_logits", [[-INF]], [[1]], **UNREDUCED),
        Remedy(TORCH, "torch.nn.functional.softplus(torch.where(target == 1, -prediction, prediction))"),
        versions=("torch>=2.0", "tensorflow>=2.15", "keras>=3"),
        shown_by=(TORCH, K_TORCH),
        advice="That is for targets of 0 and 1. For soft targets, clamp the logits, which gives a large finite loss.",
        link="https://github.com/pytorch/pytorch/issues/135359",
    ),
    defect(
        "plus-infinite-logit-wrong",
        "A logit of +inf gives NaN where the loss is inf.",
        (K_TF, TF_NN),
        somewhere(lambda case: case.prediction == INF, lambda case: _binary(case) and not case.options.pos_weight),
        nan_at(value=lambda case: (case.prediction == INF) & (dense_target(case) != 1)),
        example("bce_with_logits", [[INF]], [[0]], **UNREDUCED),
        Remedy(TF_NN, "tf.nn.softplus(tf.where(target == 1, -prediction, prediction))"),
        versions=("tensorflow>=2.15", "keras>=2.15"),
        advice="That is for targets of 0 and 1. For soft targets, clamp the logits, which gives a large finite loss.",
        link="https://github.com/tensorflow/tensorflow/issues/75256",
        quotation=Quotation(
            "tf.nn.sigmoid_cross_entropy_with_logits",
            "logits: A `Tensor` of type `float32` or `float64`. Any real number.",
        ),
    ),
)
