"""Recognises a stock function that is given as an object. It looks only in frameworks that are already imported."""

import sys
from collections.abc import Mapping
from functools import partial, reduce
from typing import Any

from ...errors import ParityError
from ...worker.signatures import parameters_of
from .stock import names

_NOT_OPTIONS = ("name", "fn", "size_average", "reduce")  # torch turns the last two into `reduction`


def stock_name(like: object) -> str | None:
    """The name of a stock function or class, also from a partial or an instance of it. `pins_of` has their options."""
    inner = like.func if isinstance(like, partial) else like
    for name in names():
        if (stock := _imported(name)) is not None and (inner is stock or type(inner) is stock):
            return name
    return None


def pins_of(like: Any, pins: Mapping[str, Any]) -> dict[str, Any]:
    """The user's pins, with the options that a partial binds or that an instance was built with."""
    if isinstance(like, partial):
        if like.args:
            raise ParityError("`like` is a partial with positional arguments: bind the options by keyword")
        return _joined(pins_of(like.func, pins), like.keywords)
    if isinstance(like, str) or type(like) is not _imported(stock_name(like) or ""):
        return dict(pins)
    if hasattr(like, "get_config"):
        options = like.get_config() | {"dtype": getattr(like, "dtype", "float32")}
        options = {name: value for name, value in options.items() if (name, value) != ("dtype", "float32")}
    else:
        keywords = [each.name for each in parameters_of(type(like)) if each.name not in _NOT_OPTIONS]
        if unread := [name for name in keywords if not hasattr(like, name)]:
            raise ParityError(f"`like` is an instance whose {unread[0]} cannot be read: give its class, and `pin`")
        options = {name: getattr(like, name) for name in keywords}
        if _is_default_distance(options.get("distance_function")):
            options["distance_function"] = None
    return _joined(pins, {name: value for name, value in options.items() if name not in _NOT_OPTIONS})


def _is_default_distance(distance: Any) -> bool:
    """torch's triplet class makes this module when it is given no distance."""
    default = _imported("torch.nn.PairwiseDistance")
    return type(distance) is default and vars(distance) == vars(default())


def _joined(pins: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    for keyword in pins.keys() & options.keys():
        if repr(pins[keyword]) != repr(options[keyword]):
            raise ParityError(f"{keyword} is pinned to {pins[keyword]!r}, but `like` has {options[keyword]!r}")
    return {**options, **pins}


def _imported(name: str) -> Any:
    package, *path = name.split(".")
    module = sys.modules.get("tensorflow" if package == "tf" else package)
    return reduce(lambda holder, attribute: getattr(holder, attribute, None), path, module)
