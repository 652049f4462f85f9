"""Standard output and error, set up so that a plain `print` is right in every command."""

import errno
import io
import os
import stat
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

from .. import files


class _Forgiving(io.FileIO):
    def write(self, content: Any) -> int:
        try:
            files.send(self.fileno(), content)
        except OSError as error:
            has_hung_up = error.errno == errno.EIO and stat.S_ISCHR(os.fstat(self.fileno()).st_mode)
            if not has_hung_up:
                error.filename = "standard output" if self.fileno() == files.STDOUT else "standard error"
                raise
        return len(content)


def _forgiving(stream: TextIO) -> TextIO:
    """Unbuffered, so that nothing is left to fail while the interpreter exits."""
    raw = _Forgiving(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(raw, stream.encoding, "backslashreplace", write_through=True)


@contextmanager
def surviving_closed_pipes() -> Iterator[None]:
    """What nobody reads any more, in a pipe or on a terminal, is dropped, so the exit status stays the verdict's."""
    with ExitStack() as stack:
        for stream, original, redirect in (
            (sys.stdout, sys.__stdout__, redirect_stdout),
            (sys.stderr, sys.__stderr__, redirect_stderr),
        ):
            if not stream:  # closed from the start
                stack.enter_context(redirect(stack.enter_context(open(os.devnull, "w"))))
            elif original and stream is original:  # or else a program that calls `main` has put its own in place
                stack.enter_context(redirect(_forgiving(original)))
        yield


@contextmanager
def clear_of_reports(arguments: Namespace) -> Iterator[None]:
    """A report on standard output has it to itself. Printed text goes to standard error, unless that is taken too."""
    paths = [value for value in vars(arguments).values() if isinstance(value, Path) and value != Path(os.devnull)]
    if not any(files.leads_to(path, files.STDOUT) for path in paths):
        yield
        return
    both_taken = any(files.leads_to(path, files.STDERR) for path in paths)
    with redirect_stdout(io.StringIO() if both_taken else sys.stderr):
        yield
