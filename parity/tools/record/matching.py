"""Finds the options under which an adapter makes a recorded call. Its own call must then say the same."""

import ast
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from ...adapters import ADAPTERS
from ...adapters.base import Adapter
from ...cases import job_families, space
from ...cases.build import build
from ...cases.job_families import Size
from ...cases.shapes import axes
from ...errors import ParityError
from ...losses import LOSSES
from ...model.case import MASK, Options, Spec, has_labels
from ...model.formats import FORMATS
from ...model.versions import NEWEST
from ...worker.recorder.settings import UNKNOWN
from ..check.stock import Stock, arguments, stocks
from .job import Array, Call
from .reshaping import reshaped

OPEN_LENGTH = 32  # stands in for a length that tracing left open
WEIGHTS = {"weight": "weight", "sample_weight": "weight", "pos_weight": "pos_weight"}  # the inputs, by keyword
KEPT = "kept"  # the input that marks the rows whose labels count
_SHARED = {"ignore_index": "ignore", "ignore_class": "ignore", "label_smoothing": "smoothing"}  # options by keyword
# A file that was edited may spell out a default.
_DEFAULTS: dict[str, Any] = {
    "label_smoothing": 0,
    "from_logits": False,
    "log_target": False,
    "log_input": True,
    "axis": -1,
}
_DEFAULTS_OF: dict[str, dict[str, Any]] = {
    "torch": {"reduction": "mean", "ignore_index": -100},
    "keras": {"reduction": "sum_over_batch_size"},
}

Shape = tuple[int, ...]


class Unjudged(Exception):
    """The message says why, as a clause."""


class Match(NamedTuple):
    adapter: Adapter
    loss: str
    dtype: str
    options: list[Options]  # one for each kind of target that the call may have
    arrays: dict[str, Array]  # by the loss's names for its inputs, the prediction first
    caveats: tuple[str, ...] = ()  # how its checks depart from the call
    axes: tuple[str, ...] = ()  # their names in the recorded prediction, if it holds sequences

    @property
    def prediction(self) -> Array:
        return next(iter(self.arrays.values()))


def match(call: Call) -> Match:
    if call.unjudged:
        raise Unjudged(call.unjudged)
    try:
        candidates = stocks(call.function)
    except ParityError:
        raise Unjudged("loss-parity does not know this function") from None
    adapter = _adapter(call, candidates[0])
    call, caveats = reshaped(call)
    reasons = []
    for stock in candidates:
        try:
            found = _match_of(call, stock, adapter)
            return found._replace(caveats=(*caveats, *found.caveats))
        except Unjudged as reason:
            reasons.append(reason)
    raise reasons[0]


def _adapter(call: Call, stock: Stock) -> Adapter:
    name = f"keras-{call.backend}" if stock.name.startswith("keras") else stock.implementations[0]
    if name not in ADAPTERS:
        raise Unjudged(f"loss-parity does not run Keras on {call.backend}")
    adapter = ADAPTERS[name]
    if call.device not in adapter.devices:
        raise Unjudged(f"loss-parity does not run on the device {call.device}")
    if call.mode not in adapter.modes:
        raise Unjudged(f"{name} has no {call.mode} mode")
    return adapter


def _match_of(call: Call, stock: Stock, adapter: Adapter) -> Match:
    has_frames = LOSSES[stock.loss].has_frames
    if LOSSES[stock.loss].axes and not has_frames:
        raise Unjudged(f"its inputs differ in shape, so check it with --loss {stock.loss} and without --for")
    arrays = _named_arrays(call, stock, adapter)
    prediction = next(iter(arrays.values()))
    if prediction.dtype not in FORMATS:
        raise Unjudged(f"loss-parity has no cases in {prediction.dtype}")
    found = Match(adapter, stock.loss, prediction.dtype, [], arrays)
    if not 1 <= len(prediction.shape) <= 4 or not all(prediction.shape):
        raise Unjudged(f"loss-parity has no cases of the shape {list(prediction.shape)}")
    keywords = _keywords(call.options, stock, len(prediction.shape))
    ways = [
        options for options in _ways_to_call(call, stock, found, keywords) if _says(options, keywords, stock, found)
    ]
    if not ways:
        said = ", ".join(f"{keyword}={value!r}" for keyword, value in call.options.items())
        raise Unjudged(f"loss-parity has no case with {said or 'its options'} on {len(prediction.shape)} axes")
    if "weight" in arrays and arrays["weight"].name == MASK:
        ways = [_with_mask(options) for options in ways]
    fitting = _fitting_sequences(ways, found) if has_frames else _fitting(ways, found)
    if not fitting:
        told = ", ".join(f"{each.name} {each.dtype}{list(each.shape)}" for each in call.arrays)
        raise Unjudged(f"loss-parity has no case with such arrays: {told}")
    if has_frames:
        return _of_sequences(found._replace(options=fitting), call)
    return found._replace(options=[each for options in fitting for each in _activated(options, call, found)])


def _array_keywords(stock: Stock, adapter: Adapter) -> dict[str, str]:
    """The adapter's names for the arrays that a call can have besides its positional ones, by the recorded names."""
    row = adapter.row(Spec(stock.loss, "", stock.bases[0], "float32"))
    named = WEIGHTS | {row.keywords[name]: name for name in LOSSES[stock.loss].optional if name in row.keywords}
    if adapter.name == "optax" and has_labels(stock.loss, stock.bases[0]) and "ignore" in space.factors(stock.loss):
        return named | {"where": KEPT}
    return named | {MASK: "weight"} if adapter.takes_masks else named


def _named_arrays(call: Call, stock: Stock, adapter: Adapter) -> dict[str, Array]:
    taken, keywords = arguments(stock), _array_keywords(stock, adapter)
    by_position = [array for array in call.arrays if array.name not in keywords]
    by_keyword = {keywords[array.name]: array for array in call.arrays if array.name in keywords}
    if len(by_position) + len(by_keyword) < len(call.arrays):
        raise Unjudged("loss-parity has no case with both a mask and weights")
    if len(by_position) > len(taken):
        raise Unjudged(f"loss-parity has no case with an array as its {by_position[-1].name}")
    if len(by_position) < len(taken):
        raise Unjudged(f"it needs {len(taken)} arrays besides any weights")
    named = dict(zip(taken, by_position, strict=True))
    return {name: named[name] for name in LOSSES[stock.loss].inputs if name in named} | named | by_keyword


def _keywords(given: dict[str, Any], stock: Stock, rank: int) -> dict[str, Any]:
    """Those that are not at their defaults."""
    defaults = _DEFAULTS | _DEFAULTS_OF.get(stock.name.partition(".")[0], {})
    if LOSSES[stock.loss].pools:
        del defaults["axis"]
    keywords = {keyword: _plain(keyword, value, rank) for keyword, value in given.items()}
    return {keyword: value for keyword, value in keywords.items() if value != defaults.get(keyword)}


def _plain(keyword: str, value: Any, rank: int) -> Any:
    """One spelling for each axis, or set of axes."""
    listed = list(value) if isinstance(value, list | tuple) else [value]
    if keyword != "axis" or not all(type(each) is int and -rank <= each < rank for each in listed):
        return value
    positions = sorted(each % rank for each in listed)
    return -1 if positions == [rank - 1] else positions[0] if len(positions) == 1 else positions


def _ways_to_call(call: Call, stock: Stock, found: Match, keywords: dict[str, Any]) -> Iterator[Options]:
    """Every value of the options that are said by a word, with the call's own numbers."""
    factors, rank = space.factors(stock.loss), len(found.prediction.shape)
    layouts = [layout for layout in space.values(stock.loss, "layout") if axes(layout) == rank]
    layouts = ["matrix"] if LOSSES[stock.loss].has_frames else layouts
    numbers = _numbers(stock, found, keywords)
    numbers |= {name: True for name in LOSSES[stock.loss].optional if name in found.arrays}
    is_keras_class = stock.name.startswith("keras") and stock.bases[0].entry == "class"
    is_mixed = "dtype" not in keywords if is_keras_class else call.autocast and stock.name.startswith("torch")
    is_mixed &= found.dtype in (space.PRECISION_DTYPES["mixed"] if is_keras_class else space.HALF)
    for base, reduction, layout, pool in product(
        stock.bases, factors["reduction"], layouts, factors.get("pool", ["row"])
    ):
        options = base.but(reduction=reduction, layout=layout, pool=pool, precision="mixed" if is_mixed else "plain")
        options = options.but(pos_weight="pos_weight" in found.arrays, **numbers)
        yield from _with_padding(options, stock, found)


def _numbers(stock: Stock, found: Match, keywords: dict[str, Any]) -> dict[str, Any]:
    """The options that the keywords give a value of their own."""
    row = found.adapter.row(Spec(stock.loss, "", stock.bases[0], "float32"))
    named = _SHARED | {keyword: option for option, keyword in row.keywords.items() if keyword != "axis"}
    numbers = {}
    for keyword in filter(named.__contains__, keywords):
        if not job_families.may_be(stock.loss, named[keyword], keywords[keyword]):
            raise Unjudged(f"loss-parity has no case with {keyword}={keywords[keyword]!r}")
        numbers[named[keyword]] = keywords[keyword]
    # Keras may refuse 2 where it takes 2.0. torch turns one into the other.
    floats = [name for name in numbers if not any(type(each) is int for each in space.values(stock.loss, name))]
    floats = [name for name in floats if type(numbers[name]) in (int, float)]
    are_whole = floats and all(type(numbers[name]) is int for name in floats)
    numbers |= {name: float(numbers[name]) for name in floats}
    return numbers | {"typed": "int"} if are_whole and not stock.name.startswith("torch") else numbers


def _with_padding(options: Options, stock: Stock, found: Match) -> list[Options]:
    """torch ignores the label -100 without being told to. The rows that optax's `where` drops hold that, or a class."""
    if options.ignore is not None or not has_labels(stock.loss, options) or "ignore" not in space.factors(stock.loss):
        return [options]
    labels = found.arrays["target"].range
    padded = [options.but(ignore=-100)] * (labels is None or labels[0] < 0)
    if KEPT in found.arrays:
        return [options.but(ignore=0), *padded]
    return padded if padded and stock.name.startswith("torch") else [options]


def _with_mask(options: Options) -> Options:
    """Keras's mask is a weight of 0 or 1 for each row, and each of its means divides by the sum of those."""
    if options.typed != "usual" or options.reduction not in ("none", "sum", "mean"):
        raise Unjudged("loss-parity has no case with a mask and such options")
    return options.but(typed=MASK, weights="row", reduction="weighted_mean" if options.mean else options.reduction)


def _says(options: Options, keywords: dict[str, Any], stock: Stock, found: Match) -> bool:
    """Whether the adapter hands the arrays straight to the recorded function, with just the recorded keywords."""
    spec = Spec(stock.loss, "", options, found.dtype)
    if not space.coherent(stock.loss, options) or found.adapter.unsupported(spec, NEWEST):
        return False
    call = found.adapter.call(spec)
    if call.name != stock.name or call.part or not all(each.isidentifier() for each in call.arguments):
        return False
    arrays = _array_keywords(stock, found.adapter)
    try:
        said = {keyword: ast.literal_eval(text) for keyword, text in call.settings.items() if keyword not in arrays}
    except ValueError:
        return False
    return _keywords(said, stock, len(found.prediction.shape)) == keywords


def _fitting(ways: list[Options], found: Match) -> list[Options]:
    """For each kind of target and padding, the first options under which the arrays are like the recorded ones."""
    fitting: dict[tuple[str, int | None], Options] = {}
    candidates = [each for options in ways for each in _with_each_kind_of_array(options, found)]
    for is_strict, options in product((True, False), candidates):
        if (options.target, options.ignore) not in fitting and _has_the_arrays(options, found, is_strict):
            fitting[options.target, options.ignore] = options
    target = found.arrays.get("target")
    is_hard = target and (target.whole or target.dtype not in FORMATS)
    hard = [options for options in fitting.values() if options.target != "soft"]
    return hard if is_hard and {"hard", "one_hot"} & {options.target for options in hard} else list(fitting.values())


def _fitting_sequences(ways: list[Options], found: Match) -> list[Options]:
    """torch also takes all targets in one vector. The lengths have fitted, or the script would have failed."""
    options, target, weight = ways[0], found.arrays["target"], found.arrays.get("weight")
    if len(target.shape) == 1 and found.adapter.name == "torch":
        options = options.but(entry="variant")
    elif len(target.shape) != 2:
        return []
    if weight:
        options = options.but(weights="row" if weight.shape else "scalar")
    return [options] * (len(found.prediction.shape) == 3 and options.typed != MASK)


def _of_sequences(found: Match, call: Call) -> Match:
    dtype, tried = found.arrays["target"].dtype, found.adapter.label_dtype
    if (found.adapter.name, call.device, dtype) == ("torch", "cuda", "int32"):
        raise Unjudged("int32 targets may send it to cuDNN, for which loss-parity has no case")
    caveats = [f"its {dtype} labels were tried as {tried}"] * (dtype != tried)
    (options,) = found.options
    if options.entry == "variant":
        caveats.append("it was tried as torch.nn.functional.ctc_loss, with lists of lengths")
    axes = LOSSES[found.loss].forms[options.form].prediction.axes
    if call.activated and options.form == "log_probs" and found.dtype not in space.HALF:
        options = options.but(form="logits")  # which the adapter's call takes through a log-softmax
    return found._replace(options=[options], caveats=tuple(caveats), axes=axes)


def _with_each_kind_of_array(options: Options, found: Match) -> Iterator[Options]:
    loss, factors = found.loss, space.factors(found.loss)
    varied: dict[str, Any] = {
        name: factors[name] for name in ("column", "target_dtype", "variances") if name in factors
    }
    varied["wide"] = ("none", "targets", "weights")
    # Keras has no class weights: `fit` makes them into a weight for each row.
    if "weight" in found.arrays and options.typed != MASK:
        is_by_sample = found.arrays["weight"].name == "sample_weight"
        kinds = (kind for kind in space.values(loss, "weights") if kind != "none")
        varied["weights"] = [kind for kind in kinds if not (is_by_sample and kind == "class")]
    for values in product(*varied.values()):
        each = options.but(**dict(zip(varied, values, strict=True)))
        usable = space.coherent(loss, each) and found.dtype in space.dtypes(each)
        if usable and not found.adapter.unsupported(Spec(loss, "", each, found.dtype), NEWEST):
            yield each


def _has_the_arrays(options: Options, found: Match, is_strict: bool) -> bool:
    """It builds a miniature, in which lengths that were equal still are."""
    shapes = _known_shapes(found.arrays)
    lengths = sorted({length for shape in shapes.values() for length in shape} - {1})
    small = {name: tuple(lengths.index(n) + 2 if n != 1 else 1 for n in shape) for name, shape in shapes.items()}
    family = job_families.name_of("ordinary", Size(drawn_shape(next(iter(small.values())), found.loss, options)))
    if not job_families.can_lay_out(family, found.loss, options):
        return False
    inputs = found.adapter.inputs(build(Spec(found.loss, job_families.add(family), options, found.dtype)))
    if inputs.keys() != found.arrays.keys():
        return False
    for name, (array, dtype) in inputs.items():
        is_one_number = name == "pos_weight" and set(small[name]) <= {1}  # which is the simpler case of one a column
        if array.shape != small[name] and not is_one_number:
            return False
        if dtype != found.arrays[name].dtype and (is_strict or not _is_cast(name, dtype, options, found)):
            return False
    return True


def _is_cast(name: str, dtype: str, options: Options, found: Match) -> bool:
    """Whether the framework gives this input one dtype, whichever of the two it comes in."""
    if found.adapter.backend == "jax" and {dtype, found.arrays[name].dtype} == {"int32", "int64"}:
        return True
    if options.precision == "mixed" and options.wide == "targets" and name in WEIGHTS:
        return found.arrays[name].dtype == "float32"  # a case has wide targets or wide weights, and autocast widens all
    return found.adapter.name.startswith("keras") and options.entry == "class"


def _known_shapes(arrays: dict[str, Array]) -> dict[str, Shape]:
    """An open length is taken from another array's axis, if any has it."""
    known = {axis: n for array in arrays.values() for axis, n in enumerate(array.shape) if n not in (UNKNOWN, 1)}
    return {
        name: tuple(known.get(axis, OPEN_LENGTH) if n == UNKNOWN else n for axis, n in enumerate(array.shape))
        for name, array in arrays.items()
    }


def shapes_of(found: Match) -> list[Shape]:
    """The prediction's in the largest call, and then in any smaller one."""
    smallest = found.prediction.smallest
    shapes = [next(iter(_known_shapes(found.arrays).values())), *[smallest] * bool(smallest and all(smallest))]
    return [tuple(OPEN_LENGTH if n == UNKNOWN else n for n in shape) for shape in shapes if shape]


def drawn_shape(shape: Shape, loss: str, options: Options) -> Shape:
    """With the classes last. The elements of a vector become rows where they can, since families vary by row."""
    lengths = list(shape)
    lengths.append(lengths.pop(options.axis))
    is_column = options.layout == "vector" and options.weights in ("none", "scalar")
    is_column = is_column and job_families.can_lay_out(job_families.name_of("", Size((*shape, 1))), loss, options)
    return (*lengths, 1) if is_column else tuple(lengths)


def _activated(options: Options, call: Call, found: Match) -> list[Options]:
    """On TensorFlow, Keras goes back from an activation's output to its logits."""
    activation = "softmax" if LOSSES[found.loss].over_classes else "sigmoid"
    through = options.but(activation=activation)
    if not (call.activated and options.form == "probs" and activation in space.values(found.loss, "activation")):
        return [options]
    is_possible = space.coherent(found.loss, through) and found.dtype in space.dtypes(through)
    if not is_possible:
        return [options]
    return [through] if call.backend == "tensorflow" else [through, options]
