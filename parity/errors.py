"""Errors for users."""

import errno
import tempfile
from collections.abc import Iterable
from difflib import get_close_matches


class ParityError(Exception):
    """The job could not be done. The message names the cause; the command line exits 2."""


class NoRoom(ParityError):
    """Memory or disk space does not suffice."""


def told(error: Exception) -> str:
    """A failed write names no file. Outputs and the cache name theirs, so one without a name is a scratch file."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and not error.filename:
        return f"cannot write to {tempfile.gettempdir()} (TMPDIR chooses the folder): {error.strerror}"
    return str(error)


def require_known(what: str, names: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in names:
        if name not in known:
            close = known if len(known) < 16 else get_close_matches(name, known, 5, 0)
            raise ParityError(f"unknown {what} {name!r}: choose from {', '.join(close)}" + ", ..." * (close != known))
