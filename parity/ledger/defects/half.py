"""Defects of half precision's range: steps that overflow or underflow where they need not."""

from functools import partial

import numpy as np

from ...model.case import Case
from ...model.formats import FORMATS, Array
from ...model.nonfinite import NAN, PLUS_INF, overflowing
from ...oracles.blocks import blocks
from ...oracles.effect import Effect
from ...oracles.estimate import MULTIPLIER, Estimate, Rules, Terms, total
from ...oracles.reduction import denominator, reduced
from ...oracles.rows import dense_target, unreduced
from ...oracles.softmax import surprisal
from ..cause import (
    K_JAX,
    K_TF,
    K_TORCH,
    KERAS,
    OPTAX,
    TORCH,
    UNREDUCED,
    Remedy,
    class_probabilities,
    defect,
    elementwise,
    entropy_of_probabilities,
    example,
    over_classes,
)
from ..conventions.probabilities import EPSILON
from .symptoms import IN_FLOAT32, TF_IN_FLOAT32, in_float16, in_half, nan_at, one_logit, scores, somewhere

LARGEST = FORMATS["float16"].largest

NEARLY_LARGEST = LARGEST * (1 - 2**-7)  # a total above this may round past the largest float16


def _count(case: Case, rules: Rules) -> float:
    return denominator(case, rules)[0]


def _total_in_float16(case: Case, rules: Rules, value: Estimate) -> Estimate:
    # With an ignore index, Keras first scales each row by rows / kept rows.
    count = case.kept.size if case.options.ignore is not None else 0
    overflows = abs(value.exact) * max(count, _count(case, rules)) > NEARLY_LARGEST
    return value.allowing(overflowing(overflows, value.exact))


def _divided_by_infinity(case: Case, rules: Rules, part: Estimate) -> Estimate:
    if _count(case, rules) <= LARGEST:
        return part
    return part.where(np.isfinite(part.exact), 0.0, fragile=NAN * (part.fragile != 0)).where(
        np.isinf(part.exact), np.nan
    )


def _many_labels(case: Case) -> bool:
    return (
        in_float16(case)
        and case.options.mean
        and case.labelled
        and over_classes(case)
        and _count(case, Rules(denominator="weights")) > LARGEST
    )


def _label_part_lost(stage: str, case: Case, rules: Rules, part: Estimate) -> Estimate:
    """torch divides the smoothing's part apart, by a count that overflows only if it is a sum of weights."""
    if not case.options.smoothing or case.weight is not None or _count(case, rules) <= LARGEST:
        return _divided_by_infinity(case, rules, part)
    rest: Estimate = getattr(reduced(case, rules, unreduced(case.but(smoothing=1.0), rules)), stage)
    return rest.times(case.options.smoothing).allowing(part.fragile | NAN * (part.fragile != 0))  # inf / inf


def _normaliser_overflows(case: Case) -> Array:
    x = scores(case)
    return np.asarray(np.exp(x - x.max(-1, keepdims=True)).sum(-1) > LARGEST)


def _infinite_normaliser(case: Case, rules: Rules, terms: Terms) -> Terms:
    rows, target = _normaliser_overflows(case), dense_target(case)
    rows = rows & case.kept if case.labelled else rows
    gradient = terms.gradient.where(rows[..., None], -target, rules.u * target)
    return terms.but(value=terms.value.where(rows, np.inf, fragile=NAN), gradient=gradient)


def _smoothing_total_overflows(case: Case, rules: Rules, value: Estimate) -> Estimate:
    weight = 1 if case.weight is None else case.weight
    totals = [
        np.where(block.kept, total(surprisal(scores(block), rules)[1] * weight)[..., 0], 0) for block in blocks(case)
    ]
    overflows = (totals[0] if case.options.reduction == "none" else sum(map(np.sum, totals))) > NEARLY_LARGEST
    return value.allowing(PLUS_INF * overflows)


def _exactly_right(case: Case) -> Array:
    return np.asarray((case.prediction == dense_target(case)) & np.isin(case.prediction, (0, 1)))


def _one_and_right(case: Case) -> Array:
    return np.asarray((case.prediction == 1) & (dense_target(case) == 1))


def _zero_over_zero(case: Case, rules: Rules, terms: Terms) -> Terms:
    """Keras's clip keeps a probability of 0 away from it, but not one of 1."""
    return terms.but(
        gradient=terms.gradient.where(_one_and_right(case) if rules.clip else _exactly_right(case), np.nan)
    )


def _product_underflows(case: Case, rules: Rules, gradient: Estimate) -> Estimate:
    p = np.clip(case.prediction, *(rules.clip or (0, 1)))
    lost = np.where(p * (1 - p) > 0, rules.format.tiny / (p * (1 - p)), 0)
    return gradient._replace(unit=gradient.unit + lost)


def _softmax_product_underflows(case: Case, rules: Rules, gradient: Estimate) -> Estimate:
    p = scores(case)
    lost = np.where((p >= rules.format.round(EPSILON)) & case.kept[..., None], rules.format.tiny / p, 0)
    return gradient._replace(unit=gradient.unit + lost / MULTIPLIER)


def _tiny_probability(case: Case) -> Array:
    x = scores(case)
    if not over_classes(case):
        return np.asarray(x < 1 / NEARLY_LARGEST)
    return np.asarray((np.minimum(x, x / total(x)) < 1 / NEARLY_LARGEST).any(-1, keepdims=True))


def _reciprocal_overflows(case: Case, rules: Rules, terms: Terms) -> Terms:
    """The infinity has the sign of what is divided by p."""
    sign = terms.gradient.exact if over_classes(case) else -dense_target(case)
    tiny = _tiny_probability(case)
    return terms.but(gradient=terms.gradient.allowing(overflowing(tiny, sign) | NAN * tiny))


def _quotient_overflows(case: Case, rules: Rules, gradient: Estimate) -> Estimate:
    """The row's steepest element overflows, and the row's sum passes that on with the other sign."""
    size = np.nan_to_num(np.abs(gradient.exact), posinf=0)
    steepest = np.take_along_axis(gradient.exact, size.argmax(-1, keepdims=True), -1)
    before_the_sum = np.abs(steepest) + size.min(-1, keepdims=True)
    return gradient.allowing(overflowing(before_the_sum / total(scores(case)) > NEARLY_LARGEST, -steepest))


_UPCAST = "torch.nn.functional.cross_entropy(prediction.float(), target{}).half()"

_MANY_ROWS = example("cross_entropy", np.zeros((65536, 2)), np.zeros(65536, int), "float16")

DEFECTS = (
    defect(
        "float16-normaliser-overflows",
        "The softmax's normaliser is rounded to float16, so more than 65,504 near-equal logits give inf or NaN.",
        (TORCH, K_TORCH, K_JAX, OPTAX),
        somewhere(
            _normaliser_overflows,
            lambda case: (
                in_float16(case)
                and (over_classes(case) or case.loss in ("poly", "ranking_softmax"))
                and case.options.form != "probs"
                and case.classes > LARGEST
            ),
        ),
        Effect(rows=_infinite_normaliser),
        example("cross_entropy", np.zeros((1, 65536)), [0], "float16", **UNREDUCED),
        Remedy(TORCH, _UPCAST.format(", reduction='none'")),
        versions=("torch>=2.0", "keras>=3", "optax>=0.2.2"),
        shown_on=("cpu",),
    ),
    defect(
        "float16-total-overflows",
        "A mean rounds its total to float16 before dividing, so a total past 65,504 gives inf.",
        (TORCH, *KERAS),
        lambda case: in_float16(case) and case.options.mean,
        Effect(value=_total_in_float16),
        example("cross_entropy", [[0, 4e4], [0, 4e4]], [0, 0], "float16"),
        Remedy(TORCH, _UPCAST.format("")),
        versions=("torch>=2.0", "keras>=2.15"),
        shown_on=("cpu",),
        link="https://github.com/pytorch/pytorch/issues/85791",
    ),
    defect(
        "float16-smoothing-overflows",
        "Label smoothing adds up all log-probabilities in float16 before scaling them down, and gives inf.",
        (TORCH,),
        lambda case: in_float16(case) and case.labelled and case.options.smoothing,
        Effect(value=_smoothing_total_overflows),
        example("cross_entropy", np.zeros((1, 8192)), [0], "float16", smoothing=0.1),
        Remedy(TORCH, _UPCAST.format(", label_smoothing=0.1")),
        versions=("torch>=2.4",),
    ),
    defect(
        "float16-label-count-overflows",
        "With labels, a mean rounds its count to float16, so over more than 65,504 rows the loss and its "
        "gradient are 0.",
        (TORCH,),
        _many_labels,
        Effect(value=partial(_label_part_lost, "value"), gradient=partial(_label_part_lost, "gradient")),
        _MANY_ROWS,
        Remedy(TORCH, _UPCAST.format("")),
        versions=("torch>=2.4",),
        devices=("cpu",),
    ),
    defect(
        "float16-saved-count-overflows",
        "On a GPU that mean is right, but its backward pass reads the count as float16, so the gradient is 0.",
        (TORCH,),
        _many_labels,
        Effect(gradient=_divided_by_infinity),
        _MANY_ROWS,
        Remedy(TORCH, _UPCAST.format("")),
        versions=("torch>=2.0",),
        devices=("cuda",),
    ),
    defect(
        "float16-count-overflows",
        "A mean rounds its count to float16, so over more than 65,504 rows the loss and its gradient are 0.",
        KERAS,
        lambda case: in_float16(case) and case.options.mean and case.batch.prediction.size > LARGEST,
        Effect(value=_divided_by_infinity, gradient=_divided_by_infinity),
        _MANY_ROWS,
        Remedy(K_TF, TF_IN_FLOAT32.format("SparseCategoricalCrossentropy(True)", "float16")),
        versions=("keras>=2.15",),
    ),
    defect(
        "float16-mask-scale-overflows",
        "With `ignore_class`, rows are scaled by rows / kept rows in float16, so more than 65,504 rows give NaN.",
        KERAS,
        lambda case: (
            in_float16(case)
            and case.options.mean
            and case.options.ignore is not None
            and case.batch.kept.size > LARGEST
        ),
        Effect(
            value=lambda case, _, value: value.where(True, np.nan),
            gradient=lambda case, _, gradient: gradient.where(case.kept[..., None], np.nan),
        ),
        _MANY_ROWS.but(ignore=-100),
        Remedy(K_TF, TF_IN_FLOAT32.format("SparseCategoricalCrossentropy(True, -100)", "float16")),
        versions=("keras>=2.15",),
    ),
    defect(
        "float16-long-axis-has-no-gradient",
        "The gradient of the last-axis mean divides by a float16 length, so past 65,504 elements it is 0.",
        (K_TF,),
        lambda case: in_float16(case) and elementwise(case) and case.classes > LARGEST,
        Effect(gradient=lambda case, _, gradient: gradient.where(True, 0.0)),
        example("mse", np.full((1, 65536), 8), np.zeros((1, 65536)), "float16", **UNREDUCED),
        Remedy(K_TF, TF_IN_FLOAT32.format("MeanSquaredError('none')", "float16")),
        versions=("keras>=2.15",),
        shown_in=("keras>=3.16",),
    ),
    defect(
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
        example("categorical", one_logit(65536, 0), one_logit(65536, 0) / 20, "float16", smoothing=0.1),
        Remedy(K_TF, TF_IN_FLOAT32.format("CategoricalCrossentropy(True, 0.1)", "float16")),
        versions=("keras>=2.15",),
    ),
    defect(
        "float16-bce-floor-vanishes",
        "The floor of 1e-12 in the gradient is 0 in float16, so an exactly right probability has the gradient 0/0.",
        (TORCH, K_TORCH),
        somewhere(_exactly_right, lambda case: case.loss == "bce" and in_float16(case)),
        Effect(rows=_zero_over_zero),
        example("bce", [[1]], [[1]], "float16"),
        Remedy(TORCH, "torch.nn.functional.binary_cross_entropy(prediction.float(), target.float()).half()"),
        versions=("torch>=2.4", "keras>=3"),
        shown_by=(TORCH,),
    ),
    defect(
        "float16-bce-gradient-underflows",
        "The gradient forms upstream * (p - t) in float16 before dividing by p(1-p), and loses it to underflow.",
        (TORCH, K_TORCH),
        lambda case: case.loss == "bce" and in_float16(case),
        Effect(gradient=_product_underflows),
        example("bce", [[1e-4]], [[0]], "float16", **UNREDUCED).but(upstream=np.array([2.0**-12])),
        Remedy(
            TORCH,
            "torch.nn.functional.binary_cross_entropy(prediction.float(), target.float(), reduction='none').half()",
        ),
        versions=("torch>=2.4", "keras>=3"),
    ),
    defect(
        "float16-sparse-gradient-underflows",
        "The sparse loss's gradient forms upstream * p in float16 before dividing by p, and loses it to underflow.",
        (K_TF,),
        lambda case: case.labelled and case.options.form == "probs" and in_float16(case),
        Effect(gradient=_softmax_product_underflows),
        example("sparse_categorical", [[1e-4, 1]], [1], "float16", form="probs", **UNREDUCED).but(
            upstream=np.array([2.0**-12])
        ),
        Remedy(K_TF, TF_IN_FLOAT32.format("SparseCategoricalCrossentropy(reduction='none')", "float16")),
        versions=("keras>=2.15",),
        shown_in=("keras>=3",),
    ),
    defect(
        "half-clip-rounds-to-one",
        "The clip's upper bound, 1 - 1e-7, is 1 in half precision, so a probability of 1 that is right gives NaN.",
        (K_TF, K_JAX),
        somewhere(_one_and_right, lambda case: case.loss == "bce" and in_half(case)),
        nan_at(_one_and_right, _one_and_right),
        example("bce", [[1]], [[1]], "float16", **UNREDUCED),
        Remedy(K_TF, TF_IN_FLOAT32.format("BinaryCrossentropy(reduction='none')", "float16")),
        versions=("keras>=3",),
    ),
    defect(
        "float16-reciprocal-overflows",
        "The logarithm's gradient overflows float16 below p = 1.5e-5, and leaves inf or NaN where the right "
        "gradient is small.",
        (K_TF, K_JAX),
        somewhere(_tiny_probability, lambda case: entropy_of_probabilities(case) and in_float16(case)),
        Effect(rows=_reciprocal_overflows),
        example("categorical", [[0, 1e-6, 1]], [[1, 0, 0]], "float16", form="probs"),
        Remedy(K_JAX, IN_FLOAT32.format("CategoricalCrossentropy()", "float16")),
        versions=("keras>=2.15",),
    ),
    defect(
        "float16-renormalising-overflows",
        "Renormalising's gradient divides by the square of the row's sum before it multiplies by p, and overflows.",
        (K_JAX,),
        lambda case: class_probabilities(case) and in_float16(case) and (total(scores(case)) < 0.99).any(),
        Effect(gradient=_quotient_overflows),
        example("categorical", [[5e-5, 0.125]], [[1, 0]], "float16", form="probs"),
        Remedy(K_JAX, IN_FLOAT32.format("CategoricalCrossentropy()", "float16")),
        versions=("keras>=3", "jax<0.12.1"),
        shown_on=("cpu",),
    ),
)
