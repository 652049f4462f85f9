"""Starts and instructs the process that keeps watch over a pool's workers (watch.py)."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from ..errors import ParityError
from ..worker.bounds import Traces
from . import watch


class Guard:
    """Its process runs while there is a worker to watch."""

    def __init__(self, scratch: Path) -> None:
        """It removes the scratch folder if the controller is killed."""
        self._scratch = scratch
        self._process: subprocess.Popen[bytes] | None = None
        self._watched: set[int] = set()

    def watch(self, pid: int, traces: Traces, bound: int) -> None:
        """Also changes the bound on memory of a worker that is being watched."""
        if not self._process:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", watch.__name__, self._scratch],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                bufsize=0,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,  # it outlasts whatever ends the controller
            )
        self._watched.add(pid)
        self._send(json.dumps({"pid": pid, "folder": traces.folder, "bound": bound}))

    def release(self, pid: int) -> None:
        """Ends whatever the worker has left running."""
        self._watched.discard(pid)
        self._send(json.dumps({"pid": pid}))
        if self._process and not self._watched:
            self._send("")
            self._process.communicate()
            self._process = None

    def require_alive(self) -> None:
        if self._process and self._process.poll() is not None:
            raise ParityError(f"the process that bounds the workers' memory ended (status {self._process.returncode})")

    def _send(self, line: str) -> None:
        if self._process and self._process.stdin:
            with suppress(BrokenPipeError):  # `require_alive` notices
                self._process.stdin.write(f"{line}\n".encode())
