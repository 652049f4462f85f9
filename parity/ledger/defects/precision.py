"""Defects of precision: inputs and steps that are rounded, or cancel, where they need not."""

import numpy as np

from ...case import Case
from ...formats import FLOAT32, Array
from ...losses.terms import Rules, Terms
from ...reference.expectation import Effect, ruling
from ..conventions import in_float32
from ..entry import (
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
    class_logits,
    example,
)
from .symptoms import IN_FLOAT32, in_half, one_logit, scores


def _labels_rounded(case: Case) -> Array:
    return np.asarray(np.minimum(case.format.round(case.target), 2**31).astype(np.int64))


def _casts_labels(case: Case) -> bool:
    return case.labelled and in_half(case) and case.options.entry != "function"


def _level(case: Case) -> Array:
    return np.nan_to_num(np.abs(scores(case).max(-1)), posinf=0)


def _normaliser_rounded(case: Case, rules: Rules, terms: Terms) -> Terms:
    """One rounding at the size of the logits. The multiplier doubles this unit, for slack."""
    return Terms(terms.value._replace(unit=terms.value.unit + rules.u * _level(case) / 2), terms.gradient)


def _weighted_mse_under_autocast(case: Case) -> bool:
    return case.loss == "mse" and case.weight is not None and case.format.half and not in_half(case)


def _in_own_format(case: Case, rules: Rules) -> Rules:
    return rules._replace(format=case.format)


def _plain_float64(case: Case) -> bool:
    return case.dtype == "float64" and case.options.precision == "plain"


def _bounds_in_float32(case: Case, rules: Rules) -> Rules:
    low, high = FLOAT32.round(rules.clip or (0, 0))
    return rules._replace(format=FLOAT32, clip=rules.clip and (low, high))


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
    Entry(
        "float64-inputs-rounded",
        "Even with `dtype='float64'`, inputs are rounded to float32. "
        "`keras.config.set_x64_mode('explicit_x64')` stops it.",
        (K_TORCH,),
        _plain_float64,
        Effect(case=in_float32, rules=_bounds_in_float32, dtype="float64"),
        example("mse", [[1e8 + 1]], [[1e8]], "float64"),
        _EXPLICIT,
    ),
    Entry(
        "float64-in-float32",
        "Even with `dtype='float64'`, means and weights are computed in float32, and the result may still say float64.",
        (K_JAX, K_TORCH),
        _plain_float64,
        Effect(rules=ruling(format=FLOAT32).rules, dtype="float64"),
        _THIRDS.but(reduction="none"),
        Remedy(K_JAX, "((prediction - target) ** 2).mean(-1)"),
        shown_by=(K_JAX,),
    ),
    Entry(
        "float64-returned-as-float32",
        "Even with `dtype='float64'`, the loss comes back as float32.",
        (K_JAX, K_TORCH),
        _plain_float64,
        Effect(rules=ruling(format=FLOAT32).rules, dtype="float32"),
        _THIRDS,
        _EXPLICIT,
    ),
    Entry(
        "x64-constants-in-float32",
        "In the `explicit_x64` mode, the clip's bounds and the amount of smoothing are still rounded to float32.",
        (K_JAX,),
        lambda case: case.options.precision == "x64" and (case.options.smoothing or case.options.form == "probs"),
        Effect(rules=_bounds_in_float32, dtype="float64"),
        example("bce", [[1]], [[0]], "float64", precision="x64"),
    ),
    Entry(
        "labels-cast-to-half",
        "A loss class casts labels to its own dtype, so past 256 (bfloat16) or 2,048 (float16) they become "
        "other classes.",
        KERAS,
        lambda case: _casts_labels(case) and (_labels_rounded(case) != case.target).any(),
        Effect(case=lambda case: case.but(target=_labels_rounded(case))),
        example("sparse_categorical", one_logit(258, 257), [257], "bfloat16"),
        Remedy(K_TF, IN_FLOAT32.format("SparseCategoricalCrossentropy(True)", "bfloat16")),
        versions=("keras>=3",),
    ),
    Entry(
        "labels-cast-out-of-range",
        "The same cast can round a valid label past the last class, and the loss raises.",
        (K_TF, K_TORCH),
        lambda case: _casts_labels(case) and (_labels_rounded(case) >= case.classes).any(),
        Effect(raises="InvalidArgumentError|IndexError|RuntimeError|AcceleratorError"),
        example("sparse_categorical", one_logit(260, 259), [259], "bfloat16"),
        Remedy(K_TF, IN_FLOAT32.format("SparseCategoricalCrossentropy(True)", "bfloat16")),
        versions=("keras>=3",),
    ),
    Entry(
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
    ),
    Entry(
        "weighted-mse-ignores-autocast",
        "Under autocast `mse_loss` computes in float32, but not when it is given weights.",
        (TORCH,),
        _weighted_mse_under_autocast,
        Effect(rules=_in_own_format),
        _WEIGHTED_MSE,
        Remedy(TORCH, _FLOAT_MSE.format("none")),
    ),
    Entry(
        "weighted-mse-sums-half-terms",
        "On a GPU their sum is float32, which hides that the weighted terms were rounded to half precision.",
        (TORCH,),
        lambda case: _weighted_mse_under_autocast(case) and case.options.reduction != "none",
        Effect(rules=_in_own_format, dtype="float32"),
        _WEIGHTED_MSE.but(reduction="sum"),
        Remedy(TORCH, _FLOAT_MSE.format("sum")),
        devices=("cuda",),
    ),
    Entry(
        "autocast-softmax-in-half",
        "Under autocast on a GPU, `cross_entropy` returns float32 but rounds the log-softmax to half precision.",
        (TORCH,),
        lambda case: class_logits(case) and case.format.half and not in_half(case),
        Effect(rules=_in_own_format, dtype="float32"),
        example("cross_entropy", Z, Y, "bfloat16", precision="mixed"),
        Remedy(TORCH, "torch.nn.functional.cross_entropy(prediction.float(), target)"),
        devices=("cuda",),
    ),
    Entry(
        "offset-cancels",
        "The loss is logsumexp(x) - x[label], so a common offset on the logits takes its digits.",
        (OPTAX,),
        lambda case: case.labelled and (_level(case) > 2).any(),
        Effect(rows=_normaliser_rounded),
        example("cross_entropy", [[1e8, 1e8]], [0], **UNREDUCED),
        Remedy(OPTAX, "optax.softmax_cross_entropy_with_integer_labels(jax.nn.log_softmax(prediction), target)"),
        versions=("optax>=0.2.6",),
    ),
    Entry(
        "offset-cancels-in-smoothing",
        "The sparse loss smooths with logsumexp(x) - mean(x), so a common offset on the logits takes its digits.",
        KERAS,
        lambda case: case.labelled and case.options.smoothing and class_logits(case) and (_level(case) > 8).any(),
        Effect(rules=lambda case, rules: rules._replace(blur=case.options.smoothing * rules.u)),
        example("sparse_categorical", [[1e6 + 2, 1e6 + 1, 1e6]], [0], smoothing=0.1),
        Remedy(
            K_TF,
            "keras.losses.CategoricalCrossentropy(True, 0.1)(keras.ops.one_hot(target, 3), prediction)",
        ),
    ),
)
