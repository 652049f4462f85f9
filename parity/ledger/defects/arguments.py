"""Defects that an option, a shape or a kind of target brings out, in any precision."""

import numpy as np

from ...model.case import Case
from ...oracles.effect import Effect, Raises, ruling
from ...oracles.estimate import Estimate, Rules, Terms, total, weigh
from ...oracles.rows import dense_target
from ...oracles.softmax import surprisal
from ...worker.storage import layout_of
from ..cause import (
    K_JAX,
    K_TF,
    K_TORCH,
    KERAS,
    TF_NN,
    TORCH,
    UNREDUCED,
    Aspect,
    Quotation,
    Remedy,
    Suspect,
    T,
    X,
    Z,
    defect,
    example,
    over_classes,
)
from ..conventions.probabilities import from_cached_logits, reads_logits, smoothed_apart
from .symptoms import scores


def _dense_logits(case: Case) -> bool:
    return over_classes(case) and not case.labelled and (case.options.form == "logits" or reads_logits(case))


def _as_if_targets_summed_to_one(case: Case, rules: Rules, terms: Terms) -> Terms:
    p, _, error = surprisal(scores(case), rules)
    shortfall = Estimate(p, weigh(p, error) + rules.format.tiny).times(1 - total(dense_target(case)))
    return terms.but(gradient=terms.gradient.plus(shortfall))


def _flat_at_zero(case: Case, rules: Rules, terms: Terms) -> Terms:
    return terms.but(gradient=terms.gradient.where(case.prediction == 0, 1 - case.target, rules.u))


def _labels_on_axis_1(case: Case) -> bool:
    return case.labelled and case.options.axis != -1


_CHANNELS = example("sparse_categorical", [[[2, 0], [1, 1], [0, 3]]], [[0, 1]], layout="channels", **UNREDUCED)
_CLASSES_LAST = "keras.losses.sparse_categorical_crossentropy(target, keras.ops.moveaxis(prediction, 1, -1), True)"

DEFECTS = (
    defect(
        "sparse-axis-rejected",
        "The sparse loss takes `axis` but raises unless it is the last.",
        (K_TF,),
        _labels_on_axis_1,
        Effect(raises=Raises("ValueError", "only axis")),
        _CHANNELS,
        Remedy(K_TF, _CLASSES_LAST),
        versions=("keras>=3",),
        link="https://github.com/keras-team/keras/pull/22140",
        quotation=Quotation(
            "keras.losses.sparse_categorical_crossentropy",
            "axis: Defaults to `-1`. The dimension along which the entropy is computed.",
            broken=True,
        ),
    ),
    defect(
        "sparse-axis-shape-check",
        "The sparse loss checks the labels' shape as if the classes were last, so another `axis` raises "
        "unless the lengths happen to match.",
        (K_JAX,),
        lambda case: _labels_on_axis_1(case) and case.target.shape != case.prediction.shape[:-1],
        Effect(raises=Raises("ValueError", "same shape up until the last")),
        _CHANNELS,
        Remedy(K_JAX, _CLASSES_LAST),
        versions=("keras>=3",),
        link="https://github.com/keras-team/keras/issues/21097",
        quotation=Quotation(
            "keras.losses.sparse_categorical_crossentropy",
            "axis: Defaults to `-1`. The dimension along which the entropy is computed.",
            broken=True,
        ),
    ),
    defect(
        "strided-image-backward",
        "The backward pass of `nll_loss` raises on four-dimensional input that is not stored contiguously.",
        (TORCH, K_TORCH),
        lambda case: (
            layout_of(case.memory, "prediction") in ("transposed", "time-major", "channels-last")
            and case.prediction.ndim == 4
            and case.labelled
            and case.options.form != "logits"
        ),
        Effect(raises=Raises("RuntimeError", "must be contiguous")),
        example("nll", -np.arange(8).reshape(1, 2, 2, 2), [[[0, 1], [1, 0]]], layout="image").but(memory="transposed"),
        Remedy(TORCH, "torch.nn.functional.nll_loss(prediction.contiguous(), target)"),
        versions=("torch>=2.0", "keras>=3"),
        shown_by=(TORCH,),
        link="https://github.com/pytorch/pytorch/issues/175084",
    ),
    defect(
        "empty-batch-not-reduced",
        "A batch with no rows gives an empty tensor, not a scalar, whatever the reduction.",
        KERAS,
        lambda case: case.options.reduction != "none" and case.prediction.shape[:-1] == (0,),
        Effect(value=lambda *_: Estimate(np.empty(0), np.empty(0))),
        example("mse", np.empty((0, 2)), np.empty((0, 2)), reduction="sum"),
        Remedy(K_TF, "keras.ops.sum(keras.losses.mean_squared_error(target, prediction))"),
        versions=("keras>=3",),
    ),
    defect(
        "ignored-sample-mean-is-zero",
        "On a GPU, the mean of one unbatched, ignored sample is 0. On the CPU, and for any batch, it is NaN.",
        (TORCH,),
        lambda case: case.prediction.ndim == 1 and case.options.mean and not case.kept.any(),
        ruling(empty_mean=0.0),
        example("nll", [-1, -2], -100, layout="vector", ignore=-100),
        Remedy(TORCH, "torch.nn.functional.nll_loss(prediction[None], target[None])"),
        versions=("torch>=2.0",),
        devices=("cuda",),
    ),
    defect(
        "scalar-weight-not-broadcast",
        "`mean_with_sample_weight` divides by a scalar weight once, not once a sample, and so gives the sum.",
        KERAS,
        lambda case: (
            case.options.weights == "scalar"
            and case.options.reduction == "weighted_mean"
            and case.options.ignore is None
        ),
        ruling(denominator="given_weights"),
        example("mse", X, T, weights="scalar", weight=2, reduction="weighted_mean"),
        Remedy(
            K_TF,
            "keras.losses.MeanSquaredError('mean_with_sample_weight')(target, prediction, weight * keras.ops.ones(2))",
        ),
        versions=("keras>=3.7",),
    ),
    defect(
        "single-sample-not-normalised",
        "For an unbatched sample, `mean_with_sample_weight` multiplies by the weight and never divides by it.",
        KERAS,
        lambda case: (
            case.prediction.ndim == 1 and case.weight is not None and case.options.reduction == "weighted_mean"
        ),
        Effect(case=lambda case: case.but(reduction="sum")),
        example("mse", [1, 2], [0, 0], layout="vector", weights="scalar", weight=2, reduction="weighted_mean"),
        Remedy(
            K_TF,
            "keras.losses.MeanSquaredError('mean_with_sample_weight')(target[None], prediction[None], weight[None])",
        ),
        versions=("keras>=3.7",),
        quotation=Quotation(
            "keras.losses.Loss", "sums the loss and divides by the sum of the sample weights", broken=True
        ),
    ),
    defect(
        "smoothing-misses-cached-logits",
        "The sparse loss takes its label's part from the cached logits, but its smoothing from the "
        "activation's output.",
        (K_TF,),
        lambda case: case.labelled and case.options.smoothing and reads_logits(case),
        Effect(
            rows=lambda case, rules, _: smoothed_apart(case, rules, from_cached_logits(case.but(smoothing=0.0), rules))
        ),
        example("sparse_categorical", [[30, 0]], [1], form="probs", activation="softmax", smoothing=0.1),
        Remedy(K_TF, "keras.losses.SparseCategoricalCrossentropy(True, label_smoothing=0.1)(target, prediction)"),
        versions=("keras>=3.16",),
    ),
    defect(
        "gradient-assumes-normalised-targets",
        "The gradient is softmax - target, which is right only if the targets sum to 1. A row of zeros is no padding.",
        (K_TF, TF_NN),
        lambda case: _dense_logits(case) and (abs(total(dense_target(case)) - 1) > min(case.format.u, 1e-7)).any(),
        Effect(rows=_as_if_targets_summed_to_one),
        example("categorical", Z, [[1, 1, 0], [0, 0, 0]], target="soft", **UNREDUCED),
        Remedy(TF_NN, "-tf.reduce_sum(target * tf.nn.log_softmax(prediction), -1)"),
        versions=("tensorflow>=2.15", "keras>=2.15"),
        suspect=Suspect("has a gradient that assumes targets which sum to 1", Aspect.GRADIENT),
        link="https://github.com/tensorflow/tensorflow/issues/2327",
        quotation=Quotation(
            "tf.nn.softmax_cross_entropy_with_logits",
            "All that is required is that each row of `labels` is a valid probability distribution. If they are "
            "not, the computation of the gradient will be incorrect.",
        ),
    ),
    defect(
        "weighted-gradient-at-zero",
        "At a logit of exactly 0, `weighted_cross_entropy_with_logits` has the gradient 1 - target.",
        (TF_NN,),
        lambda case: case.options.pos_weight and (case.prediction == 0).any(),
        Effect(rows=_flat_at_zero),
        example("bce_with_logits", [[0], [0]], [[1], [0]], positive=[3], **UNREDUCED),
        Remedy(TF_NN, "(1 + (pos_weight - 1) * target) * tf.nn.sigmoid_cross_entropy_with_logits(target, prediction)"),
        versions=("tensorflow>=2.15",),
    ),
)
