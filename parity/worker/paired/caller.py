"""Turns a request for one side of a pair into an outcome."""

from __future__ import annotations

import math
import sys
import time
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..calls import Caller, Prepared
from ..outputs import VALUE, gradient_of
from ..products import PRODUCTS, Product
from ..runtime import Evaluate, Runtime, Tensors, runtime_of
from ..wire import UNTENSORED, Outcome, Output, Request, pack
from .differences import by_differences
from .order import DESCRIBE, FUNCTION, OWN_RULE, Order, Unavailable
from .pair import Pair
from .programs import pair_of
from .trees import children, framework_of, leaves
from .widening import widened

ENTRY = "def forward(**tensors): return call(tensors)"


class NotATensor(Exception):
    """The result is not of the framework that the call was made for."""


class _Part(NamedTuple):
    """One array of a result."""

    name: str
    shape: tuple[int, ...]
    dtype: str


class _Program(NamedTuple):
    prepared: Prepared
    parts: list[_Part]  # of its last result; a compiled one has the same each time


class PairedCaller(Caller):
    """A request's `setup` defines `pair`, and its `order` says which side to call, and how."""

    def __init__(self, runtime: Runtime, namespace: dict[str, Any]) -> None:
        super().__init__(runtime, {**namespace, "Pair": Pair, "pair_of": pair_of})
        self._runtimes: dict[str, Runtime] = {}
        self._order = Order(DESCRIBE)
        self._programs: dict[Any, _Program] = {}

    @property
    def pair(self) -> Pair:
        return self.namespace["pair"]

    def _once(self, request: Request, context: str) -> Outcome:
        self._order = order = Order(**request.order)
        self._set_up(request)
        if order.side == DESCRIBE:
            return Outcome(facts=self._description(request.source))
        self.runtime = self._runtime(order.framework, order.device)
        if order.framework == "jax":
            self._prepare_jax(request)
        self.pair.move(order.side, order.device)
        start = time.process_time()
        with np.errstate(all="ignore"):
            outcome = super()._once(request, context)
        prepared, parts = self._programs[self._key(request)]
        facts = {OWN_RULE: isinstance(prepared.evaluate, Product) and prepared.evaluate.has_own_rule}
        outputs = _parted(outcome.outputs, parts)
        return outcome._replace(outputs=outputs, seconds=time.process_time() - start, facts=facts)

    def _prepare_jax(self, request: Request) -> None:
        """The first call on new shapes compiles, so it is made once before the call that is timed."""
        has_float64 = any(each["dtype"] == "float64" for each in request.inputs.values())
        sys.modules["jax"].config.update("jax_enable_x64", has_float64)
        if request.timed and self._key(request) not in self._programs:
            super()._once(request, "")

    def _runtime(self, framework: str, device: str) -> Runtime:
        """It is made anew for another device, which some frameworks keep as a global setting."""
        if framework not in self._runtimes or self._runtimes[framework].device != device:
            try:
                runtime = runtime_of(framework)(device)
            except (ImportError, RuntimeError) as error:
                raise Unavailable(f"{framework} cannot run on {device}: {error}") from None
            if device == "cuda" and not runtime.gpu():
                raise Unavailable(f"{framework} sees no CUDA device")
            self._runtimes[framework], runtime.every_gradient = runtime, False
        return self._runtimes[framework]

    def _description(self, folder: str) -> dict[str, Any]:
        told = self.pair.described()
        packed = [each._replace(array=pack(each.array, each.dtype, folder)) for each in told.arguments]
        return told._asdict() | {"arguments": [each._asdict() for each in packed]}

    def _input(self, request: Request, name: str, array: Any) -> Any:
        tensor, given = super()._input(request, name, array), self.pair.arrays.get(name)
        if (parameter := self.pair.parameters[self._order.side].get(name)) is not None:
            return self.runtime.assigned(parameter, tensor)
        if self._order.framework != "torch" or given is None:
            return tensor
        if framework_of(given) != "torch":  # the others' usual labels are int32, which torch's losses refuse
            return tensor.long() if request.inputs[name]["dtype"] == "int32" else tensor
        is_probe = given.requires_grad and not request.differentiable  # on which a gradient penalty must still work
        return tensor.requires_grad_().clone() if is_probe else tensor

    def _set_up(self, request: Request) -> None:
        if request.setup != self._setup:
            self._programs.clear()
        super()._set_up(request)

    def _key(self, request: Request) -> Any:
        compiles = request.mode != "eager" or self._order.framework == "jax"
        types = compiles and tuple((each["shape"], each["dtype"]) for each in request.inputs.values())
        return self._order._replace(lot=0), request.differentiable, request.mode, types

    def _prepare(self, request: Request) -> Prepared:
        if (key := self._key(request)) not in self._programs:
            parts: list[_Part] = []
            modules = self.pair.holdings[self._order.side].modules  # a runtime looks for them among the globals
            scope = {"call": partial(self._forward, parts), **{f"module{n}": each for n, each in enumerate(modules)}}
            exec(ENTRY, scope)
            prepared = Prepared(key, scope["forward"], self._evaluator(request, scope["forward"]))
            self._programs[key] = _Program(prepared, parts)
        return self._programs[key].prepared

    def _evaluator(self, request: Request, forward: Any) -> Evaluate:
        framework, names = self._order.framework, request.differentiable
        if framework == "numpy" and names:
            return lambda arrays, upstream: by_differences(forward, arrays, names, upstream, self._order.lot)
        kind = self._order.derivative
        usual = (
            PRODUCTS[framework](self.runtime, forward, names, kind) if kind else super()._evaluator(request, forward)
        )
        is_traceable = not any(each["dtype"] in UNTENSORED for each in request.inputs.values())
        if framework != "jax" or not names or not is_traceable:
            return usual
        jitted = sys.modules["jax"].jit(usual) if kind else self.runtime.differentiate(forward, names, "compiled")
        return _jitted_if_possible(jitted, usual)

    def _gradients(self, request: Request, gradients: Tensors) -> Tensors:
        if self._order.framework == "numpy" or self._order.derivative:
            return gradients
        return {gradient_of(name): each for name, each in gradients.items() if each is not None}

    def _forward(self, made: list[_Part], tensors: Tensors) -> Any:
        """The result as one tensor, which the runtime can differentiate. `made` is told of its parts."""
        order = self._order
        with widened(order.framework) if order.widened else nullcontext():
            result = self.pair.call(order.side, tensors, dict(order.setting))
        parts = self._tensors(self._chosen(result))
        made[:] = [_Part(name, tuple(each.shape), self.runtime.dtype_of(each)) for name, each in parts.items()]
        return self.runtime.joined(list(parts.values())) if len(parts) > 1 else next(iter(parts.values()))

    def _chosen(self, result: Any) -> Any:
        key, branches = self._order.output, children(result)
        if key is None or (branches is None and self._order.side != FUNCTION):
            return result
        return getattr(result, key) if isinstance(key, str) and key not in (branches or ()) else result[key]

    def _tensors(self, result: Any) -> Tensors:
        """By name. A plain number counts as a tensor, and None and text are left out."""
        framework, parts = self._order.framework, {}
        for name, leaf in sorted(leaves(result, VALUE), key=lambda named: named[0]):
            if framework_of(leaf) == framework:
                parts[name] = leaf
            elif framework_of(leaf) and not isinstance(leaf, np.generic):
                raise NotATensor(f"its result is an array of {framework_of(leaf)}, and not of {framework}")
            elif framework_of(leaf) or isinstance(leaf, (int, float)):
                dtype = "float32" if framework == "jax" and not self._order.widened else "float64"
                parts[name] = self.runtime.tensor(np.array(float(leaf)), dtype)
        if not parts:
            raise NotATensor(f"its result is {type(result).__name__}, which holds no number")
        return parts if len(parts) > 1 else {VALUE: parts.popitem()[1]}


def _parted(outputs: dict[str, Output], parts: list[_Part]) -> dict[str, Output]:
    """With the value cut into the result's own arrays again."""
    if len(parts) == 1:
        return outputs
    ends = np.cumsum([math.prod(part.shape) for part in parts])
    pieces = np.split(outputs.pop(VALUE).array, ends[:-1])
    return {part.name: Output(x.reshape(part.shape), part.dtype) for part, x in zip(parts, pieces)} | outputs


def _jitted_if_possible(jitted: Evaluate, eager: Evaluate) -> Evaluate:
    """JAX compiles a whole function far sooner than each of its operations, and training runs it so."""
    errors, chosen = sys.modules["jax"].errors, [jitted]

    def evaluate(tensors: Tensors, upstream: Any) -> tuple[Any, Tensors]:
        try:
            return chosen[0](tensors, upstream)
        except (errors.JAXTypeError, errors.JAXIndexError):  # it needs concrete numbers
            chosen[0] = eager
            return eager(tensors, upstream)

    return evaluate
