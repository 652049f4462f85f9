"""Writes output files, so that a failed write never damages what was there."""

import os
import tempfile
from pathlib import Path

from .errors import ParityError


def check_writable(path: Path) -> None:
    """Catches a bad path before the work starts."""
    if path.is_dir():
        raise ParityError(f"cannot write {path}: it is a folder")
    if not _is_device(path):
        try:
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
        except OSError as error:
            raise ParityError(f"cannot write {path}: {error.strerror}") from None


def write(path: Path, content: bytes) -> None:
    try:
        if _is_device(path):
            path.write_bytes(content)
            return
        target = path.resolve()
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".parity-") as folder:
            with (draft := Path(folder) / "draft").open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        raise ParityError(f"cannot write {path}: {error.strerror}") from None


def _is_device(path: Path) -> bool:
    """Such as /dev/stdout, which must not be replaced."""
    return path.exists() and (not path.is_file() or path.parent == Path("/dev"))
