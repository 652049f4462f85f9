"""Reads the text of a call into a stock function's name and its arguments. Nothing in the text is evaluated."""

import ast
import re
from contextlib import suppress
from inspect import Signature
from typing import NamedTuple

from ...errors import ParityError, require_known
from ..check import stock
from .signatures import CALLS, KERAS_CLASSES, SIGNATURES, signature

EXAMPLE = "'torch.nn.CrossEntropyLoss(weight=w, label_smoothing=0.1)'"
_SPELLINGS = {
    r"^tensorflow\.": "tf.",
    r"^(F|functional|nn\.functional)\.": "torch.nn.functional.",
    r"^nn\.(?=[A-Z])": "torch.nn.",
    r"^(tf\.keras|tf)\.losses\.": "keras.losses.",
}
_KERAS_ABBREVIATIONS = {
    "mse": "mean_squared_error",
    "mae": "mean_absolute_error",
    "msle": "mean_squared_logarithmic_error",
    "mape": "mean_absolute_percentage_error",
    "kld": "kl_divergence",
    "logcosh": "log_cosh",
}
_REDUCER = re.compile(r"(?:(?:torch|jnp|jax\.numpy|np|(?:keras\.)?ops)\.|tf\.(?:math\.)?reduce_)(mean|sum)")


class Arguments(NamedTuple):
    """Those of one pair of parentheses, by parameter."""

    given: dict[str, ast.expr]
    positional: int  # how many of them came by position


class Parsed(NamedTuple):
    name: str
    constructor: Arguments | None  # None for a function
    call: Arguments  # empty if the text does not call the function or the instance
    outer: str  # "mean" or "sum", if the text takes that of the result
    on_tensorflow: bool  # whether it was spelled as `tf.keras`

    @property
    def given(self) -> dict[str, ast.expr]:
        return self.call.given | (self.constructor.given if self.constructor else {})

    @property
    def call_signature(self) -> Signature:
        return CALLS[self.name] if self.constructor else SIGNATURES[self.name]


def parse(text: str) -> Parsed:
    node, outer = _without_reduction(_expression(text))
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        node = _as_compile_takes(node.value)
    calls: list[ast.Call] = []
    while isinstance(node, ast.Call):
        calls.insert(0, node)
        node = node.func
    if not (typed := dotted(node)):
        if inner := _loss_within(node):
            raise ParityError(f"translate {inner!r} alone, and then do to `loss` what the rest of the text does")
        raise ParityError(f"cannot read {text!r} as one call of a stock loss, such as {EXAMPLE}")
    name = _full_name(typed)
    if name not in SIGNATURES:
        raise Untranslated(name)
    if len(calls) > 1 + (name in CALLS):
        raise ParityError(f"{name} is called once too often in {text!r}")
    constructor = _bound(name, SIGNATURES[name], calls.pop(0) if calls else None) if name in CALLS else None
    call = _bound(name, CALLS.get(name, SIGNATURES[name]), calls[0] if calls else None)
    return Parsed(name, constructor, call, outer, typed.startswith(("tf.", "tensorflow.")))


class Untranslated(Exception):
    """A stock loss that only its own framework has. The message is its name."""


def dotted(node: ast.expr) -> str:
    """Empty unless it is a name such as `a.b.c`."""
    if isinstance(node, ast.Attribute):
        return (owner := dotted(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def smoothing_of(node: ast.expr) -> dict[str, ast.expr] | None:
    """The arguments, if it calls optax's `smooth_labels`."""
    if not (isinstance(node, ast.Call) and re.fullmatch(r"(optax\.)?(losses\.)?smooth_labels", dotted(node.func))):
        return None
    return _bound("optax.smooth_labels", signature("labels, alpha, *, axis=-1"), node).given


def _expression(text: str) -> ast.expr:
    """An assignment counts as its right side, and a `return` as its value."""
    try:
        statements = ast.parse(text.strip()).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ParityError(f"cannot read {text!r} as Python: {getattr(error, 'msg', error)}") from None
    match statements:
        case [ast.Expr(value=value) | ast.Assign(value=value) | ast.Return(value=ast.expr() as value)]:
            return value
    raise ParityError(f"give one call of a stock loss, such as {EXAMPLE}")


def _loss_within(node: ast.expr) -> str:
    """The first call of a stock loss in a longer expression, with any mean or sum of it. Empty if there is none."""
    for part in ast.walk(node):
        if isinstance(part, ast.Call):
            with suppress(ParityError):
                function = _without_reduction(part)[0]
                while isinstance(function, ast.Call):
                    function = function.func
                if _full_name(dotted(function)) in SIGNATURES:
                    return ast.unparse(part)
    return ""


def _without_reduction(node: ast.expr) -> tuple[ast.expr, str]:
    if isinstance(node, ast.Call):
        function = node.func
        is_method = isinstance(function, ast.Attribute) and isinstance(function.value, ast.Call)
        if isinstance(function, ast.Attribute) and is_method and function.attr in ("mean", "sum"):
            inner, reduction, others = function.value, function.attr, node.args
        elif (reducer := _REDUCER.fullmatch(dotted(function))) and node.args:
            inner, reduction, others = node.args[0], reducer[1], node.args[1:]
        else:
            return node, ""
        if others or node.keywords:
            raise ParityError(f"only a {reduction} of all the terms can be translated: leave it out of the call")
        return inner, reduction
    return node, ""


def _as_compile_takes(name: str) -> ast.expr:
    """Keras's `compile(loss="mse")` reduces as the class does."""
    function = _KERAS_ABBREVIATIONS.get(name.lower(), name)
    require_known("Keras loss", [function], KERAS_CLASSES)
    return ast.parse(f"keras.losses.{KERAS_CLASSES[function]}", mode="eval").body


def _full_name(typed: str) -> str:
    name, known = typed, [*stock.names(), *SIGNATURES]
    for pattern, spelling in _SPELLINGS.items():
        name = re.sub(pattern, spelling, name)
    module, _, last = name.rpartition(".")
    if module == "keras.losses":
        name = f"{module}.{_KERAS_ABBREVIATIONS.get(last.lower(), last)}"
    if module in ("optax", "optax.losses"):
        name = next((each for each in (f"optax.{last}", f"optax.losses.{last}") if each in known), name)
    if name not in known and module in ("", "losses", "nn"):
        fitting = sorted({each for each in known if _with_losses(each).endswith(f".{name}")})
        if len(fitting) > 1:
            raise ParityError(f"{typed} may be {' or '.join(fitting)}: give its full name")
        name = fitting[0] if fitting else name
    require_known("stock loss", [name], dict.fromkeys(known))
    return name


def _with_losses(name: str) -> str:
    return re.sub(r"^optax\.(?!losses\.)", "optax.losses.", name)


def _bound(name: str, parameters: Signature, call: ast.Call | None) -> Arguments:
    """The arrays may be left out, but only all together."""
    if call is None:
        return Arguments({}, 0)
    keywords = {each.arg: each.value for each in call.keywords if each.arg}
    if len(keywords) < len(call.keywords) or any(isinstance(each, ast.Starred) for each in call.args):
        raise ParityError(f"write each argument of {name} out once: `*` and `**` hide what they hold")
    if unknown := [keyword for keyword in keywords if keyword not in parameters.parameters]:
        hint = ". For `fit(class_weight=...)`, see docs/porting.md" * (unknown[0] == "class_weight")
        taken = ", ".join(parameters.parameters)
        raise ParityError(f"cannot translate the argument {unknown[0]} of {name}, which takes {taken}{hint}")
    try:
        bound = parameters.bind_partial(*call.args, **keywords)
        if next(iter(parameters.parameters)) in bound.arguments:
            parameters.bind(*call.args, **keywords)
    except TypeError as error:
        raise ParityError(f"{name}: {error}") from None
    return Arguments(dict(bound.arguments), len(call.args))
