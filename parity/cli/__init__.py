"""The command line. Nothing heavy is imported before the arguments are read."""

import os
import signal
import sys
import traceback
from collections.abc import Sequence

from ..errors import ParityError
from .arguments import parser


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 nothing found, 1 a finding, 2 could not run."""
    for ending in (signal.SIGTERM, signal.SIGHUP):  # clean up as after Ctrl-C
        signal.signal(ending, signal.default_int_handler)
    try:
        arguments = parser().parse_args(argv)
        from ..worker.tuning import collect_rarely
        from . import commands

        collect_rarely()
        return int(getattr(commands, arguments.command)(arguments))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ParityError, OSError) as error:
        print(f"parity: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        print("parity: interrupted", file=sys.stderr)
    except Exception:  # a fault of ours must not read as a finding
        traceback.print_exc()
    return 2
