"""Differences by design. Each is asserted wherever its condition holds."""

from typing import Any

import numpy as np

from ..case import Case
from ..formats import FLOAT32, Array
from ..losses.terms import Estimate, Rules, Terms
from ..reference.expectation import Effect, ruling
from ..reference.reduction import label_weights
from ..reference.rows import unreduced
from .entry import (
    K_JAX,
    K_TF,
    K_TORCH,
    KERAS,
    OPTAX,
    TORCH,
    UNREDUCED,
    Entry,
    Remedy,
    T,
    X,
    Y,
    Z,
    class_probabilities,
    elementwise,
    entropy_of_probabilities,
    example,
)

EPSILON = 1e-7  # keras.config.epsilon()


def in_float32(case: Case) -> Case:
    """The case with every floating input rounded to float32."""
    names = ["prediction", "weight", "pos_weight"] + ["target"] * (not case.labelled)
    return case.but(**{name: FLOAT32.round(array) for name in names if (array := getattr(case, name)) is not None})


def _clip(case: Case, rules: Rules) -> Rules:
    low, high = rules.format.round([EPSILON, 1 - EPSILON])
    return rules._replace(clip=(low, high))


def _near_certain(case: Case) -> bool:
    """Whether clipping could matter."""
    if not entropy_of_probabilities(case):
        return False
    p, margin = case.prediction, 1e-4 + 16 * case.format.u
    return case.options.activation != "none" or not (p.min(initial=1) > margin and p.max(initial=0) < 1 - margin)


def least_probability(case: Case) -> float:
    """The clip's lower bound, in the precision that Keras computes in."""
    return float((FLOAT32 if case.options.precision == "mixed" else case.format).round(EPSILON))


def _reaches_clip(case: Case, array: Array) -> bool:
    return not (array.min(initial=0.5) > 2 * least_probability(case) and array.max(initial=0.5) < 1 - 1e-4)


def _clipped_somewhere(case: Case) -> bool:
    return _near_certain(case) or (case.loss == "kl_divergence" and _reaches_clip(case, case.prediction))


def _falling_at_zero(case: Case, rules: Rules, terms: Terms) -> Terms:
    return terms._replace(gradient=terms.gradient.where(case.prediction == case.target, -1.0))


def smoothed_apart(case: Case, rules: Rules, label_part: Terms | None = None, **changes: Any) -> Terms:
    """Keras's sparse loss adds smoothing as a second loss, on uniform targets, renormalised before clipping."""
    amount = case.options.smoothing
    label_part = label_part or unreduced(case.but(smoothing=0.0), rules)
    uniform_part = unreduced(case.but(smoothing=1.0), _clip(case, rules)._replace(renormalise="before", **changes))
    return Terms(*(a.times(1 - amount).plus(b.times(amount)) for a, b in zip(label_part, uniform_part, strict=True)))


def reads_logits(case: Case) -> bool:
    """Whether Keras on TensorFlow finds the logits behind an activation."""
    options = case.options
    return options.activation in ("softmax", "sigmoid") and options.ignore is None and not _squeezed(case)


def _nothing_counts(case: Case) -> bool:
    if case.weight is not None and not case.weight.any():
        return True
    return not (case.target.size if case.options.ignore is None else case.kept.any())


def _squeezed(case: Case) -> bool:
    return case.options.column and case.options.layout == "singles"


def _with_last_axis(case: Case, rules: Rules, estimate: Estimate) -> Estimate:
    return Estimate(*(part[..., None] for part in np.broadcast_arrays(*estimate)))


def from_cached_logits(case: Case, rules: Rules, _: Terms | None = None) -> Terms:
    loss = "bce_with_logits" if case.loss == "bce" else case.loss
    return unreduced(case.but(loss=loss, form="logits", activation="none"), rules)


CONVENTIONS = (
    Entry(
        "default-float32",
        "A loss class without `dtype=` computes in float32, even on float64 input.",
        KERAS,
        lambda case: case.options.precision == "mixed" and case.dtype == "float64",
        Effect(case=in_float32, rules=ruling(format=FLOAT32).rules),
        example("cross_entropy", Z, Y, "float64", precision="mixed"),
        Remedy(TORCH, "torch.nn.functional.cross_entropy(prediction.float(), target)"),
        versions=("keras>=3",),
    ),
    Entry(
        "weight-by-label",
        "A class weight scales its row's whole loss. With label smoothing, torch weights each class's term.",
        KERAS,
        lambda case: case.options.weights == "class",
        Effect(case=lambda case: case.but(weights="row", weight=label_weights(case))),
        example("cross_entropy", Z, Y, weights="class", weight=[1, 2, 5], smoothing=0.1),
        Remedy(
            TORCH,
            "(torch.nn.functional.cross_entropy(prediction, target, reduction='none', label_smoothing=0.1)"
            " * weight[target]).mean()",
        ),
    ),
    Entry(
        "mean-over-weights",
        "The mean divides by the sum of the weights, not by the number of terms: with class weights and labels "
        "(but not one-hot targets), and in `mse_loss` and `l1_loss` (but not in `huber_loss` or the binary losses).",
        (TORCH,),
        lambda case: case.options.mean and case.weight is not None and (case.labelled or case.loss in ("mse", "l1")),
        ruling(denominator="weights"),
        example("cross_entropy", Z, Y, weights="class", weight=[1, 2, 5]),
        Remedy(
            K_TF,
            "keras.losses.SparseCategoricalCrossentropy(from_logits=True, reduction='mean_with_sample_weight')"
            "(target, prediction, sample_weight=weight)",
        ),
    ),
    Entry(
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
    ),
    Entry(
        "empty-batch-is-zero",
        "The mean of a batch with no rows is 0, not NaN.",
        (K_TF,),
        lambda case: case.options.mean and not case.prediction.size,
        ruling(empty_mean=0.0),
        example("mse", np.empty((0, 2)), np.empty((0, 2))),
        versions=("keras<3",),
    ),
    Entry(
        "last-axis-mean",
        "An elementwise loss is averaged over the last axis before any reduction. A vector is one sample.",
        KERAS,
        elementwise,
        ruling(last_axis="mean"),
        example("mse", X, T, reduction="sum"),
        Remedy(TORCH, "torch.nn.functional.mse_loss(prediction, target, reduction='none').mean(-1).sum()"),
    ),
    Entry(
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
    Entry(
        "squeezes-prediction",
        "A prediction (N,T,1) against targets (N,T) is squeezed, so the last-axis mean then runs over T.",
        KERAS,
        _squeezed,
        Effect(
            case=lambda case: case.but(prediction=case.prediction[..., 0], target=case.target[..., 0]),
            gradient=_with_last_axis,
        ),
        example("mse", [[[1], [3]]], [[[0], [0]]], layout="singles", column=True, reduction="sum"),
        Remedy(K_TORCH, "torch.nn.functional.mse_loss(prediction[..., 0], target, reduction='none').mean(-1).sum()"),
    ),
    Entry(
        "no-nll",
        "There is no NLL loss. Log-probabilities passed as logits are normalised again, which changes the gradient.",
        KERAS,
        lambda case: case.loss == "nll",
        Effect(case=lambda case: case.but(loss="cross_entropy", form="logits")),
        example("nll", np.array([[-1, -2, -2]]) * 0.6931471805599453, [0]),
        Remedy(TORCH, "torch.nn.functional.nll_loss(prediction.log_softmax(-1), target)"),
    ),
    Entry(
        "clips-probabilities",
        "Probabilities are clipped to [1e-7, 1 - 1e-7], as the dtype rounds those. Outside, the gradient is 0.",
        KERAS,
        _near_certain,
        Effect(rules=_clip),
        example("bce", [[0, 1e-10, 1]], [[1, 1, 0]]),
        Remedy(TORCH, "torch.nn.functional.binary_cross_entropy(prediction.clamp(1e-7, 1 - 1e-7), target)"),
    ),
    Entry(
        "half-slope-at-clip",
        "Exactly at a bound of the clip, the gradient is halved.",
        (K_JAX,),
        _clipped_somewhere,
        ruling(clip_slope=0.5),
        example("bce", [[EPSILON]], [[1]]),
    ),
    Entry(
        "no-slope-at-clip",
        "Exactly at a bound of the clip, the gradient is 0: `torch.clamp` passed it on in earlier releases.",
        (K_TORCH,),
        _clipped_somewhere,
        ruling(clip_slope=0.0),
        example("bce", [[EPSILON]], [[1]]),
        versions=("torch>=2.14",),
    ),
    Entry(
        "epsilon-in-log",
        "Binary cross-entropy adds 1e-7 inside each logarithm, after clipping.",
        (K_TF,),
        lambda case: case.loss == "bce",
        Effect(rules=lambda _, rules: rules._replace(log_shift=float(rules.format.round(EPSILON)))),
        example("bce", [[0]], [[1]]),
        versions=("keras<3",),
    ),
    Entry(
        "renormalises",
        "Each row of probabilities is divided by its sum, before clipping. On a row that sums to 1, "
        "only the gradient shows it.",
        KERAS,
        class_probabilities,
        ruling(renormalise="before"),
        example("categorical", [[0.2, 0.2, 0.1]], [[1, 0, 0]], form="probs"),
        Remedy(
            TORCH,
            "-(target * (prediction / prediction.sum(-1, keepdim=True)).clamp(1e-7, 1 - 1e-7).log()).sum(-1).mean()",
        ),
    ),
    Entry(
        "clips-then-renormalises",
        "The sparse loss clips first and divides by the sum afterwards, so many exact zeros add up.",
        (K_TF,),
        lambda case: class_probabilities(case) and case.labelled,
        Effect(
            rules=ruling(renormalise="after").rules,
            rows=lambda case, rules, terms: (
                smoothed_apart(case, rules) if case.options.smoothing and case.options.form == "probs" else terms
            ),
        ),
        example("sparse_categorical", [[2, 1, 1]], [0], form="probs"),
        Remedy(K_TORCH, "torch.nn.functional.cross_entropy(prediction.clamp(1e-7, 1 - 1e-7).log(), target)"),
    ),
    Entry(
        "cached-logits",
        "The output of a Keras softmax or sigmoid remembers its logits, and the loss uses those, whichever "
        "activation it was and whatever `from_logits` says. `ignore_class` and squeezing lose them.",
        (K_TF,),
        reads_logits,
        Effect(rows=from_cached_logits),
        example("categorical", [[30, 0]], [[0, 1]], form="probs", activation="softmax"),
        Remedy(K_JAX, "keras.losses.CategoricalCrossentropy(from_logits=True)(target, prediction)"),
    ),
    Entry(
        "cached-logits-with-ignore",
        "The sparse loss finds those logits with `ignore_class` too.",
        (K_TF,),
        lambda case: case.options.ignore is not None and reads_logits(case.but(ignore=None)),
        Effect(rows=from_cached_logits),
        example("sparse_categorical", [[30, 0]], [1], form="probs", activation="softmax", ignore=-100),
        versions=("keras<3",),
    ),
    Entry(
        "log-floor",
        "Binary cross-entropy keeps each logarithm above -100, and p(1-p) in its gradient above 1e-12.",
        (TORCH, K_TORCH),
        lambda case: case.loss == "bce" and _near_certain(case),
        ruling(log_floor=-100.0, variance_floor=float(np.float32(1e-12))),
        example("bce", [[0, 1]], [[1, 0]]),
        shown_by=(TORCH,),
    ),
    Entry(
        "compiled-floor",
        "Compiled, that floor is 1e-12 as float64 rounds it; in eager mode it is float32's rounding.",
        (TORCH,),
        lambda case: case.loss == "bce" and case.dtype == "float64" and _near_certain(case),
        ruling(variance_floor=1e-12),
        example("bce", [[0]], [[1]], "float64"),
        modes=("compiled",),
    ),
    Entry(
        "rejects-nan-probability",
        "Binary cross-entropy raises on a NaN probability, unless compiled. On a GPU that is a device-side assertion.",
        (TORCH, K_TORCH),
        lambda case: case.loss == "bce" and np.isnan(case.prediction).any(),
        Effect(raises="RuntimeError|AcceleratorError"),
        example("bce", [[np.nan]], [[1]]),
        modes=("eager",),
    ),
    Entry(
        "bce-refuses-autocast",
        "On a GPU, binary cross-entropy of probabilities raises under autocast.",
        (TORCH,),
        lambda case: case.loss == "bce" and case.options.precision == "mixed" and case.format.half,
        Effect(raises="RuntimeError"),
        example("bce", [[0.25]], [[1]], "float16", precision="mixed"),
        devices=("cuda",),
    ),
    Entry(
        "half-squared-error",
        "`l2_loss` is half the squared error.",
        (OPTAX,),
        lambda case: case.loss == "mse" and case.options.entry == "variant",
        ruling(factor=0.5),
        example("mse", X, T, **{**UNREDUCED, "entry": "variant"}),
        Remedy(TORCH, "torch.nn.functional.mse_loss(prediction, target, reduction='none') / 2"),
    ),
    Entry(
        "abs-slope-at-zero",
        "Where the error is exactly 0, the absolute error has the gradient -1, not 0, so a perfect fit is pushed away.",
        (K_JAX,),
        lambda case: case.loss == "l1" and (FLOAT32.round(case.prediction) == FLOAT32.round(case.target)).any(),
        Effect(rows=_falling_at_zero),
        example("l1", [[1, 2]], [[1, 0]]),
        Remedy(TORCH, "torch.where(target >= prediction, target - prediction, prediction - target).mean()"),
    ),
    Entry(
        "smooth-l1-over-beta",
        "`smooth_l1_loss` is Huber's loss divided by its threshold.",
        (TORCH,),
        lambda case: case.loss == "huber" and case.options.entry == "variant" and case.options.constant,
        Effect(rules=lambda case, rules: rules._replace(factor=1 / (case.options.constant or 1))),
        example("huber", X, T, entry="variant", constant=2.5),
        Remedy(K_TF, "keras.losses.Huber(2.5)(target, prediction) / 2.5"),
    ),
    Entry(
        "kl-by-element",
        "`kl_div` does not add up a row: unreduced it gives each term, and its mean divides by the classes too.",
        (TORCH,),
        lambda case: case.loss == "kl_divergence",
        ruling(last_axis="keep"),
        example("kl_divergence", [[-1, -2, -0.7]], [[0.5, 0.25, 0.25]], target="soft"),
        Remedy(OPTAX, "optax.kl_divergence(prediction, target).mean() / prediction.shape[-1]"),
    ),
    Entry(
        "batchmean-by-first-axis",
        "`batchmean` divides by the length of the first axis, so over sequences it is no mean over tokens.",
        (TORCH,),
        lambda case: case.loss == "kl_divergence" and case.options.reduction == "count_mean",
        ruling(denominator="first_axis"),
        example("kl_divergence", [[[-1, -2], [-2, -1]]], [[[1, 0], [1, 0]]], layout="sequence", reduction="count_mean"),
        Remedy(OPTAX, "optax.kl_divergence(prediction, target).sum() / len(prediction)"),
    ),
    Entry(
        "kl-clips-both",
        "KL divergence clips the probabilities and the targets to [1e-7, 1], so a target of 0 counts a little.",
        KERAS,
        lambda case: (
            case.loss == "kl_divergence" and any(_reaches_clip(case, each) for each in (case.prediction, case.target))
        ),
        Effect(rules=lambda case, rules: rules._replace(clip=(least_probability(case), 1.0))),
        example("kl_divergence", [[0, 1]], [[1, 0]], form="probs"),
        Remedy(
            TORCH,
            "torch.nn.functional.kl_div(prediction.clamp(1e-7, 1).log(), target.clamp(1e-7, 1), reduction='batchmean')",
        ),
    ),
)
