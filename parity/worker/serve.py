"""The worker's loop.

It reads one line of JSON that says what to load and greets with another. After that each line names a file
of requests; the outcomes go one by one into a file beside it, and a reply from `wire` ends the batch.
"""

from __future__ import annotations

import gc
import importlib
import importlib.util
import json
import math
import os
import pickle
import platform
import re
import signal
import sys
import warnings
from functools import cached_property, reduce
from typing import Any, NoReturn, TextIO

from . import bounds, wire
from .calls import Caller
from .growth import Growth
from .pulse import Pulse
from .runtime import runtime_of
from .tuning import collect_rarely, reuse_freed_memory
from .wire import Outcome, Request


class _Callers:
    def __init__(self, usual: Caller) -> None:
        self.usual = usual

    @cached_property
    def paired(self) -> Caller:
        """Most workers never need it."""
        from .paired.caller import PairedCaller

        return PairedCaller(self.usual.runtime, self.usual.namespace)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the controller ends its workers
    orders, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w", buffering=1)
    print(file=replies)  # ends any line that the environment's start-up code left open
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # whatever a framework prints goes to the log
    warnings.simplefilter("ignore")
    gc.disable()
    order = json.loads(orders.readline())
    traces = bounds.Traces(order["folder"])
    caller, greeting = _load(replies, traces, **order["load"])
    collect_rarely()
    reuse_freed_memory()
    _clear_log(traces)
    print(json.dumps(greeting), file=replies)
    if caller:
        growth, callers = Growth(order["memory"]), _Callers(caller)
        for line in orders:
            try:
                reply = _answer(callers, traces, growth, *json.loads(line))
            except OSError:  # a framework's own errors are outcomes, and never come here
                reply = wire.NO_ROOM
            print(reply, file=replies)
            if reply != wire.DONE:
                break
    os._exit(0)


def _load(
    replies: TextIO,
    traces: bounds.Traces,
    backend: str,
    modules: dict[str, str],
    device: str,
    setup: str,
    hidden: str,
    homes: dict[str, str],
    splitting: str = "",
) -> tuple[Caller | None, dict[str, Any]]:
    """Import the modules, by the names that programs use for them. `hidden` says what hides the GPU, if anything."""
    names = ["numpy", *modules.values()]
    absent = [name for name in names if importlib.util.find_spec(name, __package__) is None]
    if absent:
        return None, {"absent": f"{absent[0]} is not installed"}
    try:
        namespace: dict[str, Any] = {
            alias: importlib.import_module(name, __package__) for alias, name in modules.items()
        }
        exec(splitting, namespace)  # before the framework lists its devices
        runtime = runtime_of(backend)(device)
        namespace["device"] = device
        sys.meta_path.insert(0, Pulse(traces.pulse))
        print(wire.SETTING_UP, file=replies)
        exec(setup, namespace)
        print(wire.SET_UP, file=replies)
        greeting = {
            "python": platform.python_version(),
            "versions": {name: str(sys.modules[name].__version__) for name in names if not name.startswith(".")},
            "gpu": runtime.gpu(),
            "numerics": runtime.numerics(),
            "obstacles": runtime.obstacles(),
            "losses": {home: _public_functions(namespace, home, pattern) for home, pattern in homes.items()},
            **namespace.get("facts", {}),
        }
    except (Exception, SystemExit) as error:
        return None, {"error": f"{type(error).__name__}: {str(error)[:2000]}"}
    if hidden:
        greeting["gpu_hidden"] = hidden
    return Caller(runtime, namespace), greeting


def _public_functions(namespace: dict[str, Any], home: str, pattern: str) -> list[str]:
    """Those in a module whose names have the pattern. An old release may lack the module."""
    alias, *path = home.split(".")
    module = reduce(lambda outer, name: getattr(outer, name, None), path, namespace[alias])
    names = (name for name in dir(module) if not name.startswith("_") and re.search(pattern, name))
    return [name for name in names if callable(getattr(module, name))]


def _answer(callers: _Callers, traces: bounds.Traces, growth: Growth, path: str, start: int) -> str:
    with open(path, "rb") as file:
        requests = [Request(**fields) for fields in pickle.load(file)]
    folder, process = os.path.dirname(path), os.getpid()
    with open(f"{path}.{start}", "wb") as file:
        for request in requests[start:]:
            caller = callers.paired if request.order else callers.usual
            outcome = caller(request)
            if os.getpid() != process:  # the function forked, and its child must not answer too
                os._exit(0)
            _clear_log(traces)
            _refuse_oversized(traces, request, outcome)
            file.write(pickle.dumps(wire.pack_outcome(outcome, folder), wire.PROTOCOL))
            file.flush()  # after a crash, the file shows which request was being served
            if (outcome.error and not caller.runtime.healthy()) or growth.is_too_much():
                return wire.RESTART
    return wire.DONE


def _clear_log(traces: bounds.Traces) -> None:
    """The bound is on each check's output. The guard stops a flood; this catches one that ended between its looks."""
    size = os.path.getsize(traces.log)
    if size > bounds.MOST_OUTPUT:
        _give_up(traces, bounds.FLOOD)
    if size:
        os.truncate(traces.log, 0)


def _refuse_oversized(traces: bounds.Traces, request: Request, outcome: Outcome) -> None:
    """Answers wait on disk until they are judged, so they must not be far larger than the inputs."""
    for name, output in outcome.outputs.items():
        if output.array.size > bounds.ANSWER_SLACK:
            given = sum(math.prod(packed["shape"]) for packed in request.inputs.values())
            if output.array.size > bounds.ANSWER_COPIES * given + bounds.ANSWER_SLACK:
                _give_up(traces, f"its {name} has shape {output.array.shape}, past the bound on an answer's size")
    for departure in outcome.departures.values():
        _refuse_oversized(traces, request, departure)


def _give_up(traces: bounds.Traces, reason: str) -> NoReturn:
    traces.record_breach(reason)
    os._exit(1)
