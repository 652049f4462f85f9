"""A worker: its queue of requests, and its restart after a crash, a hang or a passed bound."""

import contextlib
import math
import pickle
import shutil
import tempfile
from collections import deque
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from .. import interrupts
from ..errors import NoRoom, ParityError
from ..machine import cores
from ..worker import wire
from ..worker.wire import Outcome, Request
from .allowance import Allowance
from .child import Child, Silent
from .guard import Guard
from .room import require_sound_disk

HOPELESS = 8  # crashes without one answer mean a broken environment, not findings
AFTER_A_HANG = 30  # seconds, or a tenth of the timeout if that is more: one hang usually has many siblings


@dataclass(frozen=True)
class Launch:
    """How to start a worker's processes."""

    python: str
    load: dict[str, Any]
    environment: dict[str, str]
    scouting: dict[str, str] | None = None  # the first process's environment, if it alone may look for a GPU


@dataclass(frozen=True)
class _Batch:
    path: Path
    length: int


class Worker:
    """Answers batches in the order in which they were submitted."""

    def __init__(
        self, name: str, launch: Launch, scratch: Path, timeout: float, allowance: Allowance, guard: Guard
    ) -> None:
        self.name, self._launch, self._folder = name, launch, Path(tempfile.mkdtemp(dir=scratch))
        self._timeout, self._allowance, self._guard = timeout, allowance, guard
        self._seconds, self._memory = timeout, allowance.bound()  # the bounds in force
        self._queue: deque[_Batch] = deque()
        self._spares: deque[Child] = deque()
        self._crashes, self._answered = 0, False
        self.patience = math.inf  # after this many crashes and hangs, what is queued is abandoned
        self._child = self._spawn(launch.scouting or launch.environment)

    def _spawn(self, environment: dict[str, str]) -> Child:
        order = {"load": self._launch.load, "memory": self._memory}
        return Child(self._launch.python, order, environment, self._folder, self._guard, self._timeout)

    def _restart(self, answered: int = 0, spares: int = 0) -> None:
        """Goes on after this many requests of the oldest batch.

        Spare processes import ahead, for work that ends one worker after another.
        """
        self._child.end()
        while len(self._spares) <= spares:
            with interrupts.held():
                self._spares.append(self._spawn(self._launch.environment))
        self._child = self._spares.popleft()
        for number, batch in enumerate(self._queue if self.patience > 0 else ()):
            self._child.send([str(batch.path), 0 if number else answered])

    @cached_property
    def greeting(self) -> dict[str, Any]:
        """What the worker imported, or why it is absent. Waits for the imports."""
        greeting = self._loaded()
        if self._launch.scouting and greeting.get("gpu"):
            self._restart()  # it took memory there by looking
        return greeting

    def _loaded(self) -> dict[str, Any]:
        greeting = self._child.greeting
        if "error" in greeting:
            reason = " ".join(greeting["error"].split())
            raise ParityError(f"{self.name} cannot be loaded by {self._launch.python}: {reason}")
        return greeting

    @property
    def has_ended(self) -> bool:
        return self._child.has_ended

    @property
    def is_as_new(self) -> bool:
        """Whether it is alive and idle, and has never crashed or hung."""
        return not (self._queue or self._crashes or self.has_ended)

    def submit(self, requests: list[Request]) -> None:
        path = Path(tempfile.mkdtemp(dir=self._folder)) / "batch"
        path.write_bytes(pickle.dumps([request._asdict() for request in requests], wire.PROTOCOL))
        self._queue.append(_Batch(path, len(requests)))
        self._make_room_for(requests)
        if self.patience > 0:
            self._child.send([str(path), 0])

    def _make_room_for(self, requests: list[Request]) -> None:
        shapes = {packed["shape"] for request in requests for packed in request.inputs.values()}
        memory = self._allowance.bound(max(map(math.prod, shapes), default=0))
        if memory > self._memory:
            self._memory = memory
            for child in (self._child, *self._spares):
                child.bound_memory(memory)

    def collect(self) -> list[Outcome]:
        """The outcomes of the oldest batch. A request that kills or stalls the worker gets that as its outcome.

        If the worker was ended from outside, its request gets one more try.
        """
        path, length = self._queue[0].path, self._queue[0].length
        outcomes: list[Outcome] = []
        tried_again: set[int] = set()
        while self.patience > 0:
            assert self.greeting
            self._loaded()
            answers = path.with_suffix(f".{len(outcomes)}")
            reply = self._wait(answers)
            outcomes += (answered := _read(answers))
            self._answered |= bool(answered)
            require_sound_disk(self.name, answered)
            if reply == wire.DONE:
                break
            if reply == wire.NO_ROOM:
                raise NoRoom(f"{self.name} cannot write its answers: is {tempfile.gettempdir()} full?")
            if isinstance(reply, Outcome) and len(outcomes) < length:
                if self._child.was_ended_from_outside and len(outcomes) not in tried_again:
                    tried_again.add(len(outcomes))
                else:
                    outcomes.append(reply)
                    self._count(reply)
            self._restart(len(outcomes), spares=min(cores() // 4, 4) if reply == wire.RESTART else 0)
        outcomes += [Outcome(error=wire.ABANDONED)] * (length - len(outcomes))
        self._queue.popleft()
        shutil.rmtree(path.parent)  # mapped arrays stay readable
        return outcomes

    def close(self) -> None:
        for child in (self._child, *self._spares):
            child.end()

    def _wait(self, answers: Path) -> str | Outcome:
        """The worker's reply, or else the outcome of the request that it died or hung on."""
        try:
            reply = self._child.reply(self._seconds, answers)
        except Silent:
            self._child.end()
            bound = "the bound on time" if self._seconds == self._timeout else "the bound on time after a hang"
            return Outcome(error=wire.HANG, message=f"no answer in {self._seconds:g} s, {bound}")
        if reply in (wire.DONE, wire.RESTART, wire.NO_ROOM):
            return reply
        return Outcome(error=wire.CRASH, message=self._child.last_words())

    def _count(self, fate: Outcome) -> None:
        self.patience -= 1
        self._crashes += 1
        if fate.error == wire.HANG:
            self._seconds = min(self._timeout, max(AFTER_A_HANG, self._timeout / 10))
        if self._crashes >= HOPELESS and not self._answered:
            raise ParityError(f"{self.name} under {self._launch.python} cannot serve any check: {fate.message}")


def _read(answers: Path) -> list[Outcome]:
    outcomes = []
    with contextlib.suppress(FileNotFoundError, EOFError, pickle.UnpicklingError), answers.open("rb") as file:
        while True:
            outcomes.append(wire.unpack_outcome(pickle.load(file)))  # written by our own worker, in a private folder
    return outcomes
