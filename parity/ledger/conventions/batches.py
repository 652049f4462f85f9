"""Conventions for dtypes, weights, shapes and means."""

import numpy as np

from ...losses import LOSSES
from ...model.case import Case
from ...model.formats import FLOAT32
from ...oracles.effect import Effect, ruling
from ...oracles.estimate import Estimate, Rules
from ...oracles.reduction import label_weights
from ..cause import (
    K_TF,
    K_TORCH,
    KERAS,
    TORCH,
    Aspect,
    Quotation,
    Remedy,
    Suspect,
    T,
    X,
    Y,
    Z,
    convention,
    elementwise,
    example,
    over_classes,
)


def in_float32(case: Case) -> Case:
    """The case with every floating input rounded to float32."""
    whole = (*case.form.integers, *["target"] * case.labelled)
    floating = (name for name in case.inputs if name not in whole)
    if case.whole and case.whole.weight is not None:  # a block's mean divides by the whole batch's weights
        case = case.but(whole=case.whole.but(weight=FLOAT32.round(case.whole.weight)))
    return case.but(**{name: FLOAT32.round(case.inputs[name]) for name in floating})


def _nothing_counts(case: Case) -> bool:
    if case.weight is not None and not case.weight.any():
        return True
    return not (case.kept.size if case.options.ignore is None else case.kept.any())


def _weighted_mean(case: Case) -> bool:
    return case.options.mean and case.weight is not None


def _mean_over_weights(case: Case) -> bool:
    return _weighted_mean(case) and ((case.labelled and over_classes(case)) or case.loss in ("mse", "l1"))


def squeezed(case: Case) -> bool:
    return case.options.column and case.options.layout == "singles"


def _with_last_axis(case: Case, rules: Rules, estimate: Estimate) -> Estimate:
    return Estimate(*(part[..., None] for part in np.broadcast_arrays(*estimate)))


CONVENTIONS = (
    convention(
        "default-float32",
        "A loss class without `dtype=` computes in float32, even on float64 input.",
        KERAS,
        lambda case: case.options.precision == "mixed" and case.dtype == "float64",
        Effect(case=in_float32, rules=ruling(format=FLOAT32).rules),
        example("cross_entropy", Z, Y, "float64", precision="mixed"),
        Remedy(TORCH, "torch.nn.functional.cross_entropy(prediction.float(), target)"),
        versions=("keras>=3",),
        suspect=Suspect("computes in float32", Aspect.ROUNDING, lambda case: case.dtype == "float64"),
        link="https://github.com/keras-team/keras-core/issues/922",
        quotation=Quotation(
            "keras.losses.Loss",
            "The dtype of the loss's computations. Defaults to `None`, which means using `keras.config.floatx()`.",
        ),
    ),
    convention(
        "follows-input-dtype",
        "A loss class computes in the dtype of its inputs, and returns that, under a mixed policy too.",
        (K_TF,),
        lambda case: case.options.precision == "mixed",
        Effect(
            case=lambda case: case.but(precision="plain"), rules=lambda case, rules: rules._replace(format=case.format)
        ),
        example("mse", X, T, "float16", precision="mixed"),
        Remedy(K_TORCH, "keras.losses.MeanSquaredError(dtype='float16')(target, prediction)"),
        versions=("keras<3",),
    ),
    convention(
        "weight-by-label",
        "A class weight scales its row's whole loss. With label smoothing, torch weights each class's term.",
        KERAS,
        lambda case: case.options.weights == "class",
        Effect(case=lambda case: case.but(weights="row", weight=label_weights(case))),
        example("cross_entropy", Z, Y, weights="class", weight=[1, 2, 5], smoothing=0.1),
        Remedy(
            TORCH,
            "(torch.nn.functional.cross_entropy(prediction, target, reduction='none', label_smoothing=0.1)"
            " * weight[target.clamp(0)]).sum() / (target != -100).sum().clamp(1)",
        ),
        suspect=Suspect(
            "weights each row's whole smoothed loss by its label's weight",
            Aspect.WEIGHTS,
            lambda case: case.labelled and case.options.weights == "class" and case.options.smoothing,
            name="class-weights-by-label",
            cost=0.25,
        ),
    ),
    convention(
        "mean-over-weights",
        "The mean divides by the sum of the weights, not by the number of terms: with class weights and labels "
        "(but not one-hot targets), and in `mse_loss` and `l1_loss` (but not in `huber_loss` or the binary losses).",
        (TORCH,),
        _mean_over_weights,
        ruling(denominator="weights"),
        example("cross_entropy", Z, Y, weights="class", weight=[1, 2, 5]),
        Remedy(
            K_TF,
            "keras.losses.SparseCategoricalCrossentropy(from_logits=True, reduction='mean_with_sample_weight')"
            "(target, prediction, sample_weight=keras.ops.take(weight, target))",
        ),
        suspect=Suspect(
            "divides by the sum of the weights, not by the number of terms",
            Aspect.REDUCTION,
            _weighted_mean,
            usual=_mean_over_weights,
            name="denominator-sum-of-weights",
        ),
        quotation=Quotation("torch.nn.CrossEntropyLoss", "the weighted mean of the output is taken"),
    ),
    convention(
        "empty-mean-is-zero",
        "A mean over nothing (every row ignored, or weights that sum to 0) is 0, not NaN.",
        KERAS,
        lambda case: case.options.mean and _nothing_counts(case.batch),
        ruling(empty_mean=0.0),
        example("cross_entropy", Z, [-100, -100], ignore=-100),
        Remedy(
            TORCH,
            "torch.nn.functional.cross_entropy(prediction, target, reduction='sum') / (target != -100).sum().clamp(1)",
        ),
        versions=("keras>=3",),
        suspect=Suspect(
            "gives 0, not NaN, for a mean over nothing",
            Aspect.EMPTY_MEAN,
            lambda case: case.options.mean and (case.labelled or case.weight is not None or not case.prediction.size),
        ),
    ),
    convention(
        "empty-batch-is-zero",
        "The mean of a batch with no rows is 0, not NaN.",
        (K_TF,),
        lambda case: case.options.mean and not case.prediction.size,
        ruling(empty_mean=0.0),
        example("mse", np.empty((0, 2)), np.empty((0, 2))),
        Remedy(TORCH, "torch.nn.functional.mse_loss(prediction, target, reduction='sum') / max(prediction.numel(), 1)"),
        versions=("keras<3",),
    ),
    convention(
        "last-axis-mean",
        "An elementwise loss is averaged over the last axis before any reduction. A vector is one sample.",
        KERAS,
        elementwise,
        ruling(last_axis="mean"),
        example("mse", X, T, reduction="sum"),
        Remedy(TORCH, "torch.nn.functional.mse_loss(prediction, target, reduction='none').mean(-1).sum()"),
        suspect=Suspect(
            "averages over the last axis first",
            Aspect.LAST_AXIS,
            lambda case: not (LOSSES[case.loss].by_row or case.options.mean) and case.classes > 1,
            usual=elementwise,
            name="sum-of-last-axis-means",
            cost=0.1,
        ),
        quotation=Quotation("keras.losses.mean_squared_error", "loss = mean(square(y_true - y_pred), axis=-1)"),
    ),
    convention(
        "column-weights-keep-axis",
        "Sample weights shaped (N,1) give unreduced losses that shape too.",
        KERAS,
        lambda case: (
            case.options.weights == "column" and case.options.reduction == "none" and case.prediction.ndim == 2
        ),
        Effect(value=_with_last_axis),
        example("cross_entropy", Z, Y, weights="column", weight=[1, 3], reduction="none"),
        Remedy(TORCH, "torch.nn.functional.cross_entropy(prediction, target, reduction='none')[:, None] * weight"),
        versions=("keras>=3",),
    ),
    convention(
        "squeezes-prediction",
        "A prediction (N,T,1) against targets (N,T) is squeezed, so the last-axis mean then runs over T.",
        KERAS,
        squeezed,
        Effect(
            case=lambda case: case.but(prediction=case.prediction[..., 0], target=case.target[..., 0]),
            gradient=_with_last_axis,
        ),
        example("mse", [[[1], [3]]], [[[0], [0]]], layout="singles", column=True, reduction="sum"),
        Remedy(K_TORCH, "torch.nn.functional.mse_loss(prediction[..., 0], target, reduction='none').mean(-1).sum()"),
    ),
)
