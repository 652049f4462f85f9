"""Writes output files, so that a failed write never damages what was there. Streams are added to, never emptied."""

import fcntl
import os
import re
import select
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from . import interrupts
from .errors import ParityError

STDOUT, STDERR = 1, 2
_MOST_LINKS = 40  # as many as Linux follows


def check_writable(path: Path) -> None:
    """Catches a bad path before the work starts."""
    with _writing(path):
        with suppress(FileNotFoundError):
            path.stat()  # raises for a loop of links
        if path.is_dir():
            raise ParityError(f"cannot write {path}: it is a folder")
        if path.is_block_device():
            raise ParityError(f"cannot write {path}: it is a disk")
        if (number := descriptor(path)) is not None:
            if fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
                raise ParityError(f"cannot write {path}: it is open for reading only")
        elif path.exists() and not os.access(path, os.W_OK):
            raise ParityError(f"cannot write {path}: it is read-only")
        elif not is_stream(path):
            tempfile.TemporaryFile(dir=path.resolve().parent).close()


def write(path: Path, content: bytes) -> None:
    with _writing(path):
        if (number := descriptor(path)) is not None:
            with interrupts.allowed():  # its reader may never come
                send(number, content)
        elif is_stream(path):
            with interrupts.allowed(), path.open("ab") as stream:
                send(stream.fileno(), content)
        else:
            _replace(path.resolve(), content)


def send(number: int, content: bytes) -> None:
    """Writes all of it to a file descriptor. A reader that has left, as `head` does, is no error."""
    rest = memoryview(content)
    with suppress(ConnectionError):
        while rest:
            try:
                rest = rest[os.write(number, rest) :]
            except BlockingIOError:
                select.select([], [number], [])


def is_stream(path: Path) -> bool:
    """Whether it is a pipe, a device or an open file such as /dev/stdout, none of which may be replaced."""
    if descriptor(path) is not None or _descriptor_entry(path):
        return True
    return path.exists() and not path.is_file()


def descriptor(path: Path) -> int | None:
    """The file descriptor of this process that the path stands for, if any."""
    if entry := _descriptor_entry(path):
        ours = entry.parent in (Path("/dev/fd"), Path("/proc/self/fd").resolve())
        return int(entry.name) if ours else None
    if path.is_file():  # as in `--markdown summary.md >> summary.md`
        return next((number for number in (STDOUT, STDERR) if leads_to(path, number)), None)
    return None


def leads_to(path: Path, number: int) -> bool:
    """Whether what is written to the path ends up where this file descriptor's output does."""
    try:
        named = descriptor(path) if _descriptor_entry(path) else None
        return os.path.samestat(os.stat(path if named is None else named), os.fstat(number))
    except OSError:
        return False


def _descriptor_entry(path: Path) -> Path | None:
    """The /dev/fd/N or /proc/PID/fd/N that the path's links go through."""
    for _ in range(_MOST_LINKS):
        path = Path(os.path.realpath(path.parent), path.name)
        if re.fullmatch("[0-9]{1,9}", path.name) and path.parent.name == "fd" and path.parts[1] in ("dev", "proc"):
            return path
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _replace(target: Path, content: bytes) -> None:
    with interrupts.held(), tempfile.TemporaryDirectory(dir=target.parent, prefix=".parity-") as folder:
        with (draft := Path(folder) / "draft").open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        with suppress(OSError):  # there is no earlier file, or its file system has no permissions
            shutil.copymode(target, draft)
        draft.replace(target)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ParityError(f"cannot write {path}: {error.strerror}") from None
