"""Progress on standard error, and reports to the terminal and to files."""

import importlib
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from .. import files
from ..errors import ParityError
from ..report import terminal
from ..report.model import Report
from .arguments import OUTPUTS


def check_paths(arguments: Namespace, *inputs: Path | None) -> None:
    """Before any work: every output can be written, and none is an input or another output."""
    taken = {path.resolve() for path in inputs if path}
    for name in (*OUTPUTS, "out"):
        if path := getattr(arguments, name, None):
            files.check_writable(path)
            if path.resolve() in taken:
                raise ParityError(f"--{name} would overwrite {path}, which this command also uses")
            taken.add(path.resolve())


def publish(report: Report, arguments: Namespace) -> int:
    for name in OUTPUTS:
        if path := getattr(arguments, name):
            text = importlib.import_module(f"parity.report.{name}").render(report)
            files.write(path, text.encode(errors="replace"))
    terminal.show(report)
    return report.status


@contextmanager
def progress(label: str) -> Iterator[Callable[[int], Callable[[], object]]]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal, refresh_per_second=4) as bar:
        task = bar.add_task(label, total=None)

        def start(total: int) -> Callable[[], object]:
            bar.update(task, total=total)
            return partial(bar.advance, task)

        yield start
