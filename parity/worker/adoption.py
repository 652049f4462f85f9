"""Fits a user's function to the calls that are made of a stock one."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping
from inspect import Parameter
from typing import Any

import numpy as np

from .guest.on_triton import is_interpreting
from .kernel import ready_to_call
from .signatures import parameters_of


class NoSingleLoss(Exception):
    """The function's result is not one array, and the user has not said which part of it is the loss."""


def adopt(kernel: Any, stock: Any, inputs: int, pins: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The callable to use as `stock` is used, and the facts of its signature. Keywords of None stand for any."""
    defaults = {each.name: each.default for each in parameters_of(stock) if each.default is not Parameter.empty}
    bound = kernel.keywords if isinstance(kernel, functools.partial) else {}
    facts: dict[str, Any] = {"defaults": _written(defaults), "bound": _written(bound), "filled": {}, "made": ""}
    facts["interpreted"] = is_interpreting()
    inner = _unbound(kernel)
    if inspect.isclass(inner) and inspect.isclass(stock):
        taken, later = _keywords(kernel, 0), _keywords(_body(inner), 1 + inputs)
        keywords = None if taken is None else taken + (["sample_weight"] if later is None else later)
        return kernel, {**facts, "constructs": True, "module": hasattr(inner, "eval"), "keywords": keywords}
    if inspect.isclass(inner) and not hasattr(inner, "backward"):  # a module, whose constructor may take pins
        named = [each.name for each in parameters_of(inner)]
        given = {name: value for name, value in pins.items() if name in named}
        kernel = kernel(**given)
        facts["bound"] = {**_written(given), **facts["bound"]}
        facts["made"] = f"({', '.join(f'{name}={value!r}' for name, value in given.items())})"
    elif inspect.isclass(kernel):
        facts["made"] = ".apply"
    kernel = ready_to_call(kernel)
    # A parameter that has no default of its own gets the stock function's.
    required = [each.name for each in parameters_of(_body(kernel))[inputs:] if each.default is Parameter.empty]
    filled = {name: defaults[name] for name in required if name in defaults}
    facts.update(
        constructs=False,
        module=hasattr(kernel, "eval"),
        keywords=_keywords(_body(kernel), inputs),
        stock=_keywords(_body(stock), inputs),
        filled=_written(filled),
    )
    return kernel, facts


def loss_of(result: Any, output: int | str | None) -> Any:
    """The part of a function's result that is the loss."""
    if output is None and not _parts(result):
        return result
    if isinstance(result, Mapping) and output in result:
        return result[output]
    if isinstance(output, int) and isinstance(result, (tuple, list)) and -len(result) <= output < len(result):
        return result[output]
    if isinstance(output, str) and output in _fields(result):
        return getattr(result, output)
    raise NoSingleLoss(_advice(result, output))


def _fields(result: Any) -> list[str]:
    """Of a named tuple or a dataclass."""
    return list(getattr(result, "_fields", None) or getattr(result, "__dataclass_fields__", ()))


def _parts(result: Any) -> list[Any]:
    if isinstance(result, Mapping):
        return list(result)
    return _fields(result) or list(range(len(result) if isinstance(result, (tuple, list)) else 0))


def _advice(result: Any, output: int | str | None) -> str:
    returned = f"the function returns a {type(result).__name__}"
    if not (parts := _parts(result)):
        return f"{returned}, which has no part {output!r}"
    likely = "loss" if "loss" in parts else parts[0]
    lacking = "" if output is None else f", but no {output!r}"
    return (
        f"{returned} with the parts {', '.join(map(repr, parts))}{lacking}: "
        f"say which is the loss, as in output={likely!r} or --output {likely}"
    )


def _written(values: Mapping[str, Any]) -> dict[str, str]:
    """As source text. A NumPy scalar is written as the number that it holds."""
    return {name: repr(each.item() if isinstance(each, np.generic) else each) for name, each in values.items()}


def _unbound(kernel: Any) -> Any:
    return kernel.func if isinstance(kernel, functools.partial) else kernel


def _body(kernel: Any) -> Any:
    """What holds the signature: a torch module's is on `forward`."""
    if isinstance(kernel, functools.partial):
        return functools.partial(_body(kernel.func), *kernel.args, **kernel.keywords)
    return getattr(kernel, "forward", kernel.__call__ if inspect.isclass(kernel) else kernel)


def _keywords(function: Any, positional: int) -> list[str] | None:
    parameters = parameters_of(function)
    if any(each.kind is Parameter.VAR_KEYWORD for each in parameters):
        return None
    named = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    rest = [
        each for number, each in enumerate(parameters) if number >= positional or each.kind is Parameter.KEYWORD_ONLY
    ]
    return [each.name for each in rest if each.kind in named]
