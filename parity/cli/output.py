"""Progress on standard error, and reports to the terminal and to files."""

import importlib
import os
import sys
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
from ..report.unjudged import tell_unjudged
from ..runs.record import Result
from . import overwriting
from .arguments import OUTPUTS

MOST_ANNOUNCED = 20


def check_paths(arguments: Namespace, *inputs: Path | None) -> None:
    """Before any work: every output can be written, and none would replace an input or other work."""
    outputs = {name: path for name in (*OUTPUTS, "out") if (path := getattr(arguments, name, None))}
    overwriting.check(outputs, [*filter(None, inputs), *_environment_files(arguments)])


def _environment_files(arguments: Namespace) -> Iterator[Path]:
    """The interpreter, the fixtures, the job, and the files among an upgrade's requirements."""
    names = [getattr(arguments, "python", None) or sys.executable, *getattr(arguments, "fixture", ())]
    names += filter(None, [getattr(arguments, "job", None)])
    if arguments.command == "upgrade":
        names += [*arguments.old, *arguments.new]
    return (Path(name) for name in names if os.path.isfile(name))


def publish(report: Report, arguments: Namespace) -> int:
    tell_unjudged(report)
    for name in OUTPUTS:
        if path := getattr(arguments, name):
            text = importlib.import_module(f"parity.report.{name}").render(report)
            try:
                files.write(path, text.encode(errors="replace"))
            except ParityError:
                terminal.show(report, getattr(arguments, "verbose", False))  # a full disk does not cost the verdict
                raise
    terminal.show(report, getattr(arguments, "verbose", False))
    return report.status


def announcer() -> Callable[[Result], None]:
    """Names the first failing check of each loss and implementation, up to a screenful."""
    named: set[tuple[str, str]] = set()

    def announce(result: Result) -> None:
        check = result.check
        if (pair := (check.implementation, check.spec.loss)) not in named and len(named) < MOST_ANNOUNCED:
            named.add(pair)
            print(f"parity: found a failing check: {result.id}", file=sys.stderr, flush=True)

    return announce


@contextmanager
def progress(label: str) -> Iterator[Callable[[int], Callable[[], object]]]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal, refresh_per_second=4) as bar:
        task = bar.add_task(label, total=None)

        def start(total: int) -> Callable[[], object]:
            bar.update(task, total=total)
            return partial(bar.advance, task)

        yield start
