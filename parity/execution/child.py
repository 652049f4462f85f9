"""One worker process, from its start to its end."""

import json
import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from .. import interrupts
from ..errors import NoRoom, ParityError
from ..worker import wire
from ..worker.bounds import Traces
from .guard import Guard
from .watch import SHORTAGE

LAUNCHER = Path(wire.__file__).with_name("launch.py")
IMPORT_SECONDS = 600
LEAST_TO_LOAD = 5  # seconds, since one compiled library can take longer to load than a short timeout
OUTSIDE_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)  # no fault of a process raises these
LOOK = 0.25  # seconds between looks at a silent worker
LONGEST_LOOK = 1.0  # seconds; any more between two looks means that the whole job was suspended


class Silent(Exception):
    """The worker made no progress for too long."""


class Child:
    def __init__(
        self,
        python: str,
        order: Mapping[str, Any],
        environment: Mapping[str, str],
        scratch: Path,
        guard: Guard,
        timeout: float,
    ) -> None:
        self._guard, self._timeout = guard, timeout
        self._unread, self._ended, self._by_signal = b"", False, 0
        self._traces = Traces(tempfile.mkdtemp(dir=scratch))
        Path(self._traces.pulse).touch()
        try:
            with open(self._traces.log, "ab") as log:
                self._process = subprocess.Popen(
                    [python, str(LAUNCHER)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    bufsize=0,
                    env=environment,
                    start_new_session=True,
                )
        except OSError as error:
            raise ParityError(f"cannot start {python}: {error.strerror}") from None
        self.bound_memory(order["memory"])  # before any order, so that it never works unwatched
        self.send({**order, "folder": self._traces.folder})

    def bound_memory(self, size: int) -> None:
        self._guard.watch(self._process.pid, self._traces, size)

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    @property
    def was_ended_from_outside(self) -> bool:
        """After `last_words`: by `kill`, say, or by the kernel when another program took the memory."""
        return self._by_signal in OUTSIDE_SIGNALS and not self._traces.breach()

    def send(self, message: Any) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # `reply` notices a dead worker
            self._process.stdin.write(json.dumps(message).encode() + b"\n")

    @cached_property
    def greeting(self) -> dict[str, Any]:
        """What it imported, why it is absent, or the `error` that stopped it. Waits for the imports."""
        deadline, seconds = time.monotonic() + IMPORT_SECONDS, float(IMPORT_SECONDS)
        while time.monotonic() < deadline:
            try:
                line = self.reply(seconds)
            except Silent:
                break
            if line is None:
                return {"error": self.last_words()}
            if line.startswith("{"):
                with suppress(ValueError):  # or else the environment's start-up code printed it
                    return dict(json.loads(line))
            seconds = max(self._timeout, LEAST_TO_LOAD) if line == wire.SETTING_UP else IMPORT_SECONDS
        self.end()
        return {"error": f"its import did not finish in {seconds:g} s, the bound on time"}

    def reply(self, seconds: float, answers: Path | None = None) -> str | None:
        """Its next line, or None if it died. Raises Silent after this long without a new answer or import."""
        assert self._process.stdout
        progress, silence, looked = self._progress(answers), 0.0, time.monotonic()
        while b"\n" not in self._unread:
            self._guard.require_alive()
            silence += min(time.monotonic() - looked, LONGEST_LOOK)
            looked = time.monotonic()
            if (latest := self._progress(answers)) != progress:
                progress, silence = latest, 0.0
            elif silence > seconds:
                raise Silent
            ended = self.has_ended
            if select.select([self._process.stdout], [], [], min(seconds, LOOK))[0]:
                if not (more := self._process.stdout.read(1 << 16)):
                    return None
                self._unread = self._unread[-(1 << 20) :] + more
            elif ended:  # and a child of the dead worker holds the pipe open
                return None
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode(errors="replace")

    def _progress(self, answers: Path | None) -> tuple[int, int]:
        written = answers.stat().st_size if answers and answers.exists() else 0
        return written, os.stat(self._traces.pulse).st_mtime_ns

    def last_words(self) -> str:
        """Ends the process, and says which bound it passed or else how it ended."""
        with suppress(subprocess.TimeoutExpired):
            self._by_signal = -self._process.wait(1)
        self.end()
        with open(self._traces.log, "r+b") as log:
            log.seek(max(os.path.getsize(self._traces.log) - 2000, 0))
            lines = log.read().decode(errors="replace").strip().splitlines()
            log.truncate(0)
        if (breach := self._traces.breach()) == SHORTAGE:  # which may be another program's doing
            raise NoRoom(f"{SHORTAGE}, so its largest worker was ended")
        status = self._process.returncode
        ending = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return breach or ": ".join([f"the worker ended ({ending})", *lines[-1:]])

    def end(self) -> None:
        """With any compiler or other process that it started."""
        if self._ended:
            return
        with interrupts.held():
            self._ended = True
            with self._process, suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._guard.release(self._process.pid)
