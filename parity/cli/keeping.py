"""Stores what a run has finished, whatever signal comes, and never an incomplete run in place of earlier files."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from .. import files, interrupts
from ..errors import ParityError
from ..report.of_run import verdict
from ..runs import file
from ..runs.record import Run
from .arguments import OUTPUTS


@contextmanager
def keeping(arguments: Namespace) -> Iterator[Callable[[Run], Run]]:
    """Gives a function that takes the run. Interrupts then wait until the block has ended and `--out` is written.

    End the workers within the block, since their scratch files may be what fills the disk.
    """
    kept: list[Run] = []
    with ExitStack() as stack:

        def keep(run: Run) -> Run:
            stack.enter_context(interrupts.held())
            kept.append(run)
            return run

        yield keep
        (run,) = kept
        _store(run, arguments)


def _store(run: Run, arguments: Namespace) -> None:
    if not run.complete:
        _spare_earlier_files(arguments)
    if arguments.out:
        try:
            file.save(run, arguments.out)
        except ParityError:
            print(verdict(run))
            raise


def _spare_earlier_files(arguments: Namespace) -> None:
    """Gives each such output another name."""
    for option in ("out", *OUTPUTS):
        path = getattr(arguments, option)
        if path and path.exists() and not files.is_stream(path) and path.stat().st_size:
            setattr(arguments, option, beside := path.with_name(f"{path.name}.incomplete"))
            print(f"parity: {path} is from an earlier run, so the finished results go to {beside}", file=sys.stderr)
