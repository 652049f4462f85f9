"""Turns a request into an outcome."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from .runtime import Evaluate, Runtime
from .wire import Outcome, Request, unpack


class Caller:
    def __init__(self, runtime: Runtime, namespace: dict[str, Any]) -> None:
        self.runtime, self.namespace = runtime, namespace
        self._settings = ("", "")
        self._prepared: tuple[Any, Evaluate] | None = None  # the plan keeps equal calls together

    def __call__(self, request: Request) -> Outcome:
        try:
            outcome = self._once(request)
            if request.repeat and _bits(self._once(request)) != _bits(outcome):
                return outcome._replace(faults=(*outcome.faults, "unrepeatable"))
        except (Exception, SystemExit) as error:
            return Outcome(error=type(error).__name__, message=str(error).strip()[:600])
        return outcome

    def _once(self, request: Request) -> Outcome:
        runtime = self.runtime
        if request.settings != self._settings:
            exec(f"{self._settings[1]}\n{request.settings[0]}", self.namespace)
            self._settings = request.settings
        arrays = {name: unpack(packed) for name, (packed, _) in request.inputs.items()}
        tensors = {
            name: runtime.tensor(arrays[name], kind, request.memory) for name, (_, kind) in request.inputs.items()
        }
        results = self._evaluator(request)(tensors, np.array(request.upstream, np.float32))
        (value, value_dtype, device), (gradient, gradient_dtype, gradient_device) = map(runtime.read, results)
        faults = tuple(
            f"modified its input `{name}`"
            for name, tensor in (tensors.items() if runtime.mutable else ())
            if not _same(runtime.read(tensor)[0], arrays[name])
        )
        device = device if device != runtime.device else gradient_device
        return Outcome(value, gradient, value_dtype, gradient_dtype, device, faults)

    def _evaluator(self, request: Request) -> Evaluate:
        shapes = request.mode != "eager" and [(packed[1], dtype) for packed, dtype in request.inputs.values()]
        key = request.source, request.settings, request.mode, shapes
        if self._prepared is None or self._prepared[0] != key:
            program = dict(self.namespace)
            if request.pipeline:
                trainer = "keras" if "keras" in program else "torch"
                program["train"] = importlib.import_module(f".train_{trainer}", __package__).train
            exec(request.source, program)
            forward = program["forward"]
            if request.pipeline:
                self._prepared = key, lambda tensors, _: forward(**tensors)
            elif request.mode == "value":  # with no gradient, whose place the value takes
                self._prepared = key, lambda tensors, _: (forward(**tensors),) * 2
            else:
                self._prepared = key, self.runtime.differentiate(forward, request.mode)
        return self._prepared[1]


def _same(after: Any, before: Any) -> bool:
    return bool(np.array_equal(after, before) or np.array_equal(after, before, equal_nan=True))


def _bits(outcome: Outcome) -> list[bytes]:
    """NaNs count as equal, whatever their sign and payload."""
    return [np.where(np.isnan(array), np.nan, array).tobytes() for array in (outcome.value, outcome.gradient)]
