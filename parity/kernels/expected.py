"""The reference's answer for a call of a stock function on any arrays."""

from typing import Any, NamedTuple

import numpy as np

from ..case import Case, Options, has_labels
from ..engine.judge import Judge
from ..engine.subject import Subject
from ..errors import ParityError, require_known
from ..formats import FORMATS, Array
from ..losses import LOSSES
from ..versions import NEWEST
from .stock import Stock, spellings, stocks

Keywords = dict[str, Any]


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
    stock, options = _understood(stocks(like), keywords)
    keras, torch = stock.name.startswith("keras"), stock.name.startswith("torch")
    prediction, target = map(as_array, (second, first) if keras or stock.name.startswith("tf.nn") else (first, second))
    if prediction.ndim == 0:
        raise ParityError("the prediction needs at least one axis")
    dtype = str(keywords.get("dtype") or (prediction.dtype.name if prediction.dtype.name in FORMATS else "float32"))
    require_known("dtype", [dtype], FORMATS)

    over_classes, format = LOSSES[stock.loss].over_classes, FORMATS[dtype]
    axis = keywords.get("axis", 1 if torch and over_classes and prediction.ndim > 1 else -1)
    x = np.moveaxis(format.round(prediction), axis, -1)
    base_target = stock.bases[0].target
    takes_labels = {has_labels(stock.loss, base) for base in stock.bases}
    if True in takes_labels and (False not in takes_labels or target.shape != prediction.shape):
        ignore = keywords.get("ignore_index", -100) if torch else keywords.get("ignore_class")
        column = keras and target.ndim == x.ndim and target.shape[axis] == 1
        target, options = _labels(target.squeeze(axis) if column else target, x, ignore), options.but(ignore=ignore)
    elif target.shape == prediction.shape:
        target, options = (
            np.moveaxis(format.round(target), axis, -1),
            options.but(target="log" if keywords.get("log_target") or base_target == "log" else "soft"),
        )
    else:
        raise ParityError(f"the target has shape {target.shape}, and the prediction {prediction.shape}")

    if (weight := keywords.get("weight", keywords.get("sample_weight"))) is not None:
        shape = x.shape[:-1] if keras else x.shape[-1:] if over_classes else x.shape
        weight = _spread(format.round(as_array(weight)), shape, "weight", keras)
        options = options.but(weights="class" if torch else "row")
    if (positive := keywords.get("pos_weight")) is not None:
        positive = _spread(format.round(as_array(positive)), x.shape, "pos_weight", False)
    case = Case(stock.loss, "", options, dtype, x, target, weight, positive, np.ones(1))
    implementation = min(stock.implementations, key=lambda each: "tensorflow" not in each)
    design = Judge.of(implementation, NEWEST, "eager", "cpu").design(Subject(case))
    (value, gradient), (budget, gradient_budget) = map(design.split, design.whole()[:2])
    return Expected(value, np.moveaxis(gradient, -1, axis), budget, np.moveaxis(gradient_budget, -1, axis))


def _understood(candidates: list[Stock], keywords: Keywords) -> tuple[Stock, Options]:
    """The loss and the options that the keywords ask for. The adapter's own calls say what each keyword means."""
    name, base = candidates[0].name, candidates[0].bases[0]
    spelled = [each for stock in candidates for each in spellings(stock)]
    keras_class = name.startswith("keras") and base.entry == "class"
    known = {keyword for _, call in spelled for keyword in call} - {"where"}
    known |= {*["dtype"] * keras_class, *["axis"] * ("from_logits" in known)}
    if unknown := keywords.keys() - known:
        takes = ", ".join(sorted(known)) or "no keywords"
        raise ParityError(f"{name} takes no {', '.join(sorted(unknown))} here: it takes {takes}")

    # A reduction that no call spells is the default.
    reductions = {call.get("reduction", "default").strip("'"): options.reduction for options, call in spelled}
    if keras_class:
        reductions |= {"sum_over_batch_size": "mean", "None": "none"}
    reduction = str(keywords.get("reduction", "default"))
    require_known("reduction", [reduction], reductions := {"mean": "mean", **reductions})

    if not 0 <= (smoothing := keywords.get("label_smoothing", 0.0)) <= 1:
        raise ParityError("label_smoothing must be from 0 to 1")
    says_constant = {key for options, call in spelled for key in call if call[key] == str(options.constant)}
    constant = next((keywords[key] for key in says_constant & keywords.keys()), None)
    if constant is not None and not constant > 0:
        raise ParityError(f"{' or '.join(says_constant)} must be positive")
    form = ("logits" if keywords.get("from_logits") else "probs") if "from_logits" in known else base.form
    precision = "mixed" if keras_class and not keywords.get("dtype") else "plain"
    options = Options(
        form, base.entry, reductions[reduction], smoothing=smoothing, precision=precision, constant=constant
    )
    return next(stock for stock in candidates if form in LOSSES[stock.loss].formulas), options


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
