"""Whether the machine has room for a check."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from ..adapters.base import Adapter
from ..cases.build import elements
from ..cases.large import is_large
from ..errors import NoRoom
from ..machine import free_memory
from ..model.case import Spec
from ..worker.wire import Outcome

# In copies of the prediction, as float32 or wider: the most that a backend takes, and what travels in files.
IN_TORCH, IN_OTHERS, ON_DISK = 6, 14, 6
_OUT_OF_MEMORY = re.compile(
    r"MemoryError|(?i:out of memory|allocate memory|resource_?exhausted)|ended \(Killed|the bound on memory"
)
_DISK_TROUBLE = re.compile(
    r"(No space left on device|Disk quota exceeded|Read-only file system|\[Errno 13\] Permission denied).*"
)
_HALF_BUILT = re.compile(r"([^\s:]+\.so): (?:file too short|invalid ELF header)")


def shortage(size: int, scratch: Path, copies: int = IN_TORCH) -> str:
    """What is lacking for a prediction of this many bytes; empty if nothing."""
    for what, need, free in (
        ("of memory", copies * size, free_memory()),
        (f"in {scratch.parent} (TMPDIR chooses the folder)", ON_DISK * size, shutil.disk_usage(scratch).free),
    ):
        if need > free:
            return f"{need / 2**30:,.1f} GiB {what}, and {free / 2**30:,.1f} GiB is free"
    return ""


def require_room(specs: Iterable[Spec], adapters: Iterable[Adapter], scratch: Path) -> None:
    """Large checks run one at a time."""
    copies = IN_TORCH if all(adapter.backend == "torch" for adapter in adapters) else IN_OTHERS
    for spec in specs:
        width = 8 if spec.dtype == "float64" else 4
        if is_large(spec.family) and (lack := shortage(elements(spec) * width, scratch, copies)):
            raise NoRoom(f"{spec.family} needs {lack}")


def require_served(spec: Spec, outcome: Outcome) -> None:
    """A large check that ran out of memory says nothing about the loss."""
    if outcome.error and is_large(spec.family) and _OUT_OF_MEMORY.search(told := f"{outcome.error}: {outcome.message}"):
        raise NoRoom(f"{spec.family} ran out of memory: {told}")


def require_sound_disk(worker: str, outcomes: Iterable[Outcome]) -> None:
    """A compiler that cannot use its cache says nothing about the loss either."""
    for outcome in outcomes:
        if outcome.error and (trouble := _DISK_TROUBLE.search(outcome.message)):
            raise NoRoom(f"{worker} cannot use a file: {trouble[0]}")
        if outcome.error and (library := _HALF_BUILT.search(outcome.message)):
            raise NoRoom(f"{worker} cannot load {library[1]}, which an interrupted compiler may have left: remove it")
