"""Defects of the sparse cross-entropy in older releases of Keras 3, most of them in `ignore_class`."""

import numpy as np

from ...model.case import Case
from ...model.formats import Array
from ...oracles.effect import Effect, Raises, ruling
from ...oracles.estimate import Estimate, Rules, Terms, total
from ...oracles.rows import classes_last
from ..cause import K_JAX, K_TF, K_TORCH, KERAS, UNREDUCED, Remedy, Y, Z, defect, example
from ..conventions.probabilities import EPSILON, clip
from .mended_configs import over_last_axis, rebuilt
from .symptoms import nan_at, somewhere

_BROADCAST_FAILS = "must match the size of tensor|incompatible shapes|must be equal"
_SHAPES_DIFFER = "same shape up until the last"
_ANY_SHAPE_ERROR = Raises(
    "ValueError|RuntimeError|TypeError|InvalidArgumentError", f"{_SHAPES_DIFFER}|{_BROADCAST_FAILS}"
)


def _ignores(case: Case) -> bool:
    return case.options.ignore is not None


def _ignores_in_class(case: Case) -> bool:
    return _ignores(case) and case.options.entry != "function"


def _has_other_axis(case: Case) -> bool:
    return case.labelled and case.options.axis != -1


def _fits_last_axis(case: Case) -> bool:
    """Whether the labels have the shape that they would have if the classes were last."""
    is_inner_column = case.options.column and case.options.axis != -1
    return case.target.shape == case.prediction.shape[:-1] and not is_inner_column


def _multiplied(case: Case) -> Case:
    """Keras multiplied the prediction by the labels' mask, with an axis added at the end."""
    return case.but(prediction=case.prediction * case.kept[..., None])


def _clipped_if_probabilities(case: Case, rules: Rules) -> Rules:
    """The zeros reach the clip, even if no given probability does."""
    return clip(case, rules) if case.options.form == "probs" else rules


def _gradient_multiplied(case: Case, _: Rules, terms: Terms) -> Terms:
    mask = classes_last(case, np.broadcast_to(case.kept[..., None], case.prediction.shape))
    return terms.but(gradient=terms.gradient.times(1.0 * mask))


def _ignored_junk(case: Case) -> Array:
    scores = classes_last(case, _multiplied(case).prediction)
    return np.asarray(~case.kept & ~np.isfinite(scores.max(-1)))[..., None]


def _ignored_without_sum(case: Case) -> Array:
    return np.asarray(~case.kept[..., None] & ~(total(classes_last(case, _multiplied(case).prediction)) > 0))


def _with_epsilon_in_count(case: Case, rules: Rules) -> Rules:
    count = np.count_nonzero(case.batch.kept)
    return rules._replace(factor=rules.factor * count / (count + EPSILON))


def _as_vector(case: Case, rules: Rules, value: Estimate) -> Estimate:
    return Estimate(*(np.reshape(part, 1) for part in np.broadcast_arrays(*value)))


_SQUARE = [[[2, 0], [1, 3]]]
_CHANNELS = [[[2, 0], [1, 1], [0, 3]]]
_SPARSE = "keras.losses.sparse_categorical_crossentropy"
_MOVED = "keras.ops.moveaxis(prediction, 1, -1)"
_CLASSES_LAST = Remedy(K_TORCH, f"{_SPARSE}(target, {_MOVED}, True)")
_IGNORING_LAST = Remedy(K_TORCH, f"{_SPARSE}(target, {_MOVED}, True, ignore_class=-100)")
_REBUILT_LAST = Remedy(K_TORCH, f"keras.losses.SparseCategoricalCrossentropy(True)(target, {_MOVED})")
_IGNORING = "keras.losses.SparseCategoricalCrossentropy(True, ignore_class=-100)"

DEFECTS = (
    defect(
        "ignored-probabilities-give-nan",
        "`ignore_class` multiplies an ignored row of probabilities by 0, and the row is then divided by its sum. "
        "So every ignored row has a gradient of NaN, while the loss stays finite.",
        (K_TORCH, K_JAX),
        somewhere(
            _ignored_without_sum, lambda case: _ignores(case) and case.options.form == "probs" and _fits_last_axis(case)
        ),
        nan_at(gradient=_ignored_without_sum),
        example("sparse_categorical", [[0.75, 0.25]] * 2, [0, -100], form="probs", ignore=-100, **UNREDUCED),
        Remedy(K_TORCH, f"{_SPARSE}(keras.ops.maximum(target, 0), prediction) * (target != -100)"),
        versions=("keras>=3,<3.15",),
    ),
    defect(
        "ignored-infinity-gives-nan",
        "`ignore_class` multiplies an ignored row of logits by 0. If the row holds NaN or an infinity, as a masked "
        "class does, its gradient is NaN.",
        KERAS,
        somewhere(
            _ignored_junk, lambda case: _ignores(case) and case.options.form != "probs" and _fits_last_axis(case)
        ),
        nan_at(gradient=_ignored_junk),
        example("sparse_categorical", [[2, 1], [0, -np.inf]], [0, -100], ignore=-100, **UNREDUCED),
        Remedy(
            K_TORCH,
            f"{_SPARSE}(target, keras.ops.where(target[:, None] == -100, 0, prediction), True, ignore_class=-100)",
        ),
        versions=("keras>=3,<3.15",),
    ),
    defect(
        "ignore-class-zeroes-classes",
        "With another class axis whose length happens to be the last's, `ignore_class` sets the scores of classes "
        "to 0, in place of the ignored positions.",
        (K_TORCH, K_JAX),
        lambda case: _ignores(case) and _has_other_axis(case) and _fits_last_axis(case) and not case.kept.all(),
        Effect(case=_multiplied, rules=_clipped_if_probabilities, rows=_gradient_multiplied),
        example("sparse_categorical", _SQUARE, [[0, -100]], layout="cube", ignore=-100, **UNREDUCED),
        _IGNORING_LAST,
        versions=("keras>=3,<3.15",),
    ),
    defect(
        "ignore-class-needs-last-axis",
        "With another class axis, `ignore_class` raises, because its mask is shaped as if the classes were last.",
        KERAS,
        lambda case: _ignores(case) and _has_other_axis(case) and not _fits_last_axis(case),
        Effect(raises=Raises("RuntimeError|TypeError|ValueError|InvalidArgumentError", _BROADCAST_FAILS)),
        example("sparse_categorical", _CHANNELS, [[0, -100]], layout="channels", ignore=-100, **UNREDUCED),
        _IGNORING_LAST,
        versions=("keras>=3,<3.15",),
    ),
    defect(
        "sparse-axis-shape-check-on-torch",
        "The sparse loss checks the labels' shape as if the classes were last, so another `axis` raises "
        "unless the lengths happen to match.",
        (K_TORCH,),
        lambda case: _has_other_axis(case) and case.target.shape != case.prediction.shape[:-1],
        Effect(raises=Raises("ValueError", _SHAPES_DIFFER)),
        example("sparse_categorical", _CHANNELS, [[0, 1]], layout="channels", **UNREDUCED),
        _CLASSES_LAST,
        versions=("keras>=3,<3.10",),
    ),
    defect(
        "column-labels-need-last-axis",
        "The sparse loss raises on labels with a class axis of length 1, unless that axis is the last.",
        (K_TORCH, K_JAX),
        lambda case: _has_other_axis(case) and case.options.column,
        Effect(raises=Raises("ValueError", _SHAPES_DIFFER)),
        example("sparse_categorical", _SQUARE, [[0, 1]], layout="cube", column=True, **UNREDUCED),
        Remedy(K_TORCH, f"{_SPARSE}(target[:, 0], {_MOVED}, True)"),
        versions=("keras>=3,<3.15",),
    ),
    defect(
        "config-drops-sparse-axis",
        "A sparse loss that is rebuilt from its config forgets its `axis`. If the lengths happen to match, it takes "
        "the last axis for the classes.",
        KERAS,
        lambda case: rebuilt(case) and _has_other_axis(case) and _fits_last_axis(case),
        Effect(case=over_last_axis, comes_first=True),
        example("sparse_categorical", _SQUARE, [[0, 1]], layout="cube", entry="config"),
        _REBUILT_LAST,
        versions=("keras>=3.10,<3.16",),
    ),
    defect(
        "config-without-sparse-axis-raises",
        "A sparse loss that is rebuilt from its config forgets its `axis`, and then raises on the labels' shape.",
        KERAS,
        lambda case: rebuilt(case) and _has_other_axis(case) and not _fits_last_axis(case),
        Effect(raises=_ANY_SHAPE_ERROR),
        example("sparse_categorical", _CHANNELS, [[0, 1]], layout="channels", entry="config"),
        _REBUILT_LAST,
        versions=("keras>=3.10,<3.16",),
    ),
    defect(
        "ignore-class-overwrites-weights",
        "With `ignore_class`, the mask is multiplied into the caller's `sample_weight` in place. "
        "So the weights are other ones in the next call.",
        (K_TORCH,),
        lambda case: _ignores_in_class(case) and case.weight is not None,
        Effect(modifies="weight"),
        example("sparse_categorical", Z, [0, -100], ignore=-100, weights="row", weight=[1, 3]),
        Remedy(K_TORCH, f"{_IGNORING}(target, prediction, weight.clone())"),
        versions=("keras>=3,<3.16",),
    ),
    defect(
        "ignore-class-rejects-scalar-weight",
        "With `ignore_class`, a scalar `sample_weight` raises, because the mask is multiplied into it in place.",
        (K_TORCH,),
        lambda case: _ignores_in_class(case) and case.options.weights == "scalar" and case.target.ndim > 0,
        Effect(raises=Raises("RuntimeError", "doesn't match the broadcast shape")),
        example("sparse_categorical", Z, [0, -100], ignore=-100, weights="scalar", weight=2),
        Remedy(K_TORCH, f"{_IGNORING}(target, prediction) * weight"),
        versions=("keras>=3,<3.16",),
    ),
    defect(
        "mean-counts-ignored-rows",
        "With `ignore_class`, the mean divides by all rows, the ignored ones too, because a JAX array cannot hold "
        "their mask.",
        (K_JAX,),
        lambda case: _ignores(case) and case.options.mean,
        ruling(denominator="rows"),
        example("sparse_categorical", Z, [0, -100], ignore=-100),
        Remedy(K_JAX, f"{_SPARSE}(target, prediction, True, -100).sum() / (target != -100).sum()"),
        versions=("keras>=3,<3.6",),
    ),
    defect(
        "masked-mean-adds-1e-7",
        "With `ignore_class`, the mean divides by the number of counted rows plus 1e-7, which float64 shows.",
        KERAS,
        lambda case: _ignores(case) and case.options.reduction in ("mean", "count_mean") and case.dtype == "float64",
        Effect(rules=_with_epsilon_in_count),
        example("sparse_categorical", Z, [0, -100], "float64", ignore=-100),
        Remedy(
            K_TF,
            f"tf.reduce_sum({_SPARSE}(target, prediction, True, -100))"
            " / tf.math.count_nonzero(target + 100, dtype='float64')",
        ),
        versions=("keras>=3.4,<3.13",),
        shown_by=(K_TF,),
    ),
    defect(
        "sparse-returns-float32-on-torch",
        "The sparse function returns float32 for half-precision input, unlike the other losses.",
        (K_TORCH,),
        lambda case: case.labelled and case.format.half and case.options.entry == "function",
        Effect(dtype="float32"),
        example("sparse_categorical", Z, Y, "float16", **UNREDUCED),
        Remedy(K_TORCH, f"keras.ops.cast({_SPARSE}(target, prediction, True), 'float16')"),
        versions=("keras>=3,<3.11",),
    ),
    defect(
        "ignore-class-rejects-column-labels",
        "With `ignore_class`, labels shaped (N,1) raise. The class gives that shape to the labels of a single class.",
        KERAS,
        lambda case: (
            _ignores(case)
            and case.prediction.ndim > 1
            and (case.options.column or (case.classes == 1 and case.options.entry != "function"))
        ),
        Effect(raises=_ANY_SHAPE_ERROR),
        example("sparse_categorical", Z, [0, -100], ignore=-100, column=True, **UNREDUCED),
        Remedy(K_TORCH, f"{_SPARSE}(target[:, 0], prediction, True, ignore_class=-100)"),
        versions=("keras>=3,<3.4",),
    ),
    defect(
        "ignore-class-keeps-column-axis",
        "With `ignore_class`, one unbatched sample whose label is shaped (1,) gets a loss of that shape too.",
        KERAS,
        lambda case: _ignores(case) and case.options.column and case.prediction.ndim == 1,
        Effect(value=_as_vector),
        example("sparse_categorical", [2, 1, 0], 0, layout="vector", ignore=-100, column=True, **UNREDUCED),
        Remedy(K_TORCH, f"{_SPARSE}(target[0], prediction, True, ignore_class=-100)"),
        versions=("keras>=3,<3.4",),
    ),
)
