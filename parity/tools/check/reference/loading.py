"""Loads the pair into a worker, and tries both sides on the example."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....adapters import ADAPTERS
from ....errors import ParityError, require_known
from ....execution.pool import Pool
from ....model.formats import FORMATS
from ....worker.outputs import gradient_of, is_derivative
from ....worker.paired.order import DESCRIBE, FRAMEWORKS, FUNCTION, REFERENCE, Argument, Description, Order, Unavailable
from ....worker.wire import BREAKDOWNS, Outcome, Request, unpack
from .asked import Asked
from .host import PairHost
from .sides import Call, Side
from .signature import Axis, Input

MOST_ELEMENTS = 1 << 26  # of the example
_MODES = {adapter.backend: adapter.modes for adapter in ADAPTERS.values()}
_PREDICTION_NAME = re.compile("pred|student|policy|output|input", re.IGNORECASE)
_TARGET_NAME = re.compile("true|target|label|teacher|ref|old|adv|reward|mask|^(y|t|w)$|sample_weight", re.IGNORECASE)


@dataclass
class Loaded:
    told: Description
    inputs: list[Input]  # with every axis fixed
    reference: Side
    function: Side

    @classmethod
    def of(cls, told: Description, reference: Side, function: Side) -> Loaded:
        return cls(told, list(map(_input, told.arguments)), reference, function)

    def call(self, gradients: tuple[str, ...] = ()) -> Call:
        """On the example."""
        return Call({x.name: x.example for x in self.inputs}, {x.name: x.dtype for x in self.inputs}, gradients)

    @property
    def is_a_port(self) -> bool:
        return self.function.order.framework != self.reference.order.framework


def load(pool: Pool, folder: Path, arguments: str, asked: Asked) -> Loaded:
    """`arguments` is the source of those of the worker's `Pair`."""
    worker = pool.hosting(PairHost(asked.keras_backend))
    if "absent" in worker.greeting:
        raise ParityError(f"{pool.python} cannot run a check: {worker.greeting['absent']}")
    setup = f"kernels.forget(); pair = Pair({arguments})  # {folder.name}"  # which differs from the last check's
    side = Side(worker, setup, folder, Order(DESCRIBE))
    told = described(side)
    loaded = Loaded.of(told, side, side)
    _require_usable(loaded)
    device = asked.device or told.device
    loaded.reference = _reference(loaded, asked, device)
    loaded.function = _function(loaded, asked, device)
    loaded.told = told._replace(versions=described(side).versions)  # a function may import as it runs
    return loaded


def described(side: Side) -> Description:
    (outcome,) = side.answers([Request(str(side.scratch), {}, setup=side.setup, order=side.order._asdict())])
    if outcome.error:
        raise ParityError(f"the function, its reference and the example cannot be loaded: {told_error(outcome)}")
    return Description(**outcome.facts)._replace(arguments=[Argument(**each) for each in outcome.facts["arguments"]])


def told_error(outcome: Outcome) -> str:
    return f"{outcome.error}: {outcome.message}" + f" (at {outcome.where})" * bool(outcome.where)


def _input(argument: Argument) -> Input:
    array = unpack(argument.array)
    if argument.dtype not in FORMATS and array.dtype.kind not in "biu":
        raise ParityError(f"{argument.name} is {argument.dtype}: arrays must be integers, bool or {', '.join(FORMATS)}")
    if array.size > MOST_ELEMENTS:
        raise ParityError(f"{argument.name} has more than {MOST_ELEMENTS:,} elements, the limit for an example")
    if not array.size:
        raise ParityError(f"{argument.name} is empty in the example, so nothing can be told from it")
    array = array.astype(float if argument.dtype in FORMATS else np.int64)
    axes = tuple(Axis(offset=size) for size in array.shape)
    return Input(argument.name, array, argument.dtype, axes, parameter=argument.parameter)


def _require_usable(loaded: Loaded) -> None:
    if not any(each.floating for each in loaded.inputs):
        raise ParityError("the example has no array of floats: give the arguments of one call, as `example=(a, b)`")
    if unshared := loaded.told.unshared[REFERENCE]:
        raise ParityError(
            f"the reference has a parameter, {unshared[0]}, and the function has none to match it. "
            "Give the function one of that shape, pass it to both as an argument, or freeze it"
        )


def _frameworks(usual: str, mentioned: list[str]) -> list[str]:
    """The likeliest first. Nearly any code may mention NumPy, so that counts only alone."""
    others = [name for name in mentioned if name != "numpy"] or mentioned
    return list(dict.fromkeys([usual, *others] if usual in others or not others else [*others, usual]))


def _reference(loaded: Loaded, asked: Asked, device: str) -> Side:
    """A torch reference runs on the CPU if it can, where a bad label does no harm."""
    declared = asked.backend(asked.like_framework)
    frameworks = [declared] if declared else _frameworks(loaded.told.framework, loaded.told.mentions[REFERENCE])
    sides = [
        loaded.reference.but(side=REFERENCE, framework=framework, device=place, output=asked.output)
        for framework in frameworks
        for place in {"torch": dict.fromkeys(("cpu", device)), "numpy": ["cpu"]}.get(framework, [device])
    ]
    side = _first_that_runs(sides, loaded)
    first, second, third = side.outcomes([loaded.call()] * 3)
    if first.error:
        raise ParityError(f"the reference raises on the example: {told_error(first)}")
    if not all(np.isfinite(each.array).all() for each in first.outputs.values()):
        raise ParityError("the reference is not finite on the example, which must be an input that it is made for")
    if not (_alike(first, second) and _alike(first, third)):
        raise ParityError(
            "the reference is random, or keeps state: it gives other numbers each time on the example. "
            "Pass its noise as an argument, or turn off dropout with .eval()"
        )
    return side


def _alike(one: Outcome, other: Outcome) -> bool:
    """A GPU may add in another order each time."""
    return one.outputs.keys() == other.outputs.keys() and all(
        each.array.shape == other.outputs[name].array.shape
        and np.allclose(each.array, other.outputs[name].array, 0 if one.device == "cpu" else 1e-5, 0)
        for name, each in one.outputs.items()
    )


def _function(loaded: Loaded, asked: Asked, device: str) -> Side:
    declared, told = asked.backend(asked.framework), loaded.told
    others = [name for name in FRAMEWORKS if name in told.versions and name != "numpy"]  # which would skip gradients
    frameworks = (
        [declared] if declared else dict.fromkeys(_frameworks(told.framework, told.mentions[FUNCTION]) + others)
    )
    side = loaded.reference.but(side=FUNCTION)
    sides = [side.but(framework=each, device="cpu" if each == "numpy" else device) for each in frameworks]
    side = _first_that_runs(sides, loaded)
    if asked.mode not in _MODES[side.order.framework]:
        raise ParityError(f"{side.order.framework} has no {asked.mode} mode")
    mine, theirs = side(loaded.call()), loaded.reference(loaded.call())
    if not mine.error and _shapes(mine) != _shapes(theirs):
        hint = " `output` picks the part of a result that counts." * (len(mine.outputs) != len(theirs.outputs))
        raise ParityError(
            f"on the example, the reference returns another shape than the function: {_shapes(theirs)}, "
            f"against {_shapes(mine)}.{hint}"
        )
    return side


def _first_that_runs(sides: list[Side], loaded: Loaded) -> Side:
    """Or else the first. NumPy's functions take other frameworks' arrays too, but not those with a gradient."""
    floats = [each for each in loaded.told.arguments if each.dtype in FORMATS]
    call = loaded.call((max(floats, key=lambda each: each.requires_grad).name,))
    first = sides[0](call)
    if first.error == Unavailable.__name__:
        raise ParityError(first.message)
    return next((side for side in sides[1:] if not side(call).error), sides[0]) if first.error else sides[0]


def _shapes(outcome: Outcome) -> str:
    return ", ".join(f"{name} of shape {each.array.shape}" for name, each in outcome.outputs.items())


def flagged(loaded: Loaded, asked: Asked) -> tuple[str, ...]:
    """The inputs whose gradients the user wants, if the user or the example says so."""
    if asked.gradients is None:
        return tuple(each.name for each in loaded.told.arguments if each.requires_grad)
    require_known("argument in `gradients`:", asked.gradients, [x.name for x in loaded.inputs if x.floating])
    return asked.gradients


def assumed_gradients(loaded: Loaded, inputs: list[Input]) -> Iterator[str]:
    """Each of these inputs that has a gradient in the reference, unless the function may withhold it, and does."""
    predictions = [each for each in inputs if not _is_a_target(each)] or inputs[:1]
    needed = predictions[:1] if loaded.told.framework == "torch" and not loaded.is_a_port else predictions
    for each in inputs:
        call, output = loaded.call((each.name,)), gradient_of(each.name)
        mine, theirs = loaded.function(call), loaded.reference(call)
        is_offered = output in mine.outputs and mine.outputs[output].array.any()  # JAX says "none" with zeros
        if not theirs.error and (each in needed or is_offered or mine.error in BREAKDOWNS):
            yield each.name


def _is_a_target(each: Input) -> bool:
    if _PREDICTION_NAME.search(each.name):
        return False
    return bool(_TARGET_NAME.search(each.name)) or each.role in ("fractions", "probabilities") or each.example.size == 1


def require_gradients(loaded: Loaded, gradients: tuple[str, ...]) -> None:
    if (outcome := loaded.reference(loaded.call(gradients))).error:
        raise ParityError(f"the reference raises on the example when its gradients are taken: {told_error(outcome)}")
    if gradients and loaded.reference.order.framework != "numpy" and not any(map(is_derivative, outcome.outputs)):
        raise ParityError(
            "the reference's result has no gradient, as after .item() or .detach(). "
            "Write it in NumPy to have gradients by differences, or check only values with `gradients=[]`"
        )
