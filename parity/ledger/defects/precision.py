"""Defects of precision: steps that overflow, round or cancel where they need not."""

import numpy as np

from ...case import Case
from ...formats import FLOAT32, FORMATS, Array
from ...losses.cross_entropy import surprisal
from ...losses.terms import Rules, Terms, total
from ...reference.expectation import Effect, ruling
from ...reference.reduction import denominator, reduced
from ...reference.rows import dense_target, unreduced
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
    over_classes,
)
from .symptoms import in_float16, in_half, nan_at, scores, somewhere

LARGEST = FORMATS["float16"].largest
NEARLY_LARGEST = LARGEST * (1 - 2**-7)  # a total above this may round past the largest float16


def _labels_rounded(case: Case) -> Array:
    return np.asarray(np.minimum(case.format.round(case.target), 2**31).astype(np.int64))


def _casts_labels(case: Case) -> bool:
    return case.labelled and in_half(case) and case.options.entry != "function"


def _value_shape(case: Case, rules: Rules) -> tuple[int, ...]:
    return scores(case).shape[:-1] if over_classes(case) or rules.last_axis_mean else case.prediction.shape


def _count(case: Case, rules: Rules) -> float:
    return denominator(case, rules, _value_shape(case, rules))[0]


def _total_in_float16(case: Case, rules: Rules, terms: Terms) -> Terms:
    # With an ignore index, Keras first scales each row by rows / kept rows.
    count = case.kept.size if case.options.ignore is not None else 0
    overflows = abs(terms.value.exact) * max(count, _count(case, rules)) > NEARLY_LARGEST
    return Terms(terms.value._replace(fragile=terms.value.fragile | overflows), terms.gradient)


def _divided_by_infinity(case: Case, rules: Rules, terms: Terms) -> Terms:
    if _count(case, rules) <= LARGEST:
        return terms
    return Terms(
        *(
            part.where(np.isfinite(part.exact), 0.0, fragile=part.fragile).where(np.isinf(part.exact), np.nan)
            for part in terms
        )
    )


def _many_labels(case: Case) -> bool:
    return (
        in_float16(case)
        and case.options.mean
        and case.labelled
        and _count(case, Rules(denominator="weights")) > LARGEST
    )


def _label_part_lost(case: Case, rules: Rules, terms: Terms) -> Terms:
    """torch divides the smoothing's part apart, by a count that does not overflow."""
    if not case.options.smoothing or _count(case, rules) <= LARGEST:
        return _divided_by_infinity(case, rules, terms)
    rest = reduced(case, rules, unreduced(case.but(smoothing=1.0), rules))
    return Terms(
        *(a.times(case.options.smoothing)._replace(fragile=b.fragile) for a, b in zip(rest, terms, strict=True))
    )


def _rescaled_by_infinity(case: Case, rules: Rules, terms: Terms) -> Terms:
    return Terms(terms.value.where(True, np.nan), terms.gradient.where(case.kept[..., None], np.nan, fragile=True))


def _normaliser_overflows(case: Case) -> Array:
    x = scores(case)
    return np.asarray(np.exp(x - x.max(-1, keepdims=True)).sum(-1) > LARGEST)


def _infinite_normaliser(case: Case, rules: Rules, terms: Terms) -> Terms:
    rows, target = _normaliser_overflows(case), dense_target(case)
    rows = rows & case.kept if case.labelled else rows
    gradient = terms.gradient.where(rows[..., None], -target, rules.u * target)
    return Terms(terms.value.where(rows, np.inf, fragile=True), gradient)


def _smoothing_total_overflows(case: Case, rules: Rules, terms: Terms) -> Terms:
    totals = (
        total(surprisal(scores(case), rules)[1] * (case.weight if case.weight is not None else 1))[..., 0] * case.kept
    )
    overflows = (totals if case.options.reduction == "none" else totals.sum()) > NEARLY_LARGEST
    return Terms(terms.value._replace(fragile=terms.value.fragile | overflows), terms.gradient)


def _level(case: Case) -> Array:
    return np.nan_to_num(np.abs(scores(case).max(-1)), posinf=0)


def _normaliser_rounded(case: Case, rules: Rules, terms: Terms) -> Terms:
    """One rounding at the size of the logits. The multiplier doubles this unit, for slack."""
    return Terms(terms.value._replace(unit=terms.value.unit + rules.u * _level(case) / 2), terms.gradient)


def _exactly_right(case: Case) -> Array:
    return np.asarray((case.prediction == dense_target(case)) & np.isin(case.prediction, (0, 1)))


def _one_and_right(case: Case) -> Array:
    return np.asarray((case.prediction == 1) & (dense_target(case) == 1))


def _product_underflows(case: Case, rules: Rules, terms: Terms) -> Terms:
    p = np.clip(case.prediction, *(rules.clip or (0, 1)))
    lost = np.where(p * (1 - p) > 0, rules.format.tiny / (p * (1 - p)), 0)
    return Terms(terms.value, terms.gradient._replace(unit=terms.gradient.unit + lost))


def _tiny_probability(case: Case) -> Array:
    x = scores(case)
    if not over_classes(case):
        return np.asarray(x < 1 / NEARLY_LARGEST)
    return np.asarray((np.minimum(x, x / total(x)) < 1 / NEARLY_LARGEST).any(-1, keepdims=True))


def _may_break(case: Case, rules: Rules, terms: Terms) -> Terms:
    return Terms(terms.value, terms.gradient._replace(fragile=terms.gradient.fragile | _tiny_probability(case)))


def _weighted_mse_under_autocast(case: Case) -> bool:
    return case.loss == "mse" and case.weight is not None and case.format.half and not in_half(case)


def _in_own_format(case: Case, rules: Rules) -> Rules:
    return rules._replace(format=case.format)


def _plain_float64(case: Case) -> bool:
    return case.dtype == "float64" and case.options.precision == "plain"


def _bounds_in_float32(case: Case, rules: Rules) -> Rules:
    low, high = FLOAT32.round(rules.clip or (0, 0))
    return rules._replace(format=FLOAT32, clip=rules.clip and (low, high))


def _one_logit(size: int, index: int) -> Array:
    return 20.0 * (np.arange(size) == index)[None]


_IN_FLOAT32 = "keras.ops.cast(keras.losses.{}(target, prediction), '{}')"
_UPCAST = "torch.nn.functional.cross_entropy(prediction.float(), target{}).half()"

_MANY_ROWS = example("cross_entropy", np.zeros((65536, 2)), np.zeros(65536, int), "float16")
_WEIGHTED_MSE = example(
    "mse", np.array(X) / 3, T, "bfloat16", precision="mixed", weights="class", weight=[1, 3], **UNREDUCED
)
_FLOAT_MSE = "torch.nn.functional.mse_loss(prediction.float(), target.float(), reduction='{}', weight=weight.float().expand(2, 2))"
_THIRDS = example("mse", np.array(X) / 3, T, "float64")
_EXPLICIT = Remedy(K_TORCH, "torch.nn.functional.mse_loss(prediction, target)")

DEFECTS = (
    Entry(
        "float64-inputs-rounded",
        "Even with `dtype='float64'`, inputs are rounded to float32. `keras.config.set_x64_mode('explicit_x64')` stops it.",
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
        "A loss class casts labels to its own dtype, so past 256 (bfloat16) or 2,048 (float16) they become other classes.",
        KERAS,
        lambda case: _casts_labels(case) and (_labels_rounded(case) != case.target).any(),
        Effect(case=lambda case: case.but(target=_labels_rounded(case))),
        example("sparse_categorical", _one_logit(258, 257), [257], "bfloat16"),
        Remedy(K_TF, _IN_FLOAT32.format("SparseCategoricalCrossentropy(True)", "bfloat16")),
        versions=("keras>=3",),
    ),
    Entry(
        "labels-cast-out-of-range",
        "The same cast can round a valid label past the last class, and the loss raises.",
        (K_TF, K_TORCH),
        lambda case: _casts_labels(case) and (_labels_rounded(case) >= case.classes).any(),
        Effect(raises="InvalidArgumentError|IndexError|RuntimeError|AcceleratorError"),
        example("sparse_categorical", _one_logit(260, 259), [259], "bfloat16"),
        Remedy(K_TF, _IN_FLOAT32.format("SparseCategoricalCrossentropy(True)", "bfloat16")),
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
    Entry(
        "float16-normaliser-overflows",
        "The softmax's normaliser is rounded to float16, so more than 65,504 near-equal logits give inf or NaN.",
        (TORCH, K_TORCH, K_JAX, OPTAX),
        somewhere(
            _normaliser_overflows,
            lambda case: (
                in_float16(case) and over_classes(case) and case.options.form != "probs" and case.classes > LARGEST
            ),
        ),
        Effect(rows=_infinite_normaliser),
        example("cross_entropy", np.zeros((1, 65536)), [0], "float16", **UNREDUCED),
        Remedy(TORCH, _UPCAST.format(", reduction='none'")),
        shown_on=("cpu",),
    ),
    Entry(
        "float16-total-overflows",
        "A mean rounds its total to float16 before dividing, so a total past 65,504 gives inf.",
        (TORCH, *KERAS),
        lambda case: in_float16(case) and case.options.mean,
        Effect(result=_total_in_float16),
        example("cross_entropy", [[0, 4e4], [0, 4e4]], [0, 0], "float16"),
        Remedy(TORCH, _UPCAST.format("")),
        shown_on=("cpu",),
    ),
    Entry(
        "float16-smoothing-overflows",
        "Label smoothing adds up all log-probabilities in float16 before scaling them down, and gives inf.",
        (TORCH,),
        lambda case: in_float16(case) and case.labelled and case.options.smoothing,
        Effect(result=_smoothing_total_overflows),
        example("cross_entropy", np.zeros((1, 8192)), [0], "float16", smoothing=0.1),
        Remedy(TORCH, _UPCAST.format(", label_smoothing=0.1")),
    ),
    Entry(
        "float16-label-count-overflows",
        "With labels, a mean rounds its count to float16, so over more than 65,504 rows the loss and its gradient are 0.",
        (TORCH,),
        _many_labels,
        Effect(result=_label_part_lost),
        _MANY_ROWS,
        Remedy(TORCH, _UPCAST.format("")),
        devices=("cpu",),
    ),
    Entry(
        "float16-saved-count-overflows",
        "On a GPU that mean is right, but its backward pass reads the count as float16, so the gradient is 0.",
        (TORCH,),
        _many_labels,
        Effect(
            result=lambda case, rules, terms: terms._replace(gradient=_divided_by_infinity(case, rules, terms).gradient)
        ),
        _MANY_ROWS,
        Remedy(TORCH, _UPCAST.format("")),
        devices=("cuda",),
    ),
    Entry(
        "float16-count-overflows",
        "A mean rounds its count to float16, so over more than 65,504 rows the loss and its gradient are 0.",
        KERAS,
        lambda case: in_float16(case) and case.options.mean and case.prediction.size > LARGEST,
        Effect(result=_divided_by_infinity),
        _MANY_ROWS,
        Remedy(K_TF, _IN_FLOAT32.format("SparseCategoricalCrossentropy(True)", "float16")),
    ),
    Entry(
        "float16-mask-scale-overflows",
        "With `ignore_class`, rows are scaled by rows / kept rows in float16, so more than 65,504 rows give NaN.",
        KERAS,
        lambda case: (
            in_float16(case) and case.options.mean and case.options.ignore is not None and case.kept.size > LARGEST
        ),
        Effect(result=_rescaled_by_infinity),
        _MANY_ROWS.but(ignore=-100),
        Remedy(K_TF, _IN_FLOAT32.format("SparseCategoricalCrossentropy(True, -100)", "float16")),
        versions=("keras>=3",),
    ),
    Entry(
        "float16-long-axis-has-no-gradient",
        "The gradient of the last-axis mean divides by a float16 length, so past 65,504 elements it is 0.",
        (K_TF,),
        lambda case: in_float16(case) and not over_classes(case) and case.classes > LARGEST,
        Effect(result=lambda case, _, terms: terms._replace(gradient=terms.gradient.where(True, 0.0))),
        example("mse", np.full((1, 65536), 8), np.zeros((1, 65536)), "float16", **UNREDUCED),
        Remedy(K_TF, _IN_FLOAT32.format("MeanSquaredError(None)", "float16")),
    ),
    Entry(
        "float16-smoothing-vanishes",
        "Smoothing divides by a float16 count of classes, so past 65,504 it takes from the label and gives to none.",
        KERAS,
        lambda case: (
            in_float16(case)
            and over_classes(case)
            and not case.labelled
            and case.options.smoothing
            and case.classes > LARGEST
        ),
        Effect(case=lambda case: case.but(target=case.target * (1 - case.options.smoothing), smoothing=0.0)),
        example("categorical", _one_logit(65536, 0), _one_logit(65536, 0) / 20, "float16", smoothing=0.1),
        Remedy(K_TF, _IN_FLOAT32.format("CategoricalCrossentropy(True, 0.1)", "float16")),
    ),
    Entry(
        "float16-bce-floor-vanishes",
        "The floor of 1e-12 in the gradient is 0 in float16, so an exactly right probability has the gradient 0/0.",
        (TORCH, K_TORCH),
        somewhere(_exactly_right, lambda case: case.loss == "bce" and in_float16(case)),
        Effect(
            rows=lambda case, rules, terms: nan_at(
                gradient=lambda case: _one_and_right(case) if rules.clip else _exactly_right(case)
            ).rows(case, rules, terms)
        ),
        example("bce", [[1]], [[1]], "float16"),
        Remedy(TORCH, "torch.nn.functional.binary_cross_entropy(prediction.float(), target.float()).half()"),
    ),
    Entry(
        "float16-bce-gradient-underflows",
        "The gradient forms upstream * (p - t) in float16 before dividing by p(1-p), and loses it to underflow.",
        (TORCH, K_TORCH),
        lambda case: case.loss == "bce" and in_float16(case),
        Effect(result=_product_underflows),
        example("bce", [[1e-4]], [[0]], "float16", **UNREDUCED).but(upstream=np.array([2.0**-12])),
        Remedy(
            TORCH,
            "torch.nn.functional.binary_cross_entropy(prediction.float(), target.float(), reduction='none').half()",
        ),
    ),
    Entry(
        "half-clip-rounds-to-one",
        "The clip's upper bound, 1 - 1e-7, is 1 in half precision, so a probability of 1 that is right gives NaN.",
        (K_TF, K_JAX),
        somewhere(_one_and_right, lambda case: case.loss == "bce" and in_half(case)),
        nan_at(_one_and_right, _one_and_right),
        example("bce", [[1]], [[1]], "float16", **UNREDUCED),
        Remedy(K_TF, _IN_FLOAT32.format("BinaryCrossentropy(reduction=None)", "float16")),
        versions=("keras>=3",),
    ),
    Entry(
        "float16-reciprocal-overflows",
        "The logarithm's gradient overflows float16 below p = 1.5e-5, and leaves inf or NaN where the right gradient is small.",
        (K_TF, K_JAX),
        somewhere(_tiny_probability, lambda case: case.options.form == "probs" and in_float16(case)),
        Effect(rows=_may_break),
        example("categorical", [[0, 1e-6, 1]], [[1, 0, 0]], "float16", form="probs"),
        Remedy(K_JAX, _IN_FLOAT32.format("CategoricalCrossentropy()", "float16")),
    ),
)
