"""Runs a script with the recorder in each of its Python processes."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...errors import ParityError
from ...execution.programs import end_with_children
from ...model.formats import Array
from ...worker.recorder import settings
from .job import Call
from .merging import distinct_calls, read_notes

STARTUP = Path(settings.__file__).with_name("startup")
POLL = 0.05  # seconds


class Recording(NamedTuple):
    calls: list[Call]
    was_stopped: bool  # after its steps
    batches: dict[str, dict[str, Array]]  # the arrays of each call that has `values`, by that


def record(command: Sequence[str], steps: int = 0, keeps_values: bool = False) -> Recording:
    """The script keeps this process's input and output."""
    with tempfile.TemporaryDirectory(prefix="parity-", ignore_cleanup_errors=True) as folder:
        variables = {settings.FOLDER: folder, settings.ROOT: os.path.realpath("."), settings.STEPS: str(steps)}
        variables[settings.VALUES] = "1" * keeps_values
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(STARTUP), os.environ.get("PYTHONPATH")]))
        enough = Path(folder, settings.ENOUGH)
        status = _run(command, os.environ | variables, enough)
        was_stopped = enough.exists()
        notes = [
            note for file in sorted(Path(folder).glob(f"*{settings.NOTES}")) for note in read_notes(file.read_text())
        ]
        calls = distinct_calls(notes)
        kept = [path for call in calls if (path := Path(folder, call.values)).is_file()]
        batches = {path.name: _arrays_in(path) for path in kept}
    if status and not was_stopped:
        how = f"with status {status}" if status > 0 else f"by signal {-status}"
        raise ParityError(f"the script failed: it ended {how}, so no job was written")
    if not notes:
        raise ParityError(
            "the script called no loss of torch, Keras, optax or tf.nn, so no job was written. "
            "A loss that is written in plain operations is not seen, nor is Python that runs with -I, -E or -S"
        )
    return Recording(calls, was_stopped, batches)


def _arrays_in(path: Path) -> dict[str, Array]:
    with np.load(path) as arrays:
        return dict(arrays)


def _run(command: Sequence[str], environment: dict[str, str], enough: Path) -> int:
    try:
        script = subprocess.Popen(command, env=environment)
    except OSError as error:
        hint = ": put the interpreter first, as in `-- python train.py`" * command[0].endswith(".py")
        raise ParityError(f"cannot run {command[0]} ({error.strerror}){hint}") from None
    try:
        while script.returncode is None and not enough.exists():
            with suppress(subprocess.TimeoutExpired):
                script.wait(POLL)
    finally:
        end_with_children(script)
    return script.wait()
