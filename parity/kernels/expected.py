"""The reference's answer for a call of a stock function on any arrays."""

from typing import Any, NamedTuple

import numpy as np

from ..case import Case, Options
from ..engine.judge import Judge
from ..engine.subject import Subject
from ..errors import ParityError
from ..formats import FORMATS, Array
from ..losses import LOSSES
from ..versions import NEWEST
from .stock import stocks

_KERAS_REDUCTIONS = {"sum_over_batch_size": "mean", "mean_with_sample_weight": "weighted_mean", None: "none"}


class Expected(NamedTuple):
    value: Array
    gradient: Array  # of the value's sum, with respect to the prediction
    budget: Array  # the value's
    gradient_budget: Array


def as_array(values: Any) -> Array:
    """From NumPy, a list or any framework's tensor."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if "bfloat16" in str(values.dtype):
            return np.asarray(values.float()).astype(FORMATS["bfloat16"].type)
    return np.asarray(values)


def expected(like: str, first: Any, second: Any, **keywords: Any) -> Expected:
    candidates = stocks(like)
    name, implementation = (
        candidates[0].name,
        min(candidates[0].implementations, key=lambda each: "tensorflow" not in each),
    )
    keras, torch, base = name.startswith("keras"), name.startswith("torch"), candidates[0].bases[0]
    prediction, target = map(as_array, (second, first) if keras or name.startswith("tf.nn") else (first, second))
    known = _keywords(name, candidates[0].loss, base)
    if unknown := keywords.keys() - known:
        raise ParityError(
            f"{name} takes no {', '.join(sorted(unknown))} here: it takes {', '.join(known) or 'no keywords'}"
        )
    form = ("logits" if keywords.get("from_logits") else "probs") if "from_logits" in known else base.form
    loss = next(stock.loss for stock in candidates if form in LOSSES[stock.loss].formulas)
    dtype = str(keywords.get("dtype") or (prediction.dtype.name if prediction.dtype.name in FORMATS else "float32"))
    reduction = keywords.get("reduction", "mean" if torch or base.entry == "class" else "none")
    reduction = _KERAS_REDUCTIONS.get(reduction, reduction) if keras else reduction
    if dtype not in FORMATS or reduction not in ("none", "sum", "mean", *["weighted_mean"] * keras):
        raise ParityError(f"unknown {'reduction ' + repr(reduction) if dtype in FORMATS else 'dtype ' + repr(dtype)}")
    if not 0 <= (smoothing := keywords.get("label_smoothing", 0.0)) <= 1 or prediction.ndim == 0:
        raise ParityError(
            "label_smoothing must be from 0 to 1" if prediction.ndim else "the prediction needs at least one axis"
        )

    over_classes, format = LOSSES[loss].over_classes, FORMATS[dtype]
    axis = keywords.get("axis", 1 if torch and over_classes and prediction.ndim > 1 else -1)
    targets = {each.target == "hard" and LOSSES[loss].target == "labels" for each in candidates[0].bases}
    labelled = True in targets and (False not in targets or target.shape != prediction.shape)
    x = np.moveaxis(format.round(prediction), axis, -1)
    ignore = keywords.get("ignore_index", -100) if torch else keywords.get("ignore_class")
    if labelled:
        target = _labels(
            target.squeeze(axis) if keras and target.ndim == x.ndim and target.shape[axis] == 1 else target, x, ignore
        )
    elif target.shape == prediction.shape:
        target = np.moveaxis(format.round(target), axis, -1)
    else:
        raise ParityError(f"the target has shape {target.shape}, and the prediction {prediction.shape}")

    weight, weights = keywords.get("weight", keywords.get("sample_weight")), "none"
    if weight is not None:
        weight, weights = format.round(as_array(weight)), "class" if torch else "row"
        weight = _spread(weight, x.shape[:-1] if keras else x.shape[-1:] if over_classes else x.shape, "weight", keras)
    positive = keywords.get("pos_weight")
    positive = None if positive is None else _spread(format.round(as_array(positive)), x.shape, "pos_weight", False)
    precision = "mixed" if keras and base.entry == "class" and not keywords.get("dtype") else "plain"
    options = Options(form, base.entry, reduction, target="hard" if labelled else "soft", weights=weights)
    options = options.but(ignore=ignore if labelled else None, smoothing=smoothing, precision=precision)
    case = Case(loss, "", options, dtype, x, target, weight, positive, np.ones(1))
    design = Judge.of(implementation, NEWEST, "eager", "cpu").design(Subject(case))
    (value, gradient), (budget, gradient_budget) = map(design.split, design.whole()[:2])
    return Expected(value, np.moveaxis(gradient, -1, axis), budget, np.moveaxis(gradient_budget, -1, axis))


def _keywords(name: str, loss: str, base: Options) -> list[str]:
    """The keywords that the stock function has and the reference can follow."""
    takes = LOSSES[loss].options
    if name.startswith("torch"):
        extras = {
            "ignore_index": "ignore" in takes,
            "label_smoothing": loss == "cross_entropy",
            "pos_weight": "pos_weight" in takes,
        }
        return ["weight", "reduction", *(keyword for keyword, has in extras.items() if has)]
    if name.startswith("keras"):
        entropy = ["from_logits", "label_smoothing", "axis"] * ("smoothing" in takes) + ["ignore_class"] * (
            "ignore" in takes
        )
        return entropy + ["reduction", "dtype", "sample_weight"] * (base.entry == "class")
    return ["axis"] * LOSSES[loss].over_classes + ["pos_weight"] * base.pos_weight


def _labels(target: Array, x: Array, ignore: int | None) -> Array:
    if target.shape != x.shape[:-1]:
        raise ParityError(f"the labels have shape {target.shape}, but the prediction calls for {x.shape[:-1]}")
    bad = target[(target != ignore) & ~((target >= 0) & (target < x.shape[-1]) & (target == np.round(target)))]
    if bad.size:
        raise ParityError(f"label {bad[0]} is not one of the {x.shape[-1]} classes")
    return target.astype(np.int64)


def _spread(array: Array, shape: tuple[int, ...], name: str, from_the_left: bool) -> Array:
    """Keras lines sample weights up with the first axes."""
    if from_the_left and array.ndim == len(shape) + 1 and array.shape[-1] == 1:
        array = array[..., 0]
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ParityError(f"{name} has shape {array.shape}, which does not fit {shape}") from None
