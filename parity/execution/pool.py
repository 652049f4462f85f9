"""The workers of one interpreter, started as they are needed."""

import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self

from .. import interrupts
from ..adapters import ADAPTERS
from ..adapters.base import Host, Inputs, carried, function_of
from ..adapters.loops.splitting import SPLITTING
from ..errors import ParityError
from ..model.case import Case, Spec
from ..model.tangents import tangents
from ..model.versions import Versions
from ..worker.outputs import tangent_of
from ..worker.wire import ARRAY_SUFFIX, Mode, Outcome, Request, pack
from .allowance import Allowance
from .guard import Guard
from .process import Launch, Worker
from .variables import hiding_gpu, scouting, variables

TIMEOUT = 300.0
REPLICAS = -1  # the lane of the worker whose CPU is split into devices. No other check runs there.


class _Seat(NamedTuple):
    """Which worker."""

    implementation: str
    device: str
    lane: int


class Program(NamedTuple):
    source: str
    setup: str  # statements that set the global state that it needs
    teardown: str


class Pool:
    def __init__(self, python: str | None = None, timeout: float = TIMEOUT) -> None:
        self.python, self.foreign, self.timeout = python or sys.executable, bool(python), timeout
        self._allowance = Allowance()
        self._scratch = tempfile.TemporaryDirectory(prefix="parity-")
        self.scratch = Path(self._scratch.name)
        self._guard = Guard(self.scratch)
        self.adapters = dict(ADAPTERS)
        self.requirements: list[str] = []  # for which its interpreter was built, if it was
        self._workers: dict[_Seat, Worker] = {}
        self._versions: dict[str, Versions] = {}
        self._sources: dict[tuple[Any, ...], Program] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with interrupts.held():
            self.stop()
            self._scratch.cleanup()

    @property
    def is_as_new(self) -> bool:
        return all(worker.is_as_new for worker in self._workers.values())

    def stop(self) -> None:
        """End every worker, dropping unfinished work. They start again when needed."""
        while self._workers:
            _, worker = self._workers.popitem()
            worker.close()

    def restart(self, implementation: str) -> None:
        """End its workers, which must be idle, so that its next call is a process's first."""
        for key in [key for key in self._workers if key.implementation == implementation]:
            self._workers.pop(key).close()

    def keep_only(self, implementation: str) -> None:
        """End and forget all but its first worker on the CPU, and remove the arrays that travelled as files."""
        for key in self._workers.keys() - {_Seat(implementation, "cpu", 0)}:
            self._workers.pop(key).close()
        self.adapters, self._versions, self._sources = dict(ADAPTERS), {}, {}
        for path in self.scratch.glob(f"*{ARRAY_SUFFIX}"):
            path.unlink()

    def worker(self, implementation: str, device: str = "cpu", lane: int = 0) -> Worker:
        return self.hosting(self.adapters[implementation], device, lane)

    def hosting(self, adapter: Host, device: str = "cpu", lane: int = 0) -> Worker:
        if (key := _Seat(adapter.name, device, lane)) not in self._workers:
            load = {"backend": adapter.backend, "modules": adapter.modules, "device": device, "setup": adapter.setup}
            load |= {"hidden": hiding_gpu(adapter), "homes": adapter.homes}
            load["splitting"] = SPLITTING[adapter.backend] if lane == REPLICAS else ""
            environment = variables(adapter, device, lane, self.scratch)
            launch = Launch(self.python, load, environment, scouting(adapter, device, lane, environment))
            with interrupts.held():  # until it is among those that `stop` ends
                worker = Worker(adapter.name, launch, self.scratch, self.timeout, self._allowance, self._guard)
                self._workers[key] = worker
        return self._workers[key]

    def greeting(self, implementation: str) -> dict[str, Any]:
        return self.worker(implementation).greeting

    def versions(self, implementation: str) -> Versions:
        if implementation not in self._versions:
            self._versions[implementation] = Versions(self.greeting(implementation).get("versions"))
        return self._versions[implementation]

    def absent(self, implementation: str) -> bool:
        """Whether it is known by now not to be installed."""
        return self.worker(implementation).has_ended

    def obstacle(self, implementation: str, mode: Mode = "eager", device: str = "cpu") -> str:
        """Why such checks cannot run here; empty if they can."""
        greeting = self.greeting(implementation)
        if "absent" in greeting:
            return str(greeting["absent"])
        if device == "cuda" and not greeting["gpu"]:
            hidden = greeting.get("gpu_hidden")
            return "the framework sees no CUDA device" + (f", since {hidden} hides it" if hidden else "")
        return str(greeting["obstacles"].get(mode, ""))

    def require(self, names: Iterable[str], implementations: Iterable[str]) -> None:
        """Raise unless the named implementations are there and, for "cuda", these see a GPU if installed."""
        for name in names:
            needs = [(name, "cpu")] * (name in self.adapters)
            if name == "cuda":
                capable = (each for each in implementations if "cuda" in self.adapters[each].devices)
                needs = [(each, "cuda") for each in capable if not self.obstacle(each)]
                if not needs:
                    raise ParityError("cuda is required, but no selected framework that could use it is installed")
            for implementation, device in needs:
                if obstacle := self.obstacle(implementation, device=device):
                    raise ParityError(f"{name} is required, but for {implementation} {obstacle}")

    def program(self, implementation: str, spec: Spec, inputs: Inputs) -> Program:
        """The source and the settings that say a case."""
        key = implementation, spec.loss, spec.family == "pipeline", spec.options, spec.dtype
        if key not in self._sources:
            adapter = self.adapters[implementation]
            source = adapter.source(spec, list(inputs))
            self._sources[key] = Program(source, *adapter.settings(spec))
        return self._sources[key]

    def request(
        self,
        implementation: str,
        spec: Spec,
        case: Case,
        mode: Mode = "eager",
        repeat: bool = False,
        folder: str = "",
        code: str = "",
    ) -> Request:
        """`case` is the spec's case in the form that the implementation is supplied with.

        `code` takes the place of the adapter's call, which the framework then need not have.
        """
        adapter = self.adapters[implementation]
        inputs = adapter.inputs(case)
        folder = folder or str(self.scratch)
        if code:
            program = Program(function_of(list(inputs), code), *adapter.settings(spec))
        else:
            program = self.program(implementation, spec, inputs)
        inputs |= {tangent_of(name): (each, case.dtype) for name, each in tangents(case).items()}
        return Request(
            program.source,
            {name: pack(carried(array, dtype), dtype, folder) for name, (array, dtype) in inputs.items()},
            case.differentiable + case.other_inputs,
            mode,
            case.upstream.tolist(),
            case.memory,
            program.setup,
            program.teardown,
            pipeline=spec.trains,
            repeat=repeat,
            derivative=case.options.derivative,
            contexts=adapter.contexts(spec, mode),
        )

    def evaluate(
        self, implementation: str, case: Case, mode: Mode = "eager", device: str = "cpu", code: str = ""
    ) -> Outcome:
        """Run one case, by the adapter's call or by an expression over the same inputs."""
        supplied = case if code else self.adapters[implementation].supplied(case)
        request = self.request(implementation, case.spec, supplied, mode, code=code)
        worker = self.worker(implementation, device, REPLICAS if case.options.has_replicas else 0)
        worker.submit([request])
        (outcome,) = worker.collect()
        if code and case.options.has_replicas:  # it may have started threads, after which a forked replica would hang
            self._workers.pop(_Seat(implementation, device, REPLICAS)).close()
        return outcome
