"""Defects of the focal losses."""

import numpy as np

from ...losses.steps import log_softmax, sigmoid
from ...model.case import Case
from ...model.formats import FLOAT32, Array
from ...model.nonfinite import MINUS_INF, NAN, PLUS_INF
from ...oracles.effect import Effect, Raises
from ...oracles.estimate import Rules, Terms, total
from ...oracles.rows import dense_target
from ..cause import K_JAX, K_TF, K_TORCH, KERAS, OPTAX, UNREDUCED, Aspect, Remedy, Suspect, defect, example
from ..conventions.batches import in_float32
from ..conventions.focal import CLASSES_CLIPPED, CLIPPED, MISSES, binary, categorical, classes_clipped
from .half import NEARLY_LARGEST
from .symptoms import IN_FLOAT32, TF_IN_FLOAT32, in_float16, in_half, incoming, may_break_at, nan_at, scores, somewhere


def _of_logits(case: Case) -> bool:
    return binary(case) and case.options.form == "logits"


def _probability(case: Case) -> Array:
    x, of_logits = scores(case), case.options.form == "logits"
    if binary(case):
        return np.asarray(sigmoid(x) if of_logits else x)
    return np.asarray(np.exp(log_softmax(x)) if of_logits else x / total(x))


def _miss(case: Case) -> Array:
    return np.asarray(MISSES[case.options.form](scores(case), dense_target(case)))


def _gamma(case: Case) -> float:
    return 2.0 if (gamma := case.options.get("gamma")) is None else float(gamma)


def _rounding(case: Case) -> float:
    """Keras may compute float64 in float32."""
    return case.format.u if in_half(case) else FLOAT32.u


def _miss_rounds_to_zero(case: Case) -> Array:
    return _miss(case) < 2 * _rounding(case)


def _rounds_to_one(case: Case) -> Array:
    return _probability(case) > 1 - (0.5 if binary(case) and not _of_logits(case) else 2) * case.format.u


def _reciprocal_overflows(case: Case) -> Array:
    return _probability(case) < max(incoming(case), 1) / NEARLY_LARGEST


def _with_infinite_reciprocals(case: Case, rules: Rules, terms: Terms) -> Terms:
    """Over classes, the row's sum passes the infinity on to the others, with the other sign."""
    tiny = _reciprocal_overflows(case)
    spoiled, own = tiny if binary(case) else tiny.any(-1, keepdims=True), tiny & (dense_target(case) > 0)
    beside_one = categorical(case) & (total(own) > own)
    flags = NAN * spoiled | MINUS_INF * own | PLUS_INF * beside_one
    return terms.but(gradient=terms.gradient.allowing(flags))


def _has_wider_gamma(case: Case) -> bool:
    """Whether it is a NumPy number with more bits than Keras computes in."""
    options = case.options
    wider = (options.typed == "float64" and case.dtype != "float64") or (options.typed == "float32" and in_half(case))
    return binary(case) and options.get("gamma") is not None and wider


def _row_is_certain(case: Case) -> Array:
    """Over another axis than the last, the sum is kept in half precision and loses each small probability."""
    is_alone = (total(_probability(case) > 2 * case.format.u) == 1) & (case.options.axis != -1)
    return np.asarray(_rounds_to_one(case).any(-1, keepdims=True) | is_alone)


def _is_subnormal(case: Case) -> Array:
    p, tiny = _probability(case), case.format.tiny
    return np.asarray((tiny < p) & (p * case.format.u < tiny) & (dense_target(case) > 0))


def _with_rounded_reciprocals(case: Case, _: Rules, terms: Terms) -> Terms:
    """Each such class's slope is off by the rounding of its probability, and the softmax shares that out."""
    rounding = case.format.tiny / _probability(case)
    errors = total(np.where(_is_subnormal(case), rounding * np.abs(terms.gradient.exact), 0))
    return terms.but(gradient=terms.gradient.widened(errors * (_probability(case) + _is_subnormal(case))))


def _is_soft(case: Case) -> Array:
    return ~np.isin(dense_target(case), (0, 1)) & (np.abs(scores(case)) > 8)


def _with_rounded_factor(case: Case, rules: Rules, terms: Terms) -> Terms:
    """The factor's logarithm is a sum in which two terms of the logit's size cancel."""
    lost = np.expm1(np.minimum(2 * rules.u * _gamma(case) * np.nan_to_num(np.abs(scores(case)), posinf=0), 1))
    value, gradient = (each.widened(_is_soft(case) * lost * abs(each.exact)) for each in (terms.value, terms.gradient))
    return terms.but(value, gradient)


def _infinite(case: Case) -> Array:
    return np.asarray(np.isinf(scores(case)))


def _with_float32_bounds(case: Case, rules: Rules) -> Rules:
    """If an earlier cause clips."""
    return rules._replace(formula=rules.formula and classes_clipped(case, rules._replace(format=FLOAT32)).formula)


def _ignored_junk(case: Case) -> Array:
    return np.asarray(~case.kept & np.isnan(_probability(case)).any(-1))[..., None]


_FROM_LOG_SOFTMAX = "-(target * (1 - jax.nn.softmax(prediction)) ** 2 * jax.nn.log_softmax(prediction)).sum(-1) / 4"
_IN_OPTAX = "optax.sigmoid_focal_loss(prediction, target, gamma={}).mean(-1)"
WRITTEN_OUT_FOCAL = Remedy(
    OPTAX,
    "(target + (1 - 2 * target) * jax.nn.sigmoid(prediction)) ** 2 "
    "* optax.sigmoid_binary_cross_entropy(prediction, target)",
)

DEFECTS = (
    defect(
        "focal-clips-logits",
        "With `from_logits=True`, the binary focal loss takes the sigmoid and clips it. A logit that is wrong by more "
        "than 16 then has a loss of about 16 and almost no gradient. On TensorFlow it uses the logits.",
        (K_JAX, K_TORCH),
        _of_logits,
        CLIPPED,
        example("binary_focal", [[-30]], [[1]], **UNREDUCED),
        Remedy(OPTAX, _IN_OPTAX.format(2)),
        versions=("keras>=3",),
        suspect=Suspect("takes the sigmoid of the logits and clips it to [1e-7, 1 - 1e-7]"),
    ),
    defect(
        "focal-gradient-is-nan",
        "With `gamma` below 1, the binary focal loss has a NaN gradient wherever a right prediction rounds to "
        "certainty, as a logit of 17 does in float32. The factor's slope is infinite there, and is multiplied by 0.",
        KERAS,
        somewhere(_miss_rounds_to_zero, lambda case: binary(case) and _gamma(case) < 1),
        may_break_at(NAN, gradient=_miss_rounds_to_zero),
        example("binary_focal", [[20]], [[1]], gamma=0.5, **UNREDUCED),
        Remedy(OPTAX, _IN_OPTAX.format(0.5)),
        versions=("keras>=2.15",),
        suspect=Suspect("has a NaN gradient where a right prediction rounds to certainty", Aspect.GRADIENT),
        link="https://github.com/tensorflow/tensorflow/issues/70326",
    ),
    defect(
        "sigmoid-focal-gradient-is-nan",
        "With `gamma` below 1, `sigmoid_focal_loss` has a NaN gradient where a right prediction rounds to certainty.",
        (OPTAX,),
        somewhere(_miss_rounds_to_zero, lambda case: binary(case) and _gamma(case) < 1),
        may_break_at(NAN, gradient=_miss_rounds_to_zero),
        example("binary_focal", [[20]], [[1]], gamma=0.5, **UNREDUCED),
        Remedy(
            OPTAX,
            "jax.numpy.exp(0.5 * jax.nn.log_sigmoid((1 - 2 * target) * prediction)) * "
            "optax.sigmoid_binary_cross_entropy(prediction, target)",
        ),
        versions=("optax>=0.2.2,<0.2.6",),
        link="https://github.com/google-deepmind/optax/pull/1346",
    ),
    defect(
        "sigmoid-focal-factor-cancels",
        "With a soft target, `sigmoid_focal_loss` adds and subtracts the logit in its factor's logarithm. So its "
        "relative error grows with the logit, to 0.1% at 10,000 in float32.",
        (OPTAX,),
        somewhere(_is_soft, _of_logits),
        Effect(rows=_with_rounded_factor),
        example("binary_focal", [[-10000]], [[0.3]], target="soft", **UNREDUCED),
        WRITTEN_OUT_FOCAL,
        versions=("optax>=0.2.9",),
    ),
    defect(
        "half-focal-clip-rounds-to-one",
        "The clip's upper bound is 1 in half precision, so the binary focal loss or its gradient is NaN or inf for a "
        "probability of 1. On JAX and torch, so it is for a logit above about 6 in bfloat16, or 8 in float16.",
        KERAS,
        somewhere(_rounds_to_one, lambda case: binary(case) and in_half(case)),
        may_break_at(NAN | PLUS_INF, _rounds_to_one, _rounds_to_one),
        example("binary_focal", [[1]], [[1]], "float16", form="probs", **UNREDUCED),
        Remedy(K_TF, TF_IN_FLOAT32.format("BinaryFocalCrossentropy(reduction='none')", "float16")),
        versions=("keras>=3",),
        shown_by=(K_TF, K_JAX),
    ),
    defect(
        "float64-focal-logits-rounded",
        "The softmax in the categorical focal loss rounds float64 logits to float32, so an offset takes their digits.",
        (K_JAX,),
        lambda case: (
            categorical(case)
            and (case.options.form, case.options.precision, case.dtype) == ("logits", "plain", "float64")
        ),
        Effect(case=in_float32),
        example("categorical_focal", [[1e8 + 1, 1e8]], [[0, 1]], "float64", **UNREDUCED),
        Remedy(K_JAX, _FROM_LOG_SOFTMAX),
        versions=("keras>=3.16",),
    ),
    defect(
        "categorical-focal-clips-logits",
        "With `from_logits=True`, the categorical focal loss takes the softmax and clips it. A row that is wrong by "
        "more than 16 then has a gradient of 0.",
        KERAS,
        lambda case: categorical(case) and case.options.form == "logits",
        CLASSES_CLIPPED,
        example("categorical_focal", [[30, 0]], [[0, 1]], **UNREDUCED),
        Remedy(K_JAX, _FROM_LOG_SOFTMAX),
        versions=("keras>=2.15",),
        suspect=Suspect("takes the softmax of the logits and clips it to [1e-7, 1 - 1e-7]"),
    ),
    defect(
        "x64-focal-clips-in-float32",
        "In the `explicit_x64` mode, the categorical focal losses still clip at float32's rounding of their bounds.",
        (K_JAX, K_TORCH),
        lambda case: categorical(case) and case.options.precision == "x64",
        Effect(rules=_with_float32_bounds),
        example("sparse_categorical_focal", [[0, 1]], [0], "float64", form="probs", precision="x64", **UNREDUCED),
        versions=("keras>=3.16",),
        advice="Use the TensorFlow backend if the ninth digit of a clipped loss matters.",
    ),
    defect(
        "float16-focal-reciprocal-overflows",
        "The backward pass of the focal losses forms 1 / p in float16, from logits too. Below p = 1.5e-5 that leaves a "
        "gradient of NaN or inf.",
        KERAS,
        somewhere(_reciprocal_overflows, lambda case: (binary(case) or categorical(case)) and in_float16(case)),
        Effect(rows=_with_infinite_reciprocals),
        example("categorical_focal", [[15, 0]], [[0, 1]], "float16", **UNREDUCED),
        Remedy(
            K_TF, TF_IN_FLOAT32.format("CategoricalFocalCrossentropy(from_logits=True, reduction='none')", "float16")
        ),
        versions=("keras>=2.15",),
    ),
    defect(
        "float16-focal-probability-underflows",
        "The categorical focal loss divides by a probability that was rounded to float16, and multiplies by one that "
        "was not. Near p = 1e-6 the gradient is then off by a few percent.",
        (K_TORCH,),
        somewhere(_is_subnormal, lambda case: categorical(case) and case.options.form == "logits" and in_float16(case)),
        Effect(rows=_with_rounded_reciprocals),
        example("categorical_focal", [[15.375, 0]], [[0, 1]], "float16", weights="row", weight=[1 / 32]),
        Remedy(
            K_TORCH, IN_FLOAT32.format("CategoricalFocalCrossentropy(from_logits=True)", "float16") + " * weight[0]"
        ),
        versions=("keras>=3",),
        devices=("cpu",),
        shown_in=("keras>=3.16",),
    ),
    defect(
        "half-categorical-focal-gradient-is-nan",
        "The clip's upper bound is 1 in half precision. With `gamma` below 1, a row whose likeliest class rounds to "
        "certainty then has a NaN gradient.",
        KERAS,
        somewhere(_row_is_certain, lambda case: categorical(case) and in_half(case) and _gamma(case) < 1),
        may_break_at(NAN, gradient=_row_is_certain),
        example("categorical_focal", [[8, 0]], [[1, 0]], "bfloat16", gamma=0.5, **UNREDUCED),
        Remedy(
            K_TF, TF_IN_FLOAT32.format("CategoricalFocalCrossentropy(0.25, 0.5, True, reduction='none')", "bfloat16")
        ),
        versions=("keras>=2.15",),
    ),
    defect(
        "focal-junk-in-ignored-row",
        "In the sparse focal loss, an ignored row has a gradient of NaN if it holds NaN, inf, only -inf or, as "
        "probabilities, only zeros. The loss stays finite.",
        KERAS,
        somewhere(_ignored_junk, lambda case: categorical(case) and case.options.ignore is not None),
        nan_at(gradient=_ignored_junk),
        example("sparse_categorical_focal", [[2, 1], [np.nan, 0]], [0, -100], ignore=-100),
        Remedy(
            K_TF,
            "keras.losses.SparseCategoricalFocalCrossentropy(from_logits=True, ignore_class=-100)"
            "(target, tf.where(target[:, None] == -100, 0.0, prediction))",
        ),
        versions=("keras>=3.16",),
    ),
    defect(
        "focal-rejects-numpy-gamma",
        "The binary focal loss raises if `gamma` is a NumPy number of a wider dtype than the prediction's.",
        (K_TF,),
        _has_wider_gamma,
        Effect(raises=Raises("InvalidArgumentError|TypeError", "cannot compute Mul|of 'Mul' Op has type")),
        example("binary_focal", [[1]], [[1]], gamma=1.5, typed="float64", **UNREDUCED),
        Remedy(K_TF, "keras.losses.binary_focal_crossentropy(target, prediction, gamma=1.5, from_logits=True)"),
        versions=("keras>=3",),
        advice="Pass the number through `float()`.",
    ),
    defect(
        "focal-infinite-logit",
        "An infinite logit gives the binary focal loss or its gradient NaN, even on the right side of its target.",
        (K_TF, OPTAX),
        somewhere(_infinite, _of_logits),
        may_break_at(NAN, _infinite, _infinite),
        example("binary_focal", [[-np.inf]], [[0]], **UNREDUCED),
        Remedy(K_TF, "keras.losses.binary_focal_crossentropy(target, tf.maximum(prediction, -1e4), from_logits=True)"),
        versions=("keras>=2.15", "optax>=0.2.2"),
    ),
)
