"""Other programs, such as an installer. An interrupt ends them with all that they have started."""

import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil

from .. import interrupts

POLL, GRACE = 0.02, 3.0  # seconds


def completed(
    command: Sequence[str | Path], folder: Path | None, variables: Mapping[str, str]
) -> subprocess.CompletedProcess[str]:
    """As `subprocess.run`, which would end the program alone."""
    with ExitStack() as stack:
        with interrupts.held():
            pipe = subprocess.PIPE
            program = subprocess.Popen(command, stdout=pipe, stderr=pipe, errors="replace", cwd=folder, env=variables)
            stack.enter_context(program)
            stack.callback(end_with_children, program)
        output, errors = program.communicate()
    return subprocess.CompletedProcess(command, program.returncode, output, errors)


def end_with_children(program: subprocess.Popen[Any]) -> None:
    """If it still runs. Parents go first, so that none reports or replaces a child that has ended."""
    if program.poll() is not None:
        return
    parent = psutil.Process(program.pid)
    processes = [parent, *parent.children(recursive=True)]
    for signal in (psutil.Process.terminate, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.Error):
                signal(process)
        deadline = time.monotonic() + GRACE
        while (processes := list(filter(_lives, processes))) and time.monotonic() < deadline:
            time.sleep(POLL)


def _lives(process: psutil.Process) -> bool:
    """In a container, nothing may ever reap an orphan that has ended."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
