"""Defects of precision: inputs and steps that are rounded, or cancel, where they need not."""

import numpy as np

from ...losses import LOSSES
from ...model.case import Case
from ...model.formats import FLOAT32, Array
from ...oracles.effect import Effect, Raises, ruling
from ...oracles.estimate import MULTIPLIER, Rules, Terms, sum_error
from ...oracles.rows import dense_target
from ...oracles.softmax import surprisal
from ..cause import (
    K_JAX,
    K_TF,
    K_TORCH,
    KERAS,
    OPTAX,
    TORCH,
    UNREDUCED,
    Aspect,
    Quotation,
    Remedy,
    Suspect,
    T,
    X,
    Y,
    Z,
    class_logits,
    defect,
    entropy_of_probabilities,
    example,
    slope_at,
)
from ..conventions.batches import in_float32
from ..conventions.probabilities import EPSILON, smoothed_apart
from .symptoms import (
    IN_FLOAT32,
    TF_IN_FLOAT32,
    in_half,
    in_own_format,
    nan_at,
    one_logit,
    scores,
    weighted_under_autocast,
    without_autocast,
)


def _labels_rounded(case: Case) -> Array:
    return np.asarray(np.minimum(case.format.round(case.target), 2**31).astype(np.int64))


def _past_the_last(case: Case) -> Array:
    return _labels_rounded(case) >= case.classes


def _casts_labels(case: Case) -> bool:
    has_labels = case.labelled or LOSSES[case.loss].has_frames
    return has_labels and in_half(case) and case.options.entry != "function"


def _level(case: Case) -> Array:
    return np.nan_to_num(np.abs(scores(case).max(-1)), posinf=0)


def _normaliser_rounded(case: Case, rules: Rules, terms: Terms) -> Terms:
    """One rounding, with as much slack, at the size of the logits. It loses at most what it adds to the largest."""
    added = surprisal(scores(case), rules)[1].min(-1)
    return terms.but(value=terms.value.widened(np.fmin(2 * rules.u * _level(case), added)))


def _uniform_part_rounded(case: Case, rules: Rules, terms: Terms) -> Terms:
    """Rounded at the size of the logits, but by no more than their spread and the error of their sum.

    However large that is, a probability is off by at most 1.
    """
    amount, error = case.options.smoothing, MULTIPLIER * rules.u * _level(case) * case.kept
    spread = 2 * surprisal(scores(case), rules)[1].max(-1) + case.classes * rules.u_sum * _level(case)
    value = terms.value.widened(amount * np.fmin(error, spread))
    return terms.but(value=value, gradient=terms.gradient.widened(amount * np.minimum(error, 1)[..., None]))


def _slope_from_rounded_softplus(case: Case, rules: Rules, terms: Terms) -> Terms:
    """One rounding at the size of the logit, which loses no more than the softplus adds to it."""
    size = np.abs(case.prediction)
    lost = np.fmin(rules.format.u * size, np.exp(-size))
    return terms.but(gradient=terms.gradient.widened(lost))


def _float32_bounds() -> tuple[float, float]:
    low, high = FLOAT32.round([EPSILON, 1 - EPSILON])
    return low, high


def _uniform_part_clipped_in_float32(case: Case, rules: Rules, terms: Terms) -> Terms:
    return smoothed_apart(
        case, rules, clip=tuple(rules.format.round(_float32_bounds())), slope_bounds=_float32_bounds()
    )


def _target_summed_in_half(case: Case, rules: Rules, terms: Terms) -> Terms:
    lost = surprisal(scores(case), rules)[0] * sum_error(dense_target(case), rules.u)
    return terms.but(gradient=terms.gradient.widened(lost))


def _plain_float64(case: Case) -> bool:
    return case.dtype == "float64" and case.options.precision == "plain"


def _bounds_in_float32(case: Case, rules: Rules) -> Rules:
    return rules._replace(format=FLOAT32, clip=rules.clip and tuple(FLOAT32.round(rules.clip)))


_WEIGHTED_MSE = example(
    "mse", np.array(X) / 3, T, "bfloat16", precision="mixed", weights="class", weight=[1, 3], **UNREDUCED
)

_FLOAT_MSE = (
    "torch.nn.functional.mse_loss(prediction.float(), target.float(), "
    "reduction='{}', weight=weight.float().expand(2, 2))"
)

_THIRDS = example("mse", np.array(X) / 3, T, "float64")

_EXPLICIT = Remedy(K_TORCH, "torch.nn.functional.mse_loss(prediction, target)")

DEFECTS = (
    defect(
        "float64-inputs-rounded",
        "Even with `dtype='float64'`, inputs are rounded to float32. "
        "`keras.config.set_x64_mode('explicit_x64')` stops it.",
        (K_TORCH,),
        _plain_float64,
        Effect(case=in_float32, rules=_bounds_in_float32, dtype="float64"),
        example("mse", [[1e8 + 1]], [[1e8]], "float64"),
        _EXPLICIT,
        versions=("keras>=3",),
        link="https://github.com/keras-team/keras/issues/23704",
        quotation=Quotation(
            "keras.config.set_x64_mode",
            "(default on JAX, NumPy and PyTorch): the result dtype of every op is capped to 32-bit",
        ),
    ),
    defect(
        "float64-activation-in-float32",
        "An activation rounds float64 input to float32, so the loss after it clips as in float32.",
        (K_JAX,),
        lambda case: _plain_float64(case) and case.options.activation != "none",
        Effect(rules=_bounds_in_float32, dtype="float32"),
        example("bce", [[45]], [[0]], "float64", activation="sigmoid", **UNREDUCED),
        Remedy(
            K_JAX,
            "-(target * jax.numpy.log(p := jax.nn.sigmoid(prediction).clip(1e-7, 1 - 1e-7)) + (1 - target) * "
            "jax.numpy.log1p(-p)).mean(-1)",
        ),
        versions=("keras>=3.16",),
        advice="From Keras 3.16, `keras.config.set_x64_mode('explicit_x64')` keeps float64.",
        quotation=Quotation(
            "keras.config.set_x64_mode",
            "(default on JAX, NumPy and PyTorch): the result dtype of every op is capped to 32-bit",
        ),
    ),
    defect(
        "float64-in-float32",
        "Even with `dtype='float64'`, means and weights are computed in float32, and the result may still say float64.",
        (K_JAX, K_TORCH),
        _plain_float64,
        Effect(rules=ruling(format=FLOAT32).rules, dtype="float64"),
        _THIRDS.but(reduction="none"),
        Remedy(K_JAX, "((prediction - target) ** 2).mean(-1)"),
        versions=("keras>=3",),
        shown_by=(K_JAX,),
        advice="From Keras 3.16, `keras.config.set_x64_mode('explicit_x64')` keeps float64.",
        quotation=Quotation(
            "keras.config.set_x64_mode",
            "(default on JAX, NumPy and PyTorch): the result dtype of every op is capped to 32-bit",
        ),
    ),
    defect(
        "float64-returned-as-float32",
        "Even with `dtype='float64'`, the loss comes back as float32.",
        (K_JAX, K_TORCH),
        _plain_float64,
        Effect(rules=ruling(format=FLOAT32).rules, dtype="float32"),
        _THIRDS,
        _EXPLICIT,
        versions=("keras>=3",),
        suspect=Suspect("is only as accurate as float32", Aspect.ROUNDING, lambda case: case.dtype == "float64"),
        link="https://github.com/keras-team/keras/issues/23223",
        advice="From Keras 3.16, `keras.config.set_x64_mode('explicit_x64')` keeps float64.",
        quotation=Quotation(
            "keras.config.set_x64_mode",
            "(default on JAX, NumPy and PyTorch): the result dtype of every op is capped to 32-bit",
        ),
    ),
    defect(
        "x64-constants-in-float32",
        "In the `explicit_x64` mode, the clip's bounds and the amount of smoothing are still rounded to float32.",
        (K_JAX,),
        lambda case: case.options.precision == "x64" and (case.options.smoothing or entropy_of_probabilities(case)),
        Effect(rules=_bounds_in_float32, dtype="float64"),
        example("bce", [[1]], [[0]], "float64", precision="x64"),
        Remedy(
            OPTAX,
            "-(target * jax.numpy.log(p := prediction.clip(1e-7, 1 - 1e-7)) + (1 - target) * "
            "jax.numpy.log1p(-p)).mean()",
        ),
        versions=("keras>=3.16",),
        advice="The workaround needs `jax_enable_x64`, without which JAX rounds a Python number to float32.",
        quotation=Quotation("keras.config.set_x64_mode", "Python scalars and default dtypes stay 32-bit"),
    ),
    defect(
        "labels-cast-to-half",
        "A loss class casts labels to its own dtype, so past 256 (bfloat16) or 2,048 (float16) they become "
        "other classes.",
        KERAS,
        lambda case: _casts_labels(case) and (_labels_rounded(case) != case.target).any(),
        Effect(case=lambda case: case.but(target=_labels_rounded(case))),
        example("sparse_categorical", one_logit(258, 257), [257], "bfloat16"),
        Remedy(K_TF, TF_IN_FLOAT32.format("SparseCategoricalCrossentropy(True)", "bfloat16")),
        versions=("keras>=3",),
        link="https://github.com/keras-team/keras/issues/15012",
    ),
    defect(
        "labels-cast-out-of-range",
        "The same cast can round a valid label past the last class, and the loss raises.",
        (K_TF, K_TORCH),
        lambda case: _casts_labels(case) and _past_the_last(case).any(),
        Effect(
            raises=Raises(
                "InvalidArgumentError|IndexError|RuntimeError|AcceleratorError",
                "valid range|out of bounds|class values|device-side assert",
            )
        ),
        example("sparse_categorical", one_logit(260, 259), [259], "bfloat16"),
        Remedy(K_TF, TF_IN_FLOAT32.format("SparseCategoricalCrossentropy(True)", "bfloat16")),
        versions=("keras>=3",),
        shown_on=("cpu",),
        link="https://github.com/keras-team/keras/issues/15012",
    ),
    defect(
        "labels-cast-out-of-range-compiled",
        "Under XLA it gives NaN and does not raise.",
        (K_TF,),
        lambda case: _casts_labels(case) and _past_the_last(case).any(),
        nan_at(_past_the_last, lambda case: _past_the_last(case)[..., None]),
        example("sparse_categorical", one_logit(260, 259), [259], "bfloat16"),
        Remedy(K_TF, TF_IN_FLOAT32.format("SparseCategoricalCrossentropy(True)", "bfloat16")),
        versions=("keras>=3",),
        modes=("compiled",),
    ),
    defect(
        "labels-cast-out-of-range-on-gpu",
        "On a GPU, too, TensorFlow gives NaN for such a label and does not raise.",
        (K_TF,),
        lambda case: _casts_labels(case) and _past_the_last(case).any(),
        nan_at(_past_the_last, lambda case: _past_the_last(case)[..., None]),
        example("sparse_categorical", one_logit(260, 259), [259], "bfloat16"),
        Remedy(K_TF, TF_IN_FLOAT32.format("SparseCategoricalCrossentropy(True)", "bfloat16")),
        versions=("keras>=3",),
        modes=("eager", "graph"),
        devices=("cuda",),
    ),
    defect(
        "smoothing-clips-in-float32",
        "The sparse loss clips its smoothing's probabilities at float32's bounds, whatever the dtype.",
        (K_TORCH,),
        lambda case: (
            case.labelled and case.options.smoothing and case.options.form == "probs" and case.dtype != "float32"
        ),
        Effect(rows=_uniform_part_clipped_in_float32),
        example("sparse_categorical", [[0, 1]], [1], "float64", form="probs", smoothing=0.1, precision="x64"),
        Remedy(
            K_TORCH,
            "keras.losses.CategoricalCrossentropy(label_smoothing=0.1, dtype='float64')(keras.ops.one_hot(target,"
            " 2), prediction)",
        ),
        versions=("keras>=3.16",),
    ),
    defect(
        "compiled-clip-bounds-differ",
        "Compiled in half precision, the value clips at float32's bounds but the gradient at the dtype's own.",
        (K_TORCH,),
        lambda case: entropy_of_probabilities(case) and in_half(case),
        Effect(rules=lambda _, rules: rules._replace(clip=rules.clip and _float32_bounds(), slope_bounds=rules.clip)),
        example("bce", [[1]], [[0]], "bfloat16", **UNREDUCED),
        Remedy(K_TORCH, IN_FLOAT32.format("BinaryCrossentropy(reduction=None)", "bfloat16")),
        versions=("torch>2.11", "keras>=3"),
        modes=("compiled",),
        shown_in=("torch<2.14",),
    ),
    defect(
        "compiled-clip-in-float32",
        "Compiled in half precision, the loss clips at float32's bounds, and so differs from the eager one.",
        (K_TORCH,),
        lambda case: entropy_of_probabilities(case) and in_half(case),
        Effect(rules=lambda _, rules: rules._replace(clip=rules.clip and _float32_bounds())),
        example("bce", [[1]], [[0]], "bfloat16", **UNREDUCED),
        Remedy(K_TORCH, IN_FLOAT32.format("BinaryCrossentropy(reduction=None)", "bfloat16")),
        versions=("torch<2.13", "keras>=3"),
        modes=("compiled",),
    ),
    defect(
        "labels-cast-in-backward-only",
        "Compiled for a GPU, only the backward pass rounds the label. Past the last class, the gradient is 0.",
        (K_TORCH,),
        lambda case: _casts_labels(case) and _past_the_last(case).any(),
        slope_at(lambda case: _past_the_last(case)[..., None], 0.0),
        example("sparse_categorical", one_logit(260, 259), [259], "bfloat16"),
        Remedy(K_TORCH, IN_FLOAT32.format("SparseCategoricalCrossentropy(True)", "bfloat16")),
        versions=("keras>=3",),
        modes=("compiled",),
        devices=("cuda",),
    ),
    defect(
        "backward-sums-in-half",
        "The backward pass of the softmax adds up the targets in half precision, which drifts over many classes.",
        (K_JAX, OPTAX),
        lambda case: in_half(case) and class_logits(case) and not case.labelled and case.classes > 32,
        Effect(rows=_target_summed_in_half),
        example("categorical", one_logit(448, 0), one_logit(448, 0) / 20, "float16", smoothing=0.1, **UNREDUCED),
        Remedy(K_JAX, IN_FLOAT32.format("CategoricalCrossentropy(True, 0.1, reduction=None)", "float16")),
        versions=("keras>=3", "optax>=0.2.2"),
        shown_by=(K_JAX,),
        shown_on=("cpu",),
    ),
    defect(
        "ignoring-one-sample-returns-float32",
        "With `ignore_class`, the sparse function returns float32 for one unbatched half-precision sample.",
        (K_TORCH,),
        lambda case: (
            case.format.half
            and case.prediction.ndim == 1
            and case.options.ignore is not None
            and case.options.entry == "function"
        ),
        Effect(dtype="float32"),
        example("sparse_categorical", [2, 1, 0], 0, "float16", layout="vector", ignore=-100, **UNREDUCED),
        Remedy(
            K_TORCH, "keras.losses.sparse_categorical_crossentropy(target, prediction, True, -100).to(prediction.dtype)"
        ),
        versions=("keras>=3",),
    ),
    defect(
        "sparse-returns-float32",
        "The sparse function returns float32 for half-precision input, unlike the other losses and backends.",
        (K_JAX,),
        lambda case: case.labelled and case.format.half and case.options.entry == "function",
        Effect(dtype="float32"),
        example("sparse_categorical", Z, Y, "float16", **UNREDUCED),
        Remedy(
            K_JAX,
            "keras.losses.SparseCategoricalCrossentropy(True, reduction=None, dtype='float16')(target, prediction)",
        ),
        versions=("keras>=3",),
    ),
    defect(
        "weighted-mse-ignores-autocast",
        "Under autocast `mse_loss` computes in float32, but not when it is given weights.",
        (TORCH,),
        lambda case: case.loss == "mse" and weighted_under_autocast(case),
        Effect(case=without_autocast, rules=in_own_format),
        _WEIGHTED_MSE,
        Remedy(TORCH, _FLOAT_MSE.format("none")),
        versions=("torch>=2.6",),
        devices=("cpu",),
    ),
    defect(
        "weighted-mse-hides-half-precision",
        "On a GPU that result, and a weighted sum or mean of `l1_loss`, is float32, which hides the rounding.",
        (TORCH,),
        lambda case: (
            (case.loss == "mse" or (case.loss == "l1" and case.options.reduction != "none"))
            and weighted_under_autocast(case)
        ),
        Effect(rules=in_own_format, dtype="float32"),
        _WEIGHTED_MSE.but(reduction="sum"),
        Remedy(TORCH, _FLOAT_MSE.format("sum")),
        versions=("torch>=2.6",),
        devices=("cuda",),
    ),
    defect(
        "autocast-softmax-in-half",
        "Under autocast on a GPU, `cross_entropy` returns float32 but rounds the log-softmax to half precision.",
        (TORCH,),
        lambda case: class_logits(case) and case.format.half and not in_half(case),
        Effect(rules=in_own_format, dtype="float32"),
        example("cross_entropy", Z, Y, "bfloat16", precision="mixed"),
        Remedy(TORCH, "torch.nn.functional.cross_entropy(prediction.float(), target)"),
        versions=("torch>=2.0",),
        devices=("cuda",),
    ),
    defect(
        "offset-cancels",
        "The loss is logsumexp(x) - x[label], so a common offset on the logits takes its digits.",
        (OPTAX,),
        lambda case: case.labelled and class_logits(case) and (_level(case) > 2).any(),
        Effect(rows=_normaliser_rounded),
        example("cross_entropy", [[1e8, 1e8]], [0], **UNREDUCED),
        Remedy(OPTAX, "optax.softmax_cross_entropy_with_integer_labels(jax.nn.log_softmax(prediction), target)"),
        versions=("optax>=0.2.6",),
        link="https://github.com/google-deepmind/optax/pull/1792",
    ),
    defect(
        "softplus-slope-cancels",
        "The gradient is exp(x - softplus(x)), so in float64 a logit near 33 costs it up to 32 roundings.",
        (K_JAX, OPTAX),
        lambda case: (
            (case.loss, case.dtype) == ("bce_with_logits", "float64")
            and ((abs(case.prediction) > 16) & (abs(case.prediction) < 38)).any()
        ),
        Effect(rows=_slope_from_rounded_softplus),
        example("bce_with_logits", [[32.175]], [[0]], "float64", **UNREDUCED),
        Remedy(
            OPTAX, "(1 - target) * (prediction + jax.nn.softplus(-prediction)) + target * jax.nn.softplus(-prediction)"
        ),
        versions=("optax>=0.2.2", "keras>=3.16", "jax<0.12.1"),
        shown_by=(OPTAX,),
        shown_on=("cpu",),
    ),
    defect(
        "offset-cancels-in-smoothing",
        "The sparse loss smooths with logsumexp(x) - mean(x), so a common offset on the logits takes its digits.",
        KERAS,
        lambda case: case.labelled and case.options.smoothing and class_logits(case) and (_level(case) > 8).any(),
        Effect(rows=_uniform_part_rounded),
        example("sparse_categorical", [[1e6 + 2, 1e6 + 1, 1e6]], [0], smoothing=0.1),
        Remedy(
            K_TF,
            "keras.losses.CategoricalCrossentropy(True, 0.1)(keras.ops.one_hot(target, 3), prediction)",
        ),
        versions=("keras>=3.16",),
    ),
)
