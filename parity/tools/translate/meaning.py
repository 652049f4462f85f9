"""What a parsed call computes, as a loss with options, and what the translation calls each array and number."""

import ast
import builtins
import math
from dataclasses import dataclass, field
from inspect import Parameter
from typing import Any, NamedTuple

from ...adapters import ADAPTERS
from ...adapters.base import Adapter, written
from ...cases import space
from ...errors import ParityError
from ...losses import LOSSES
from ...losses.loss import Per
from ...model.case import Options, Spec, has_labels
from ..check import stock
from .parsing import Arguments, Parsed, dotted, smoothing_of
from .signatures import CALLS, SIGNATURES

RESERVED = frozenset({"torch", "F", "keras", "ops", "jax", "jnp", "optax", "math", "len", "range", "tuple", "float"})
_WEIGHTS = {"weight": "weight", "sample_weight": "weight", "pos_weight": "pos_weight"}
_SHARED = {"ignore_index": "ignore", "ignore_class": "ignore", "label_smoothing": "smoothing"}
_FORMS = ("from_logits", "log_input", "logits_time_major", "apply_sigmoid")  # these say what the prediction is
_FITTING_FUNCTIONS = ("mse", "msle", "l1", "mape", "huber", "log_cosh")
_WHOLE = ("ignore", "blank")
_TORCH_REDUCTIONS = {"none": "none", "sum": "sum", "mean": "mean"}
_KERAS_REDUCTIONS = _TORCH_REDUCTIONS | {
    "sum_over_batch_size": "mean",
    "auto": "mean",
    "mean_with_sample_weight": "weighted_mean",
}


class Symbol(NamedTuple):
    """An array or a number that the translation takes by name."""

    name: str
    stands_for: str = ""  # the text of the argument, if that was more than this name
    tried: float | None = None  # for a number, the value with which it is verified


@dataclass
class Meaning:
    name: str
    adapter: Adapter
    loss: str
    options: Options  # with the values that stand in for symbols
    outer: str  # "mean" or "sum" of an unreduced result
    axis: Any = -1
    symbols: dict[str, Symbol] = field(default_factory=dict)  # by the adapter's name for the input or option
    values: dict[str, Any] = field(default_factory=dict)  # of the other options, even those at their defaults
    original: str = ""  # the call, of the adapter's inputs and of literals alone

    @property
    def framework(self) -> str:
        return self.name.partition(".")[0]

    @property
    def labelled(self) -> bool:
        return has_labels(self.loss, self.options)

    @property
    def fits_target(self) -> bool:
        """Whether Keras adds or drops a last axis of 1 so that the target fits, as (N,) does (N,1)."""
        if self.framework != "keras":
            return False
        if self.labelled:
            return self.axis == -1
        if self.name in CALLS:
            return LOSSES[self.loss].per is Per.ELEMENT or bool(LOSSES[self.loss].pools)
        return self.loss in _FITTING_FUNCTIONS

    def code(self, name: str) -> str:
        """For an input or option. Empty if the call has none, or it is None."""
        if name in self.symbols:
            return self.symbols[name].name
        return "" if self.values.get(name) is None else repr(self.values[name])


def meaning_of(parsed: Parsed, backend: str, soft_targets: bool) -> Meaning:
    return _Reader(parsed, backend, soft_targets).meaning


class _Reader:
    """Takes the arguments one by one. One that nothing takes is an error."""

    def __init__(self, parsed: Parsed, backend: str, soft_targets: bool) -> None:
        self.parsed, self.unread = parsed, dict(parsed.given)
        parameters = {**SIGNATURES[parsed.name].parameters, **parsed.call_signature.parameters}
        self.defaults = {name: each.default for name, each in parameters.items() if each.default is not Parameter.empty}
        self.passed: dict[str, str] = {}  # by parameter, what the original is run with
        self.taken = {node.id for each in self.unread.values() for node in ast.walk(each) if isinstance(node, ast.Name)}
        chosen, self.meaning = self._loss(backend, soft_targets)
        self._arrays(chosen)
        self._numbers()
        self._axis()
        self._reduction()
        self._without_effect()
        self.meaning.original = self._original()

    def _loss(self, backend: str, soft_targets: bool) -> tuple[stock.Stock, Meaning]:
        name = self.parsed.name
        flags = {each: self._flag(each) for each in _FORMS if each in self.defaults}
        keywords = {each: repr(value) for each, value in flags.items() if value != self.defaults[each]}
        has_logarithms = self._flag("log_target") if "log_target" in self.defaults else "log_targets" in name
        for each in stock.stocks(name):
            adapter = ADAPTERS[f"keras-{backend}" if name.startswith("keras") else each.implementations[0]]
            for base in each.bases:
                if adapter.form_keywords(Spec(each.loss, "", base, "float32")) != keywords:
                    continue
                if (base.target == "log") != has_logarithms:
                    continue
                if soft_targets and has_labels(each.loss, base):
                    continue
                return each, Meaning(name, adapter, each.loss, base, self.parsed.outer)
        if soft_targets:
            raise ParityError(f"{name} takes class numbers, so --soft-targets does not apply")
        raise ParityError(f"cannot translate {name} with {written('', (), keywords)[1:-1]}")

    def _arrays(self, chosen: stock.Stock) -> None:
        meaning, loss = self.meaning, LOSSES[self.meaning.loss]
        required = [name for name in self.parsed.call_signature.parameters if name not in self.defaults]
        for parameter, role in zip(required, stock.arguments(chosen), strict=False):
            node, wrapper = self.unread.pop(parameter, None), "{}"
            is_smoothable = role == "target" and meaning.framework == "optax" and "smoothing" in loss.options
            if node and is_smoothable and loss.over_classes and (parts := smoothing_of(node)):
                node, wrapper = parts["labels"], self._smoothing(parts)
            meaning.symbols[role] = self._symbol(node, self._usual_name(role))
            self.passed[parameter] = wrapper.format(role)
        for parameter, role in _WEIGHTS.items():
            if parameter in self.unread and _literal(self.unread[parameter]) is None:
                self.passed[parameter] = "None"
                del self.unread[parameter]
            elif parameter in self.unread or parameter in required:
                meaning.symbols[role] = self._symbol(self.unread.pop(parameter, None), parameter)
                self.passed[parameter] = role
        weights = "row" if meaning.framework == "keras" else "element" if loss.per is Per.ELEMENT else "class"
        weights = weights if "weight" in meaning.symbols else "none"
        meaning.options = meaning.options.but(weights=weights, pos_weight="pos_weight" in meaning.symbols)

    def _smoothing(self, given: dict[str, ast.expr]) -> str:
        """The call of `smooth_labels`, with a gap for the labels. It has an axis of its own."""
        own, of_loss = (_literal(each["axis"]) if "axis" in each else -1 for each in (given, self.parsed.given))
        if own != of_loss:
            raise ParityError(
                "smooth_labels counts the classes along another axis than the loss does: give both the same `axis`"
            )
        amount = self._number("smoothing", "alpha", given["alpha"])
        return written("optax.smooth_labels", ("{}", repr(amount)), {} if own == -1 else {"axis": repr(own)})

    def _usual_name(self, role: str) -> str:
        if role == "prediction":
            return self.meaning.options.form if self.meaning.options.form.endswith(("logits", "probs")) else role
        return "labels" if role == "target" and self.meaning.labelled else role

    def _numbers(self) -> None:
        meaning = self.meaning
        row = meaning.adapter.row(Spec(meaning.loss, "", meaning.options, "float32"))
        own = {keyword: option for option, keyword in row.keywords.items() if option not in ("axis", "where")}
        for keyword, option in (_SHARED | own).items():
            if keyword not in self.defaults:
                continue
            default = self.defaults[keyword]
            if isinstance(default, bool):
                meaning.values[option] = self._flag(keyword)
                meaning.options = meaning.options.but(**{option: meaning.values[option] or None})
            elif keyword not in self.unread:
                meaning.values[option] = default
            elif default is None and _literal(self.unread[keyword]) is None:
                meaning.values[option] = self._literal(keyword)
            else:
                self.passed[keyword] = repr(self._number(option, keyword, self.unread.pop(keyword)))
        if meaning.labelled and "ignore" not in meaning.symbols:
            meaning.options = meaning.options.but(ignore=meaning.values.get("ignore"))
        elif not meaning.labelled and meaning.options.ignore not in (None, -100):
            raise ParityError("ignore_index is for class numbers, so it cannot go with --soft-targets")
        elif not meaning.labelled:
            meaning.values["ignore"], meaning.options = None, meaning.options.but(ignore=None)

    def _number(self, option: str, keyword: str, node: ast.expr) -> float:
        """Returns the value with which it is verified."""
        meaning, value = self.meaning, _literal(node)
        if value is _NOT_LITERAL:
            value = -1 if option == "ignore" else max(filter(None, space.factors(meaning.loss)[option]))
            meaning.symbols[option] = self._symbol(node, keyword)._replace(tried=value)
        elif type(value) not in ((int,) if option in _WHOLE else (int, float)) or not abs(value) < 2**31:
            kind = "a whole number" if option in _WHOLE else "a number"
            raise ParityError(f"{keyword} must be {kind} of usual size, or a name, and not {ast.unparse(node)}")
        elif not _LEAST.get(option, 0) <= value <= _MOST.get(option, math.inf):
            raise ParityError(f"cannot translate {keyword}={value}, which is out of its range")
        else:
            meaning.values[option] = value
        is_whole = option in (*_WHOLE, "p") and value == int(value)
        meaning.options = meaning.options.but(**{option: int(value) if is_whole else float(value)})
        return value

    def _axis(self) -> None:
        meaning = self.meaning
        if keyword := next((each for each in ("axis", "dim") if each in self.defaults), ""):
            axis = self._literal(keyword)
            meaning.axis = tuple(axis) if isinstance(axis, list) else axis
        elif meaning.framework == "torch" and LOSSES[meaning.loss].over_classes:
            meaning.axis = 1

    def _reduction(self) -> None:
        meaning = self.meaning
        if "reduction" not in self.defaults:
            return
        known = _KERAS_REDUCTIONS if meaning.framework == "keras" else _TORCH_REDUCTIONS
        known = known | {"batchmean": "count_mean"} if "log_target" in self.defaults else known
        owner, _, member = dotted(self.unread.get("reduction", ast.Constant(None))).rpartition(".")
        if owner.endswith("Reduction"):  # as Keras 2 spells it
            self.unread["reduction"] = ast.Constant(member.lower())
        said = self._literal("reduction")
        said = "none" if said is None and meaning.framework == "keras" else said
        if not isinstance(said, str) or said not in known:
            raise ParityError(f"{meaning.name} has no reduction {said!r}: choose from {', '.join(known)}")
        if said == "auto":
            self.passed["reduction"] = repr(self.defaults["reduction"])
        reduction = known[said]
        if "reduce" in self.defaults:  # these two take the place of `reduction`
            reduces, averages = self._flag("reduce"), self._flag("size_average")
            if (reduces, averages) != (None, None):
                reduction = "none" if reduces is False else "sum" if averages is False else "mean"
        meaning.options = meaning.options.but(reduction=reduction)
        meaning.outer = meaning.outer if reduction == "none" else ""

    def _without_effect(self) -> None:
        """A name only labels the operation."""
        for parameter, node in self.unread.items():
            is_default = _literal(node) is None and self.defaults.get(parameter) is None
            if not (is_default or parameter == "name" or (parameter, _literal(node)) == ("dtype", "float32")):
                raise ParityError(
                    f"cannot translate the argument {parameter}={ast.unparse(node)} of {self.parsed.name}"
                )
            self.passed[parameter] = "None"

    def _original(self) -> str:
        """With each argument where it was given, so that the framework decides what a position means."""

        def called(function: str, arguments: Arguments, parameters: list[str]) -> str:
            first, others = parameters[: arguments.positional], parameters[arguments.positional :]
            by_name = {name: self.passed[name] for name in others if name in self.passed}
            return written(function, tuple(self.passed[name] for name in first), by_name)

        parsed, function = self.parsed, self.parsed.name
        if parsed.constructor:
            function = called(function, parsed.constructor, list(SIGNATURES[parsed.name].parameters))
        parameters = list(parsed.call_signature.parameters)
        call = (
            parsed.call
            if parsed.call.given
            else Arguments({}, len(parameters) - len(self.defaults.keys() & parameters))
        )
        code = called(function, call, parameters)
        if not (outer := self.meaning.outer):
            return code
        reducer = {"keras": f"keras.ops.{outer}", "tf": f"tf.reduce_{outer}"}.get(self.meaning.framework)
        return f"{reducer}({code})" if reducer else f"{code}.{outer}()"

    def _literal(self, keyword: str) -> Any:
        """The value of an argument that decides which code is written."""
        if keyword not in self.unread:
            return self.defaults[keyword]
        node = self.unread.pop(keyword)
        if (value := _literal(node)) is _NOT_LITERAL:
            raise ParityError(
                f"the translation depends on {keyword}, so write its value in place of {ast.unparse(node)}"
            )
        self.passed[keyword] = repr(value)
        return value

    def _flag(self, keyword: str) -> bool | None:
        value = self._literal(keyword)
        if not isinstance(value, bool) and value is not self.defaults[keyword]:
            raise ParityError(f"{keyword} must be True or False, and not {value!r}")
        return value

    def _symbol(self, node: ast.expr | None, usual: str) -> Symbol:
        used = {each.name for each in self.meaning.symbols.values()}
        if isinstance(node, ast.Name) and node.id not in RESERVED | used:
            return Symbol(node.id)
        is_left_out = node is None or (isinstance(node, ast.Constant) and node.value is ...)
        return Symbol(unused(usual, used | self.taken), "" if node is None or is_left_out else ast.unparse(node))


_NOT_LITERAL = object()
_LEAST = {"ignore": -math.inf, "log_zero": -math.inf, "margin": -math.inf, "p": 1, "blank": -1}  # otherwise 0
_MOST = {"smoothing": 1, "log_zero": 0, "blank": 4096}


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except ValueError, TypeError:
        return _NOT_LITERAL


def unused(name: str, taken: set[str]) -> str:
    while name in taken or hasattr(builtins, name):
        name += "_"
    return name
