"""The command line. Nothing heavy is imported before the arguments are read."""

import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress

from .. import interrupts
from ..errors import ParityError, told
from . import streams
from .arguments import parser

_INTERRUPTED = "parity: interrupted\n"


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 nothing found, 1 a finding, 2 could not run."""
    with interrupts.handled(), streams.surviving_closed_pipes():
        try:
            return _run(argv)
        except (ParityError, OSError) as error:
            complaint = f"parity: {told(error)}\n"
        except KeyboardInterrupt:
            complaint = _INTERRUPTED
        except Exception:  # a fault of ours must not read as a finding
            # Some libraries turn an interrupt into an error of their own.
            complaint = _INTERRUPTED if interrupts.has_come() else traceback.format_exc()
        with suppress(OSError):  # nor must a full disk under standard error
            sys.stderr.write(complaint)
    return 2


def _run(argv: Sequence[str] | None) -> int:
    arguments = parser().parse_args(argv)
    from ..worker.tuning import collect_rarely
    from . import commands

    collect_rarely()
    with streams.clear_of_reports(arguments):
        return int(getattr(commands, arguments.command)(arguments))
