"""A function, its reference and their example, as the user gave them."""

from __future__ import annotations

import inspect
import pkgutil
import sys
from collections.abc import Mapping
from typing import Any, Callable

import numpy as np

from ..kernel import ready_to_call
from ..runtime import runtime_of
from ..signatures import parameters_of
from ..wire import Output
from .holdings import Holdings, is_trained
from .order import FRAMEWORKS, FUNCTION, REFERENCE, Argument, Description
from .trees import filled, framework_of, leaves


class Pair:
    def __init__(self, function: Any, reference: Any, example: Any, keywords: Mapping[str, Any]) -> None:
        reference = pkgutil.resolve_name(reference) if isinstance(reference, str) else reference
        self.callables = {FUNCTION: ready_to_call(function), REFERENCE: ready_to_call(reference)}
        names = _parameter_names(self.callables[REFERENCE])
        positional, named = _arguments(example() if callable(example) else example)
        self._keywords = {**named, **keywords}
        names = [*names, *(f"argument{number}" for number in range(len(names), len(positional)))]
        self._positional = dict(zip(names, positional))
        given = {**self._positional, **self._keywords}
        self.leaves = {name: leaf for key, tree in given.items() for name, leaf in leaves(tree, key)}
        self.arrays = {name: leaf for name, leaf in self.leaves.items() if framework_of(leaf)}
        others = {name: leaf for name, leaf in self.leaves.items() if name not in self.arrays}
        self.holdings = {side: Holdings(each, others) for side, each in self.callables.items()}
        self.parameters: dict[str, dict[str, Any]] = {FUNCTION: {}, REFERENCE: {}}  # by side, under shared names
        self._share_parameters()
        self._places: dict[int, str] = {}  # of modules, by their ids

    def move(self, side: str, device: str) -> None:
        for module in self.holdings[side].modules:
            if self._places.get(id(module)) != device:
                self._places[id(module.to(device))] = device

    def call(self, side: str, tensors: Mapping[str, Any], setting: Mapping[str, Any]) -> Any:
        changes = {**tensors, **setting}
        positional = [filled(tree, name, changes) for name, tree in self._positional.items()]
        keywords = {name: filled(tree, name, changes) for name, tree in self._keywords.items()}
        keywords |= {name: value for name, value in setting.items() if name not in self.leaves}
        return self.callables[side](*positional, **keywords)

    def _options(self) -> dict[str, Any]:
        mine, theirs = (_defaults(each, len(self._positional)) for each in self.callables.values())
        options = {name: theirs[name] for name in theirs if name in mine and name not in self._keywords}
        return {name: each for name, each in {**options, **self.leaves}.items() if type(each) in (float, bool, str)}

    def _share_parameters(self) -> None:
        """Pairs the two sides' parameters: first those with the same numbers, then by name, then by shape."""
        mine, theirs = (dict(self.holdings[side].parameters) for side in (FUNCTION, REFERENCE))
        likenesses: list[Callable[[str, str], bool]] = [
            lambda own, other: own == other,
            lambda own, other: np.array_equal(_read(mine[own]).array, _read(theirs[other]).array),
            lambda own, other: own.rpartition(".")[2] == other.rpartition(".")[2],
            lambda own, other: True,
        ]
        for alike in likenesses:
            for other in list(theirs):
                fitting = (own for own in mine if tuple(mine[own].shape) == tuple(theirs[other].shape))
                if (own := next((each for each in fitting if alike(each, other)), None)) is not None:
                    name = f"parameter {other}" if other in self.leaves else other
                    self.parameters[FUNCTION][name], self.parameters[REFERENCE][name] = mine.pop(own), theirs.pop(other)

    def described(self) -> Description:
        shared = self.parameters[REFERENCE]
        arguments = [
            Argument(name, *_read(each), name in shared or is_trained(each), name in shared)
            for name, each in {**self.arrays, **shared}.items()
        ]
        frameworks = [framework_of(each) for each in self.arrays.values()]
        pairs = ((_read(each).array, _read(shared[name]).array) for name, each in self.parameters[FUNCTION].items())
        return Description(
            arguments,
            counts={name: leaf for name, leaf in self.leaves.items() if type(leaf) is int},
            call="" if shared else self._written(),
            framework=min(frameworks, key=FRAMEWORKS.index, default=""),
            device=max(map(_device_of, self.arrays.values()), default="cpu"),
            mentions={side: list(each.frameworks) for side, each in self.holdings.items()},
            numbers={side: list(each.numbers) for side, each in self.holdings.items()},
            settings=self.holdings[REFERENCE].settings,
            options=self._options(),
            words=list(self.holdings[REFERENCE].words),
            unshared={side: self._unshared(side) for side in self.holdings},
            copied=not all(np.array_equal(mine, theirs) for mine, theirs in pairs),
            minds_nan=self.holdings[REFERENCE].minds_nan,
            is_module=bool(self.holdings[FUNCTION].modules),
            versions={
                name: str(sys.modules[name].__version__) for name in (*FRAMEWORKS, "keras") if name in sys.modules
            },
        )

    def _unshared(self, side: str) -> list[str]:
        shared = set(map(id, self.parameters[side].values()))
        own = self.holdings[side].parameters
        return [f"{name} of shape {tuple(each.shape)}" for name, each in own.items() if id(each) not in shared]

    def _written(self) -> str:
        plain = (bool, int, float, str, type(None))
        if not all(name in self.arrays or isinstance(leaf, plain) for name, leaf in self.leaves.items()):
            return ""
        slots = {name: _Slot(name) for name, leaf in self.leaves.items() if name in self.arrays or type(leaf) is int}
        positional = tuple(filled(tree, name, slots) for name, tree in self._positional.items())
        keywords = {name: filled(tree, name, slots) for name, tree in self._keywords.items()}
        return f"example={positional}" + f", kwargs={keywords}" * bool(keywords)


def _read(tensor: Any) -> Output:
    return runtime_of(framework_of(tensor)).read(tensor)


def _device_of(tensor: Any) -> str:
    return runtime_of(framework_of(tensor)).device_of(tensor)


class _Slot:
    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"<<{self.name}>>"


def _parameters(function: Any) -> list[inspect.Parameter]:
    return parameters_of(getattr(function, "forward", None) or getattr(function, "call", function))


def _parameter_names(function: Any) -> list[str]:
    """Of those that can be given by position."""
    return [x.name for x in _parameters(function) if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]


def _defaults(function: Any, positional: int) -> dict[str, Any]:
    """Of the keywords that neither a position nor a partial has taken."""
    taken = {*_parameter_names(function)[:positional], *getattr(function, "keywords", ())}
    return {x.name: x.default for x in _parameters(function) if x.name not in taken and x.kind != x.POSITIONAL_ONLY}


def _arguments(example: Any) -> tuple[list[Any], dict[str, Any]]:
    """An example is the positional arguments, the keywords, or the only argument."""
    if isinstance(example, Mapping):
        return [], dict(example)
    return list(example) if isinstance(example, (tuple, list)) else [example], {}
