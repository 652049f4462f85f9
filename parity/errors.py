"""Errors for users."""

import errno
import re
import tempfile
from collections.abc import Iterable
from difflib import get_close_matches

FEW, MANY = 15, 64  # known names: so few need no suggestion, and so many are not listed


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
            raise ParityError(f"unknown {what} {name!r}: {_advice(name, known)}")


def _advice(name: str, known: list[str]) -> str:
    if len(known) <= FEW:
        return f"choose from {', '.join(known)}"
    plain = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower().removesuffix("_loss")  # as in CrossEntropyLoss
    containing = [each for each in known if len(plain) > 1 and plain in each]
    near = " or ".join(list(dict.fromkeys([*get_close_matches(plain, known, 3, 0.7), *containing]))[:5])
    if len(known) > MANY:
        return f"did you mean {near or ' or '.join(get_close_matches(name, known, 5, 0))}?"
    return f"{f'did you mean {near}? Otherwise ' * bool(near)}choose from {', '.join(sorted(known))}"
