"""Which of a user's arrays is which input of the loss, and the loss's own options."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...errors import ParityError, require_known
from ...losses import LOSSES
from ...losses.loss import Loss
from ...model.case import SHARED, Setting
from .given import PREDICTIONS, TARGETS, WEIGHTS, Given, as_given

_ALSO_CALLED = {
    "prediction": ("predictions", "logits", "log_probs", "probs", "y_pred"),
    "target": ("targets", "labels", "y_true"),
    "weight": ("weights",),
}


class Inputs(NamedTuple):
    arrays: dict[str, Given]  # by the loss's names, in its order
    weight: Given | None
    unread: list[str]  # the names of other arrays that came with them


def inputs_of(name: str | None, arrays: Sequence[Any], weight: Any) -> Inputs:
    """`arrays` are in the loss's order, or else one mapping that names them."""
    require_known("loss", [name] if name else [], LOSSES)
    loss, unread = LOSSES[name or "mse"], []
    if isinstance(arrays[0], Mapping):
        if len(arrays) > 1:
            raise ParityError("arrays that are given by name take no others beside them")
        keys = _keys(loss, list(arrays[0]), wants_weight=weight is None)
        unread = [str(key) for key in arrays[0] if key not in keys.values()]
        named = {each: arrays[0][key] for each, key in keys.items()}
        weight = named.pop("weight", weight)
    elif name is None and len(arrays) != 2:
        problem = "the targets are missing" if len(arrays) == 1 else f"a loss of {len(arrays)} arrays cannot be guessed"
        raise ParityError(f"{problem}: give predictions and targets, or for another loss name it with --loss")
    elif len(arrays) != len(loss.inputs):
        raise ParityError(
            f"{name} takes {len(loss.inputs)} arrays ({', '.join(loss.inputs)}), and {len(arrays)} were given"
        )
    else:
        named = dict(zip(loss.inputs, arrays, strict=True))
    roles = {"prediction": PREDICTIONS, "target": TARGETS}
    given = {each: as_given(roles.get(each, each), values) for each, values in named.items()}
    if weight is not None:
        weight = as_given(WEIGHTS, weight)
        weight.refuse(~np.isfinite(weight.array), "which is no weight: write 0 to leave it out")
    return Inputs(given, weight, unread)


def _keys(loss: Loss, keys: list[str], wants_weight: bool) -> dict[str, str]:
    """The key of each input that is there."""
    chosen = {}
    for name in (*loss.inputs, *loss.optional, *["weight"] * wants_weight):
        found = [name] if name in keys else [key for key in _ALSO_CALLED.get(name, ()) if key in keys]
        if len(found) > 1:
            raise ParityError(f"{' and '.join(found)} could each be the {name}: call one of them {name}")
        if found:
            chosen[name] = found[0]
    if missing := [name for name in loss.inputs if name not in chosen]:
        there = ", ".join(map(repr, keys[:20])) or "none"
        raise ParityError(
            f"no array is called {' or '.join(missing)} (there are {there}): rename them, or give each apart"
        )
    return chosen


def stated_options(loss: Loss) -> dict[str, tuple[Any, ...]]:
    """Those that are the loss's own, each with None and then examples of its values."""
    return {name: values for name, values in loss.options.items() if name not in (*SHARED, *loss.optional)}


def own_options(name: str | None, options: Mapping[str, Any]) -> tuple[tuple[str, Setting], ...]:
    """As `Options.own` holds them. A value may be text, as it is on the command line."""
    if options and not name:
        raise ParityError("an option belongs to a loss: name that with --loss")
    stated = stated_options(LOSSES[name or "mse"])
    if unknown := sorted(options.keys() - stated):
        raise ParityError(f"{name} has no option {unknown[0]}: it has {', '.join(stated) or 'none'}")
    return tuple((each, _setting(each, str(options[each]), stated[each][1:])) for each in sorted(options))


def _setting(name: str, text: str, examples: tuple[Any, ...]) -> Setting:
    if isinstance(examples[0], bool):
        require_known(f"value of {name}", [text.lower()], ("true", "false"))
        return text.lower() == "true"
    if isinstance(examples[0], str):
        require_known(f"value of {name}", [text], examples)
        return text
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ParityError(f"the option {name}={text} is not a finite number")
    return int(number) if isinstance(examples[0], int) and number.is_integer() else number
