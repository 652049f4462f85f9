"""Turns a request into an outcome."""

from __future__ import annotations

import importlib
import re
import time
from typing import Any, Callable, NamedTuple

import numpy as np

from .blame import where
from .outputs import FORWARD, SECOND, VALUE, gradient_names
from .products import with_every_product
from .runtime import Evaluate, Runtime, without_gradients
from .storage import layout_of
from .wire import UNTENSORED, UPSTREAM, Outcome, Output, Request, unpack

COPIED = 1 << 24  # elements; there is no room for a copy of a larger answer


class Prepared(NamedTuple):
    key: Any
    forward: Callable[..., Any]
    evaluate: Evaluate


class Caller:
    def __init__(self, runtime: Runtime, namespace: dict[str, Any]) -> None:
        self.runtime, self.namespace = runtime, namespace
        self._setup = self._teardown = ""
        self._prepared: Prepared | None = None  # the plan keeps equal calls together

    def __call__(self, request: Request) -> Outcome:
        start = time.process_time()
        outcome = self._in_every_context(request)
        return outcome._replace(seconds=time.process_time() - start)

    def _in_every_context(self, request: Request) -> Outcome:
        outcome = self._attempt(request)
        if outcome.error:
            return outcome
        if request.repeat and _differs(self._attempt(request), outcome):
            return outcome._replace(unrepeatable=True)
        outcome = _own(outcome) if request.contexts else outcome
        others = ((context, self._attempt(request, context)) for context in request.contexts)
        return outcome._replace(departures={name: _own(other) for name, other in others if _differs(other, outcome)})

    def _attempt(self, request: Request, context: str = "") -> Outcome:
        try:
            return self._once(request, context)
        except (Exception, SystemExit) as error:
            return Outcome(error=type(error).__name__, message=_gist(str(error)), where=where(error))

    def _set_up(self, request: Request) -> None:
        if request.setup != self._setup:
            exec(f"{self._teardown}\n{request.setup}", self.namespace)
            self._setup, self._teardown = request.setup, request.teardown

    def _once(self, request: Request, context: str) -> Outcome:
        runtime = self.runtime
        self._set_up(request)
        arrays = {name: unpack(packed) for name, packed in request.inputs.items()}
        prepared = self._prepare(request)
        evaluate = prepared.evaluate
        if context:
            evaluate = runtime.in_context(prepared.forward, request.differentiable, context)
        runtime.upstream_layout, runtime.upstreams = layout_of(request.memory, UPSTREAM), []
        with runtime.making_inputs(context):
            inputs = {name: self._input(request, name, array) for name, array in arrays.items()}
        value, gradients = evaluate(inputs, np.array(request.upstream, np.float32))
        modified = [name for name in inputs if self._modified(request, name, inputs[name], arrays[name])]
        if any(not _same(runtime.read(tensor).array, array) for tensor, array in runtime.upstreams):
            modified.append(UPSTREAM)
        tensors = {VALUE: value, **(self._gradients(request, gradients) if gradients else {})}
        outputs = {name: runtime.read(tensor) for name, tensor in tensors.items()}
        elsewhere = {runtime.device_of(tensor) for tensor in tensors.values()} - {runtime.device}
        return Outcome(outputs, min(elsewhere, default=runtime.device), tuple(modified))

    def _gradients(self, request: Request, gradients: dict[str, Any]) -> dict[str, Any]:
        """By the names of their outputs."""
        named = {output: gradients[name] for name, output in gradient_names(request.differentiable).items()}
        return named | {name: each for name, each in gradients.items() if name not in request.inputs}

    def _input(self, request: Request, name: str, array: Any) -> Any:
        dtype = request.inputs[name]["dtype"]
        if dtype in UNTENSORED:
            return UNTENSORED[dtype](array)
        return self.runtime.tensor(array, dtype, layout_of(request.memory, name))

    def _modified(self, request: Request, name: str, given: Any, array: Any) -> bool:
        if request.inputs[name]["dtype"] in UNTENSORED:
            return not _same(given, array)
        return self.runtime.mutable and not _same(self.runtime.read(given).array, array)

    def _prepare(self, request: Request) -> Prepared:
        types = request.mode != "eager" and [(each["shape"], each["dtype"]) for each in request.inputs.values()]
        key = request.source, request.differentiable, request.derivative, request.setup, request.mode, types
        if self._prepared is None or self._prepared.key != key:
            program = {"np": np, **self.namespace}
            trainer = "keras" if "keras" in program else "torch"
            if request.pipeline and trainer in program:
                program["train"] = importlib.import_module(f".train_{trainer}", __package__).train
            exec(request.source, program)
            self._prepared = Prepared(key, program["forward"], self._evaluator(request, program["forward"]))
        return self._prepared

    def _as_tensor(self, answer: Any) -> Any:
        return self.runtime.tensor(answer, answer.dtype.name) if isinstance(answer, np.ndarray) else answer

    def _evaluator(self, request: Request, forward: Callable[..., Any]) -> Evaluate:
        def trained(tensors: dict[str, Any], _: Any) -> tuple[Any, dict[str, Any]]:
            value, gradient = map(self._as_tensor, forward(**tensors))
            return value, {request.differentiable[0]: gradient}

        if not request.differentiable:
            return without_gradients(forward)
        if request.pipeline:
            return trained
        if request.derivative in (SECOND, FORWARD):
            return with_every_product(self.runtime, forward, request.differentiable, request.derivative)
        return self.runtime.differentiate(forward, request.differentiable, request.mode)


def _gist(message: str) -> str:
    """TensorFlow puts a long traceback before the cause."""
    return re.sub(r'(?m)^\s*File ".*\n', "", message[:100_000]).strip()[:600]


def _own(outcome: Outcome) -> Outcome:
    """With copies of its arrays, since a kernel may write its next answer over the last one."""
    small = {name: each for name, each in outcome.outputs.items() if each.array.size <= COPIED}
    copies = {name: Output(each.array.copy(), each.dtype) for name, each in small.items()}
    return outcome._replace(outputs=outcome.outputs | copies)


def _same(after: Any, before: Any) -> bool:
    """NaNs count as equal."""
    return bool(np.array_equal(after, before) or np.array_equal(after, before, equal_nan=True))


def _differs(other: Outcome, first: Outcome) -> bool:
    """In any output that the other has."""
    if other.error or not set(other.modified) <= set(first.modified) or other.device != first.device:
        return True
    return not other.outputs.keys() <= first.outputs.keys() or any(
        each.dtype != first.outputs[name].dtype or not _same(each.array, first.outputs[name].array)
        for name, each in other.outputs.items()
    )
