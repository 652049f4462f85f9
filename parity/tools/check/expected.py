"""The reference's answer for a call of a stock function on any arrays."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...adapters import ADAPTERS
from ...adapters.sequences import zero_padded
from ...adapters.table import Row
from ...cases.batches import has_pixels
from ...cases.embeddings import has_fitting_references
from ...cases.sequences import flaw
from ...errors import ParityError, require_known
from ...judging.judge import Judge
from ...judging.subject import Subject
from ...losses import LOSSES
from ...losses.loss import GROUPS, MASK, SCORES, SIGNS
from ...losses.pooling import pooled_shape
from ...model.case import Case, Options, Spec, has_labels, named_inputs
from ...model.formats import FLOAT32, FORMATS, Array, Format
from ...model.versions import NEWEST
from ...oracles.broadcasting import gathered
from ...oracles.expectation import Span
from ...worker.outputs import GRADIENT, VALUE, gradient_names
from .batches import Pixels
from .objects import pins_of, stock_name
from .stock import Stock, arguments, spellings, stocks

Keywords = dict[str, Any]
MOST_BROADCAST = 1 << 26  # elements that broadcasting may add


class Expected(NamedTuple):
    value: Array
    gradient: Array  # of the sum of the value times `upstream`, with respect to the prediction
    budget: Array  # the value's
    gradient_budget: Array
    gradients: dict[str, Array]  # with respect to each input that has one, by its name
    gradient_budgets: dict[str, Array]


def as_array(values: Any) -> Array:
    """From NumPy, a list or any framework's tensor."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        if "bfloat16" in str(values.dtype):
            return np.asarray(values.float()).astype(FORMATS["bfloat16"].type)
    return np.asarray(values)


def expected(like: str | Callable[..., Any], *arrays: Any, upstream: Any = 1, **keywords: Any) -> Expected:
    """`like` is a stock loss or its name. `upstream` is the gradient that arrives at its value."""
    if not (public := like if isinstance(like, str) else stock_name(like)):
        raise ParityError(f"expected takes a stock loss or its name, and not {like!r}")
    keywords = pins_of(like, keywords)
    stock, options = _understood(stocks(public), keywords)
    keras, torch, names = stock.name.startswith("keras"), stock.name.startswith("torch"), LOSSES[stock.loss].inputs
    if len(arrays) != len(taken := arguments(stock)):
        raise ParityError(f"expected takes the {' and the '.join(taken)} by position, and all else by keyword")
    named = dict(zip(taken, arrays, strict=True))
    if "c" in [as_array(each).dtype.kind for each in (*arrays, *map(keywords.get, LOSSES[stock.loss].optional))]:
        raise ParityError("expected takes real numbers only")
    if LOSSES[stock.loss].has_frames:
        return _of_sequences(stock, options, named, keywords, upstream)
    if LOSSES[stock.loss].has_similarities:
        return _of_embeddings(stock, options, named, keywords, upstream)
    if LOSSES[stock.loss].target == GROUPS.domain.kind:
        return _of_groups(stock, options, named, upstream)
    if has_pixels(LOSSES[stock.loss]):
        return _of_pixels(stock, options, named, keywords, upstream)
    if LOSSES[stock.loss].pools and stock.name.startswith("optax"):
        return _of_samples(stock, options, named, upstream)
    if LOSSES[stock.loss].axes:
        return _along_named_axes(stock, options, named, keywords, upstream)
    if len(names) == 1:
        return _of_one_array(stock, options, as_array(named[names[0]]), upstream)
    if LOSSES[stock.loss].has_label_sets:
        named = _with_label_sets(stock, named)
    if LOSSES[stock.loss].pools and keywords.get("axis") != -1:
        return _pooled(public, named, keywords, upstream)
    first, second, *others = (named[name] for name in names)
    given, target = as_array(first), as_array(second)
    if given.ndim == 0:
        raise ParityError("the prediction needs at least one axis")
    dtype = str(keywords.get("dtype") or _dtype(given))
    require_known("dtype", [dtype], FORMATS)
    over_classes, has_classes, format = LOSSES[stock.loss].over_classes, LOSSES[stock.loss].has_classes, FORMATS[dtype]

    def held(values: Any) -> Array:
        """Keras casts its other inputs to the dtype that it computes in. Elsewhere a wider one keeps its digits."""
        if keras:
            return (FLOAT32 if options.precision == "mixed" and format.half else format).round(as_array(values))
        return _with_its_digits(values, format)

    axis_keyword = _row(stock).keywords.get("axis")
    on_axis_1 = torch and (axis_keyword or (over_classes and given.ndim > 1))
    axis = keywords.get(axis_keyword or "axis", 1 if on_axis_1 else -1)
    if axis not in range(-given.ndim, given.ndim):
        raise ParityError(f"a prediction of shape {given.shape} has no axis {axis}")
    takes_labels = {has_labels(stock.loss, base) for base in stock.bases}
    if True in takes_labels and (False not in takes_labels or target.shape != given.shape):
        prediction, x = given, np.moveaxis(format.round(given), axis, -1)
        ignore = keywords.get("ignore_index", -100) if torch and over_classes else keywords.get("ignore_class")
        column = keras and target.ndim == x.ndim and target.shape[axis] == 1
        target = _labels(target.squeeze(axis) if column else target, x.shape, ignore)
        options = options.but(ignore=ignore)
    else:
        prediction, target = _same_rank(stock, options, given, held(second))
        x, target = (np.moveaxis(each, axis, -1) for each in _same_shape(stock, format.round(prediction), target))
        if torch and options.reduction == "count_mean" and len(x) != len(given):
            raise ParityError(f"batchmean divides by the prediction's {len(given)} rows, not by the target's {len(x)}")
        if LOSSES[stock.loss].has_row_sides:
            _require_one_a_row(as_array(named["target"]), prediction)
        elif LOSSES[stock.loss].has_variance:
            others = [_aligned_variance(held(named["variance"]), prediction.shape)]
        elif any(np.shape(each) != prediction.shape for each in others):
            raise ParityError(f"the {' and the '.join(names)} must have the same shape")
        _require_targets_of_margin_loss(stock, named)
        options = options.but(target="log" if keywords.get("log_target") or stock.bases[0].target == "log" else "soft")

    if (weight := keywords.get("weight", keywords.get("sample_weight"))) is not None:
        weight, shape = held(weight), x.shape[:-1] if keras else x.shape[-1:] if has_classes else x.shape
        column = keras and weight.ndim == len(shape) + 1 and weight.shape[-1] == 1
        weight = _spread(weight[..., 0] if column else weight, shape, "weight")
        options = options.but(weights="class" if torch else "column" if column else "row")
    if (positive := keywords.get("pos_weight")) is not None:
        positive = _spread(held(positive), x.shape, "pos_weight")
    inputs = {names[0]: x, names[1]: target}
    inputs |= {name: held(each) for name, each in zip(names[2:], others, strict=True)}
    if LOSSES[stock.loss].has_variance:
        inputs["variance"] = _spread(others[0], x.shape, "the variance")
    for name, values in _optional(stock, keywords, format).items():
        if stock.loss == "poly" and values.ndim != prediction.ndim:  # one term would mask rows, and the other classes
            raise ParityError(f"where needs as many axes as the prediction for {stock.name}")
        inputs[name] = np.moveaxis(_spread(values, prediction.shape, _row(stock).keywords[name]), axis, -1)
        options = options.but(**{name: True})
    case = Case(stock.loss, "", options, dtype, inputs | named_inputs(weight=weight, pos_weight=positive), np.ones(1))
    whole, shapes = _answer(stock, case, upstream), {name: np.shape(named[name]) for name in names}
    gradients, budgets = {}, {}
    aligned = shapes | {name: np.shape(each) for name, each in zip(names[2:], others, strict=True)}
    aligned[names[0]] = prediction.shape
    for name, output in gradient_names(case.differentiable).items():
        span = whole[output]
        exact, budget, fragile = (np.moveaxis(each, -1, axis) for each in (span.exact, span.budget, span.fragile))
        span = gathered(Span(output, exact, budget, fragile), aligned[name], format)
        gradients[name], budgets[name] = span.exact.reshape(shapes[name]), span.budget.reshape(shapes[name])
    return Expected(whole[VALUE].exact, gradients[names[0]], whole[VALUE].budget, budgets[names[0]], gradients, budgets)


def _of_one_array(stock: Stock, options: Options, array: Array, upstream: Any) -> Expected:
    format = FORMATS[_dtype(array)]
    inputs = {"prediction": format.round(array)}
    return _as_expected(
        stock, Case(stock.loss, "", options.but(pool="batch"), format.name, inputs, np.ones(1)), upstream
    )


def _with_label_sets(stock: Stock, arrays: dict[str, Any]) -> dict[str, Any]:
    """With a 1 for each label, in place of the framework's own form of target."""
    columns = max(np.shape(arrays["prediction"])[-1:], default=0)
    if columns > (most := LOSSES[stock.loss].most_columns):
        raise ParityError(f"{stock.loss} compares every pair of a row's classes, so it takes at most {most} columns")
    return ADAPTERS[stock.implementations[0]].received(stock.loss, arrays | {"target": as_array(arrays["target"])})


def _pooled(like: str, arrays: dict[str, Any], keywords: Keywords, upstream: Any) -> Expected:
    """The axes that the loss adds up, by default all, are made into one last axis."""
    prediction, target = as_array(arrays["prediction"]), as_array(arrays["target"])
    if prediction.shape != target.shape:
        raise ParityError(f"the target has shape {target.shape}, and the prediction {prediction.shape}")
    axis, every = keywords.get("axis"), tuple(range(prediction.ndim))
    try:
        pooled = every if axis is None else sorted({every[each] for each in np.atleast_1d(axis)})
    except IndexError, TypeError:
        raise ParityError(f"a prediction of shape {prediction.shape} has no axis {axis}") from None
    kept = tuple(each for each in every if each not in pooled)
    moved = {name: as_array(each).transpose(*kept, *pooled) for name, each in arrays.items()}
    shape = moved["prediction"].shape
    rows = (each.reshape(*shape[: len(kept)], math.prod(shape[len(kept) :])) for each in moved.values())
    found = expected(like, *rows, upstream=upstream, **keywords | {"axis": -1})
    gradient, budget = (
        each.reshape(shape).transpose(np.argsort((*kept, *pooled))) for each in (found.gradient, found.gradient_budget)
    )
    return Expected(found.value, gradient, found.budget, budget, {"prediction": gradient}, {"prediction": budget})


def _aligned_variance(variance: Array, shape: tuple[int, ...]) -> Array:
    """So that it broadcasts to a prediction of this shape. It is one number, or lacks or shares one axis."""
    if (variance < 0).any():
        raise ParityError("the variance must not be negative")
    if variance.shape == shape[:-1]:
        return variance[..., None]
    if variance.ndim not in (0, len(shape)):
        raise ParityError(f"the variance has shape {variance.shape}, which does not fit {shape}")
    return variance


def _optional(stock: Stock, keywords: Keywords, format: Format) -> dict[str, Array]:
    """The masks and weights that the call passes, by the loss's names for them."""
    stated = LOSSES[stock.loss].forms[stock.bases[0].form].inputs
    given = {name: keywords.get(_row(stock).keywords.get(name, name)) for name in LOSSES[stock.loss].optional}
    return {
        name: (as_array(values) != 0) * 1.0 if stated[name] == MASK else _with_its_digits(values, format)
        for name, values in given.items()
        if values is not None
    }


def _alike(arrays: dict[str, Any]) -> tuple[Array, Array, Format]:
    """The prediction and the target, which must have one shape, and the prediction's format."""
    format = FORMATS[_dtype(as_array(arrays["prediction"]))]
    prediction, target = (_with_its_digits(arrays[name], format) for name in ("prediction", "target"))
    if prediction.shape != target.shape:
        raise ParityError(f"the target has shape {target.shape}, and the prediction {prediction.shape}")
    return prediction, target, format


def _reshaped(found: Expected, of_value: Callable[[Array], Array], of_gradient: Callable[[Array], Array]) -> Expected:
    gradient, budget = of_gradient(found.gradient), of_gradient(found.gradient_budget)
    value, value_budget = of_value(found.value), of_value(found.budget)
    return Expected(value, gradient, value_budget, budget, {"prediction": gradient}, {"prediction": budget})


def _of_samples(stock: Stock, options: Options, arrays: dict[str, Any], upstream: Any) -> Expected:
    """For a loss that adds up every axis but the first."""
    prediction, target, format = _alike(arrays)
    if prediction.ndim == 0:
        raise ParityError("the prediction needs at least one axis")
    shape = pooled_shape(prediction.shape, "sample")
    inputs = {"prediction": prediction.reshape(shape), "target": target.reshape(shape)}
    found = _as_expected(stock, Case(stock.loss, "", options, format.name, inputs, np.ones(1)), upstream)
    return _reshaped(found, np.asarray, lambda each: each.reshape(prediction.shape))


def _of_pixels(stock: Stock, options: Options, arrays: dict[str, Any], keywords: Keywords, upstream: Any) -> Expected:
    """Each sum that `axis` leaves apart becomes a sample."""
    prediction, target, format = _alike(arrays)
    pixels, optional = Pixels.of(prediction.shape, keywords.get("axis")), _optional(stock, keywords, format)
    inputs = {"prediction": pixels.gathered(prediction), "target": pixels.gathered(target), **optional}
    options = options.but(reduction="none", pooled=None, **dict.fromkeys(optional, True))
    _fitting_lengths(case := Case(stock.loss, "", options, format.name, inputs, np.ones(1)))
    own = _designed(stock, case)[VALUE].exact.shape
    shape = own and (*pixels.samples, *own[1:])
    found = _as_expected(stock, case, _spread(as_array(upstream), shape, "upstream").reshape(own))
    return _reshaped(found, lambda each: each.reshape(shape), pixels.scattered)


def _of_groups(stock: Stock, options: Options, arrays: dict[str, Any], upstream: Any) -> Expected:
    """For embeddings, and labels that say which of them belong together."""
    first = LOSSES[stock.loss].inputs[0]
    format, labels = FORMATS[_dtype(as_array(arrays[first]))], as_array(arrays["target"])
    inputs = {first: _with_its_digits(arrays[first], format), "target": np.unique(labels, return_inverse=True)[1]}
    _fitting_lengths(case := Case(stock.loss, "", options, format.name, inputs, np.ones(1)))
    return _as_expected(stock, case, upstream)


def _require_one_a_row(target: Array, rows: Array) -> None:
    if target.shape != rows.shape[:-1]:
        raise ParityError(
            f"the target has shape {target.shape}, but rows of shape {rows.shape} call for {rows.shape[:-1]}"
        )


def _require_targets_of_margin_loss(stock: Stock, arrays: dict[str, Any]) -> None:
    """On any other targets, the frameworks' answers are not the formula's."""
    loss = LOSSES[stock.loss]
    if loss.target == SIGNS.kind:
        domains = (loss.forms[base.form].inputs["target"].domain for base in stock.bases)
        sides = {f"{each.low:g} or {each.high:g}": (each.low, each.high) for each in domains}
        if not any(np.isin(as_array(arrays["target"]), pair).all() for pair in sides.values()):
            raise ParityError(f"every target of {stock.name} must be {', or else every one '.join(sides)}")
    elif loss.has_classes and loss.forms[stock.bases[0].form].prediction.domain == SCORES:
        target = as_array(arrays["target"]).astype(float)
        if not (np.isin(target, (0, 1)).all() and (target.sum(-1) == 1).all()):
            raise ParityError(f"the target of {stock.name} must be one-hot")


def _along_named_axes(
    stock: Stock, options: Options, arrays: dict[str, Any], keywords: Keywords, upstream: Any
) -> Expected:
    """For a torch loss over labels, whose inputs differ in shape."""
    loss, format = LOSSES[stock.loss], FORMATS[_dtype(as_array(next(iter(arrays.values()))))]
    optional = {name: values for name in loss.optional if (values := keywords.get(name)) is not None}
    inputs = {name: _with_its_digits(values, format) for name, values in (arrays | optional).items()}
    lengths = _fitting_lengths(Case(stock.loss, "", options, format.name, inputs))
    ignore = -100 if keywords.get("ignore_index") is None else keywords["ignore_index"]
    inputs["target"] = _labels(as_array(arrays["target"]), (lengths["rows"], lengths["classes"]), ignore)
    options = options.but(ignore=ignore, **dict.fromkeys(optional, True))
    if (weight := keywords.get("weight")) is not None:
        inputs["weight"] = _spread(_with_its_digits(weight, format), (lengths["classes"],), "weight")
        options = options.but(weights="class")
    return _as_expected(stock, Case(stock.loss, "", options, format.name, inputs, np.ones(1)), upstream)


def _of_sequences(
    stock: Stock, options: Options, arrays: dict[str, Any], keywords: Keywords, upstream: Any
) -> Expected:
    given = ADAPTERS[stock.implementations[0]].received(stock.loss, {k: as_array(v) for k, v in arrays.items()})
    dtype = str(keywords.get("dtype") or _dtype(given["prediction"]))
    require_known("dtype", [dtype], FORMATS)
    inputs = {name: given[name] for name in LOSSES[stock.loss].inputs}
    case = Case(stock.loss, "", options, dtype, inputs, np.ones(1))
    rows = _fitting_lengths(case)["rows"]
    if problem := flaw(case):
        raise ParityError(problem)
    if not np.isfinite(prediction := case.format.round(case.prediction)).all():
        raise ParityError(f"expected takes only finite predictions for {stock.loss}")
    case = zero_padded(case).but(prediction=prediction)
    case = case.but(**{name: case.inputs[name].astype(np.int64) for name in case.form.integers})
    if (weight := keywords.get("sample_weight")) is not None:
        case = case.but(weights="row", weight=_spread(_with_its_digits(weight, case.format), (rows,), "weight"))
    return _as_expected(stock, case, upstream)


def _of_embeddings(
    stock: Stock, options: Options, arrays: dict[str, Any], keywords: Keywords, upstream: Any
) -> Expected:
    loss = LOSSES[stock.loss]
    optional = {name: values for name in loss.optional if (values := keywords.get(name)) is not None}
    if optional and options.entry == "class":
        raise ParityError(f"{stock.name} takes no {', '.join(optional)}")
    given = {name: as_array(each) for name, each in ({name: arrays[name] for name in loss.inputs} | optional).items()}
    dtype = str(keywords.get("dtype") or _dtype(given["prediction"]))
    require_known("dtype", [dtype], FORMATS)
    case = Case(stock.loss, "", options.but(**dict.fromkeys(optional, True)), dtype, given, np.ones(1))
    rows = _fitting_lengths(case)["rows"]
    if not has_fitting_references(given):
        raise ParityError("each reference needs an embedding and a label")
    if not all(np.isfinite(each.astype(float)).all() for each in given.values()):
        raise ParityError(f"expected takes only finite numbers for {stock.loss}")
    case = case.but(**{name: case.format.round(given[name]) for name in case.differentiable})
    case = case.but(**{name: given[name].astype(np.int64) for name in case.form.integers if name in given})
    if (weight := keywords.get("sample_weight")) is not None:
        case = case.but(weights="row", weight=_spread(_with_its_digits(weight, case.format), (rows,), "weight"))
    return _as_expected(stock, case, upstream)


def _fitting_lengths(case: Case) -> dict[str, int]:
    """Those of the named axes, on which its inputs must agree."""
    inputs, axes, lengths = case.inputs, case.form.axes, case.lengths
    if any(array.shape != tuple(map(lengths.get, axes[name])) for name, array in inputs.items()):
        shapes = ", ".join(f"{name} {array.shape}" for name, array in inputs.items())
        wanted = ", ".join(f"{name} ({', '.join(axes[name])})" for name in inputs)
        raise ParityError(f"the shapes are {shapes}, but expected takes {wanted}")
    if lengths.get("classes") == 0:
        raise ParityError(f"{case.loss} needs at least one class")
    return lengths


def _as_expected(stock: Stock, case: Case, upstream: Any) -> Expected:
    whole, outputs = _answer(stock, case, upstream), gradient_names(case.differentiable)
    gradients = {name: whole[output].exact for name, output in outputs.items()}
    budgets = {name: whole[output].budget for name, output in outputs.items()}
    value, first = whole[VALUE], whole[GRADIENT]
    return Expected(value.exact, first.exact, value.budget, first.budget, gradients, budgets)


def _dtype(prediction: Array) -> str:
    return prediction.dtype.name if prediction.dtype.name in FORMATS else "float32"


def _with_its_digits(values: Any, format: Format) -> Array:
    """Python's numbers have no dtype of their own, and take the format's."""
    array = as_array(values)
    return array.astype(float) if array.dtype == np.float32 or hasattr(values, "detach") else format.round(array)


def _answer(stock: Stock, case: Case, upstream: Any) -> dict[str, Span]:
    whole, upstream = _designed(stock, case), as_array(upstream).astype(float)
    spread = _spread(upstream, whole[VALUE].exact.shape, "upstream").ravel()
    return whole if (spread == 1).all() else _designed(stock, case.but(upstream=spread))


def _designed(stock: Stock, case: Case) -> dict[str, Span]:
    implementation = min(stock.implementations, key=lambda each: "tensorflow" not in each)
    try:
        return Judge.of(implementation, NEWEST, "eager", "cpu").design(Subject(case)).whole()
    except (ArithmeticError, TypeError) as error:
        raise ParityError(f"{stock.loss} is not defined for {dict(case.options.own)}: {error}") from None


def _same_rank(stock: Stock, options: Options, prediction: Array, target: Array) -> tuple[Array, Array]:
    """Keras's classes and distances take (N,) beside (N,1) as a column, and drop any other spare last axis."""
    reconciles = stock.name.startswith("keras") and (options.entry == "class" or LOSSES[stock.loss].target == "values")
    longer = prediction if prediction.ndim > target.ndim else target
    if not reconciles or abs(prediction.ndim - target.ndim) != 1 or longer.shape[-1] != 1:
        return prediction, target
    if longer.ndim == 2:
        return prediction.reshape(-1, 1), target.reshape(-1, 1)
    return (prediction[..., 0], target) if longer is prediction else (prediction, target[..., 0])


def _same_shape(stock: Stock, prediction: Array, target: Array) -> tuple[Array, ...]:
    """The distances broadcast, so that in torch (N,) beside (N,1) pairs every prediction with every target."""
    if prediction.shape == target.shape:
        return prediction, target
    loss = LOSSES[stock.loss]
    first, second = (name if name in ("prediction", "target") else f"{name} input" for name in loss.inputs[:2])
    misfit = f"the {second} has shape {target.shape}, and the {first} {prediction.shape}"
    if stock.name.startswith("optax") or not (loss.target == "values" or loss.summed):
        raise ParityError(f"{misfit}, but expected needs them alike for {stock.name}")
    try:
        shape = np.broadcast_shapes(prediction.shape, target.shape)
    except ValueError:
        raise ParityError(misfit) from None
    if math.prod(shape) > prediction.size + MOST_BROADCAST:
        raise ParityError(f"{misfit}, which {stock.name} would broadcast to {shape}")
    return np.broadcast_arrays(prediction, target)


def _understood(candidates: list[Stock], keywords: Keywords) -> tuple[Stock, Options]:
    """The loss and the options that the keywords ask for. The adapter's own calls say what each keyword means."""
    name, base = candidates[0].name, candidates[0].bases[0]
    spelled = [each for stock in candidates for each in spellings(stock)]
    keras_class = name.startswith("keras") and base.entry == "class"
    known = {keyword for _, call in spelled for keyword in call} - {"where"}
    known |= {*["dtype"] * keras_class, *["axis"] * ("from_logits" in known), *_row(candidates[0]).keywords.values()}
    if unknown := keywords.keys() - known:
        takes = ", ".join(sorted(known)) or "no keywords"
        raise ParityError(f"{name} takes no {', '.join(sorted(unknown))} here: it takes {takes}")

    # A reduction that no call spells is the default.
    reductions = {call.get("reduction", "default").strip("'"): options.reduction for options, call in spelled}
    if keras_class:
        reductions |= {"sum_over_batch_size": "mean", "None": "none"}
    reduction = str(keywords.get("reduction", "default"))
    if "reduce_fn" in known:  # a function, or None
        reducer = keywords.get("reduce_fn", np.mean)
        reduction, reductions = getattr(reducer, "__name__", str(reducer)), {"None": "none", "sum": "sum"}
    require_known("reduction", [reduction], reductions := {"mean": "mean", **reductions})

    if not 0 <= (smoothing := keywords.get("label_smoothing", 0.0)) <= 1:
        raise ParityError("label_smoothing must be from 0 to 1")
    stock, form = _form(candidates, keywords)
    said = {option: keyword for option, keyword in _row(stock).keywords.items() if keyword in keywords}
    apart = ("axis", "pooled", *LOSSES[stock.loss].optional)
    for keyword in (keyword for option, keyword in said.items() if option not in apart):
        if as_array(keywords[keyword]).size != 1:
            raise ParityError(f"expected takes only one number as {keyword}")
    own = {option: _setting(keywords[keyword]) for option, keyword in said.items() if option not in apart}
    constant = own.get("constant")
    if constant is not None and not (constant > 0 or (constant == 0 and base.entry == "variant")):
        raise ParityError(f"{said['constant']} must be positive")
    if own.get("beta", 0) < 0 and stock.loss == "smooth_l1":
        raise ParityError("beta must not be negative")
    if own.get("distance") not in (distances := LOSSES[stock.loss].options.get("distance", [None])):
        raise ParityError(f"expected takes one of {', '.join(map(repr, distances))} as {said['distance']}")
    precision = "mixed" if keras_class and not keywords.get("dtype") else "plain"
    return stock, Options(form, base.entry, reductions[reduction], smoothing=smoothing, precision=precision).but(**own)


def _row(stock: Stock) -> Row:
    return ADAPTERS[stock.implementations[0]].row(Spec(stock.loss, "", stock.bases[0], "float32"))


def _setting(value: Any) -> Any:
    """A Python number for one of NumPy's or a tensor."""
    return value.item() if hasattr(value, "item") else value


def _form(candidates: list[Stock], keywords: Keywords) -> tuple[Stock, str]:
    """The form of prediction that the most keywords speak for, and none against."""
    fitting = {
        len(said): (stock, base.form)
        for stock in reversed(candidates)
        for base in reversed(stock.bases)
        if (said := _row(stock).forms[base.form]).items() <= keywords.items()
    }
    return fitting[max(fitting)]


def _labels(target: Array, shape: tuple[int, ...], ignore: int | None) -> Array:
    """For a prediction of this shape, classes last."""
    if target.shape != shape[:-1]:
        raise ParityError(f"the labels have shape {target.shape}, but the prediction calls for {shape[:-1]}")
    bad = target[(target != ignore) & ~((target >= 0) & (target < shape[-1]) & (target == np.round(target)))]
    if bad.size:
        raise ParityError(f"label {bad[0]} is not one of the {shape[-1]} classes")
    return target.astype(np.int64)


def _spread(array: Array, shape: tuple[int, ...], name: str) -> Array:
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ParityError(f"{name} has shape {array.shape}, which does not fit {shape}") from None
