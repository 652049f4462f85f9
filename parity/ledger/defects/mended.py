"""Defects of older releases, which the pinned ones no longer have."""

import numpy as np

from ...model.case import Case
from ...model.formats import Array
from ...model.nonfinite import MINUS_INF, NAN, PLUS_INF
from ...oracles.effect import Effect, Raises
from ...oracles.estimate import Rules, Terms
from ...oracles.rows import dense_target, unreduced
from ...worker.outputs import SECOND
from ...worker.storage import layout_of
from ..cause import (
    K_JAX,
    K_TF,
    K_TORCH,
    KERAS,
    OPTAX,
    TF_NN,
    TORCH,
    UNREDUCED,
    Remedy,
    defect,
    elementwise,
    example,
    over_classes,
    slope_at,
)
from ..conventions.ctc import is_ctc, spelling
from ..conventions.focal import categorical
from ..conventions.probabilities import EPSILON
from ..loops import loop_defect, loop_example
from .distances import is_smooth_l1
from .half import LARGEST, NEARLY_LARGEST
from .infinities import masked_without_mass
from .symptoms import buffer_of_sliced, in_float16, may_break_at, nan_at, scores, somewhere

KERAS_2 = ("keras>=2.15,<3",)


def _smoothed_by_last_axis(case: Case) -> Case:
    amount = case.options.smoothing
    return case.but(target=case.target * (1 - amount) + amount / case.prediction.shape[-1], smoothing=0.0)


def _has_sliced_weight(case: Case) -> bool:
    return layout_of(case.memory, "weight") == "sliced"


def _with_unstrided_weight(case: Case, _: Rules, terms: Terms) -> Terms:
    """The backward pass reads the weights rightly."""
    weight = case.inputs["weight"]
    read = buffer_of_sliced(weight)[: len(weight)]
    return terms.but(value=terms.value.times((read / weight)[case.target]))


def _ignored(case: Case) -> Array:
    return ~case.kept


def _row_total_overflows(case: Case, rules: Rules, terms: Terms) -> Terms:
    rows = terms.value.exact.sum(-1, keepdims=True) > NEARLY_LARGEST
    if case.classes > LARGEST:
        return terms.but(value=terms.value.where(True, 0.0, fragile=NAN * rows))
    return terms.but(value=terms.value.allowing(PLUS_INF * rows))


def _calls_entropy_of_probabilities(case: Case) -> bool:
    return case.loss in ("bce", "binary_focal") and case.options.form == "probs"


def _epsilon_added_to_one(case: Case, rules: Rules, terms: Terms) -> Terms:
    target, plain = dense_target(case), case.but(smoothing=0.0)
    rounded = rules._replace(log_shift=float(rules.format.round(1 + rules.log_shift)) - 1)
    yes, no = (unreduced(plain.but(target=np.full(target.shape, t)), each) for t, each in ((1, rules), (0, rounded)))
    return yes.times(target).plus(no.times(1 - target))


def _nan_as_zero(case: Case, rules: Rules, terms: Terms) -> Terms:
    """After renormalising first, the whole row is NaN."""
    nan = np.isnan(case.prediction)
    nan = np.asarray(nan.any(-1, keepdims=True)) if rules.renormalise == "before" else nan
    clipped = rules._replace(clip=(1e-7, 1 - 1e-7), renormalise=rules.renormalise.replace("before", "never"))
    as_zero = unreduced(case.but(prediction=np.where(nan, 0, case.prediction)), clipped)
    return terms.but(value=as_zero.value) if rules.renormalise == "before" else as_zero


def _has_nan_softmax(case: Case) -> Array:
    """For each row. An infinite largest logit is taken from itself."""
    return np.asarray(~np.isfinite(scores(case).max(-1, initial=-np.inf)))


def _nan_row_as_zeros(case: Case, rules: Rules, terms: Terms) -> Terms:
    clipped = case.but(form="probs", prediction=np.full(case.prediction.shape, EPSILON))
    value = unreduced(clipped, rules._replace(formula=None)).value
    return terms.but(value=terms.value.where(_has_nan_softmax(case), value.exact, value.unit))


DEFECTS = (
    defect(
        "smoothing-counts-last-axis",
        "With another class axis, smoothing still divides by the length of the last.",
        KERAS,
        lambda case: over_classes(case) and not case.labelled and case.options.smoothing and case.options.axis != -1,
        Effect(case=_smoothed_by_last_axis),
        example("categorical", np.zeros((1, 2, 4)), [[[1] * 4, [0] * 4]], layout="channels", smoothing=0.2),
        Remedy(
            K_TF,
            "keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.2)(tf.transpose(target, [0,"
            " 2, 1]), tf.transpose(prediction, [0, 2, 1]))",
        ),
        versions=("keras>=3,<3.16",),
        link="https://github.com/keras-team/keras/issues/23451",
    ),
    defect(
        "focal-smoothing-counts-last-axis",
        "With another class axis, the categorical focal loss's smoothing still divides by the length of the last.",
        KERAS,
        lambda case: categorical(case) and case.options.smoothing and case.options.axis != -1,
        Effect(case=_smoothed_by_last_axis),
        example("categorical_focal", np.zeros((1, 2, 4)), [[[1] * 4, [0] * 4]], layout="channels", smoothing=0.2),
        Remedy(
            K_TF,
            "keras.losses.CategoricalFocalCrossentropy(from_logits=True, "
            "label_smoothing=0.2)(tf.transpose(target, [0, 2, 1]), tf.transpose(prediction, [0, 2, 1]))",
        ),
        versions=("keras>=2.15,<3.16",),
        link="https://github.com/keras-team/keras/issues/23451",
    ),
    defect(
        "multi-margin-ignores-weight-stride",
        "If the class weights are a strided view, `multi_margin_loss` reads them from the wrong places.",
        (TORCH,),
        lambda case: case.loss == "multi_margin" and case.weight is not None and _has_sliced_weight(case),
        Effect(rows=_with_unstrided_weight),
        example("multi_margin", [[0, 0, 0]], [1], weights="class", weight=[2, 3, 4]).but(memory="sliced:weight"),
        Remedy(TORCH, "torch.nn.functional.multi_margin_loss(prediction, target, weight=weight.contiguous())"),
        versions=("torch>=2.0,<2.1",),
        devices=("cpu",),
        link="https://github.com/pytorch/pytorch/pull/104852",
    ),
    defect(
        "ctc-does-not-compile",
        "Under XLA, CTC raises, because it uses an operation that XLA lacks.",
        (TF_NN,),
        is_ctc,
        Effect(raises=Raises("InvalidArgumentError", "No registered 'InplaceAdd' OpKernel")),
        spelling([2, 1], **UNREDUCED),
        versions=("tensorflow>=2.15,<2.16",),
        modes=("compiled",),
        advice="Call it in a `tf.function` without `jit_compile=True`.",
    ),
    defect(
        "ctc-has-no-second-derivative",
        "A second derivative of CTC raises, because the gradient uses an operation that has none of its own.",
        (TF_NN,),
        lambda case: is_ctc(case) and case.options.derivative == SECOND,
        Effect(raises=Raises("LookupError", "no entry for: InplaceUpdate")),
        spelling([2, 1], derivative=SECOND, **UNREDUCED),
        advice="Take second derivatives of CTC with `optax.ctc_loss`.",
        versions=("tensorflow>=2.15,<2.16",),
    ),
    defect(
        "masked-logit-sparse-on-torch",
        "A -inf logit gives NaN with labels too, which are made one-hot first.",
        (K_TORCH,),
        somewhere(masked_without_mass, lambda case: case.labelled and case.options.form != "probs"),
        nan_at(value=masked_without_mass),
        example("sparse_categorical", [[2, 1, -np.inf]], [0], **UNREDUCED),
        Remedy(
            K_TORCH, "keras.losses.sparse_categorical_crossentropy(target, keras.ops.maximum(prediction, -1e9), True)"
        ),
        versions=("keras>=3,<3.14",),
        link="https://github.com/keras-team/keras/pull/22169",
    ),
    loop_defect(
        "fit-needs-older-jax",
        "`fit` and `evaluate` raise, because they use `jax.spmd_mode`, which JAX has removed.",
        (K_JAX,),
        lambda case: case.options.has_loop or case.family == "pipeline",
        Effect(raises=Raises("AttributeError", "has no attribute 'spmd_mode'")),
        loop_example("mse", [[1], [3]]),
        advice="Keep the JAX that this release of Keras was made for.",
        versions=("keras>=3,<3.10", "jax>=0.10"),
    ),
    defect(
        "masked-row-not-zero",
        "A row that `where=` masks wholly has a loss of -inf or NaN, and a gradient of NaN.",
        (OPTAX,),
        somewhere(_ignored, lambda case: case.options.ignore is not None),
        may_break_at(MINUS_INF | NAN, _ignored, lambda case: _ignored(case)[..., None]),
        example("cross_entropy", [[2, 1]], [1], ignore=1, **UNREDUCED),
        Remedy(
            OPTAX,
            "jax.numpy.where(kept[..., 0], optax.softmax_cross_entropy_with_integer_labels(prediction, target), 0)",
        ),
        versions=("optax>=0.2.4,<0.2.6",),
        link="https://github.com/google-deepmind/optax/issues/1335",
    ),
    defect(
        "smooth-l1-slope-at-zero",
        "With `beta=0`, an error of exactly 0 has the gradient -1.",
        (TORCH,),
        lambda case: (
            is_smooth_l1(case)
            and 0 in (case.options.constant, case.options.get("beta"))
            and (case.prediction == case.target).any()
        ),
        slope_at(lambda case: case.prediction == case.target, -1.0),
        example("huber", [[1, 2]], [[1, 0]], entry="variant", constant=0.0),
        Remedy(TORCH, "torch.nn.functional.l1_loss(prediction, target)"),
        versions=("torch>=2.0,<2.3",),
        link="https://github.com/pytorch/pytorch/issues/96813",
    ),
    defect(
        "one-class-squeezed",
        "The sparse loss class squeezes away a class axis of length 1, and then raises.",
        (K_TF,),
        lambda case: case.labelled and case.classes == 1 and case.options.entry != "function",
        Effect(raises=Raises("ValueError", "labels.shape.* must equal|shapes .* are incompatible")),
        example("sparse_categorical", [[1], [2]], [0, 0]),
        Remedy(K_TF, "tf.reduce_mean(keras.losses.sparse_categorical_crossentropy(target, prediction, True))"),
        versions=KERAS_2,
    ),
    defect(
        "float16-row-total-overflows",
        "The last-axis mean keeps its total and its count in float16, so past 65,504 it gives inf, 0 or NaN.",
        (K_TF,),
        lambda case: in_float16(case) and elementwise(case),
        Effect(rows=_row_total_overflows),
        example("mse", [[200, 200]], [[0, 0]], "float16", **UNREDUCED),
        Remedy(K_TF, "tf.cast(keras.losses.mean_squared_error(target, tf.cast(prediction, 'float32')), 'float16')"),
        versions=KERAS_2,
    ),
    defect(
        "float16-epsilon-reciprocal-overflows",
        "At a probability of 1, the gradient takes 1 / 1e-7 in float16, and is inf or NaN.",
        (K_TF,),
        somewhere(
            lambda case: case.prediction == 1, lambda case: _calls_entropy_of_probabilities(case) and in_float16(case)
        ),
        may_break_at(PLUS_INF | NAN, gradient=lambda case: case.prediction == 1),
        example("bce", [[1]], [[1]], "float16"),
        Remedy(K_TF, "tf.cast(keras.losses.BinaryCrossentropy()(target, tf.cast(prediction, 'float32')), 'float16')"),
        versions=KERAS_2,
    ),
    defect(
        "traced-epsilon-reassociated",
        "When traced, 1 - p + 1e-7 becomes (1 + 1e-7) - p, which rounds the 1e-7.",
        (K_TF,),
        lambda case: case.loss == "bce" and (dense_target(case) != 1).any(),
        Effect(rows=_epsilon_added_to_one),
        example("bce", [[1]], [[0]]),
        versions=KERAS_2,
        modes=("graph", "compiled"),
        advice="Pass the logits with `from_logits=True`, which adds no epsilon.",
    ),
    defect(
        "compiled-clip-drops-nan",
        "Under XLA the clip turns a NaN probability into 1e-7, so the loss is finite.",
        (K_TF,),
        lambda case: case.options.form == "probs" and np.isnan(case.prediction).any(),
        Effect(rows=_nan_as_zero),
        example("sparse_categorical", [[0.5, np.nan]], [1], form="probs"),
        Remedy(
            K_TF,
            "keras.losses.SparseCategoricalCrossentropy()(target, prediction) + 0 * tf.reduce_sum(prediction) ** 2",
        ),
        versions=("tensorflow<2.22", "keras>=2.15"),
        modes=("compiled",),
        link="https://github.com/tensorflow/tensorflow/issues/116992",
    ),
    defect(
        "compiled-focal-clip-drops-nan",
        "Under XLA the clip turns the softmax of a NaN or infinite logit into 1e-7, so the focal loss is finite.",
        (K_TF,),
        somewhere(_has_nan_softmax, lambda case: categorical(case) and case.options.form == "logits"),
        Effect(rows=_nan_row_as_zeros),
        example("categorical_focal", [[0.5, np.nan]], [[0, 1]]),
        Remedy(
            K_TF,
            "keras.losses.CategoricalFocalCrossentropy(from_logits=True)(target, prediction) + 0 * "
            "tf.reduce_sum(prediction) ** 2",
        ),
        versions=("tensorflow<2.22", "keras>=2.15"),
        modes=("compiled",),
        link="https://github.com/tensorflow/tensorflow/issues/116992",
    ),
)
