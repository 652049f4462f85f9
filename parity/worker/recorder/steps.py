"""Counts steps, and holds the script once it has had enough of them."""

from __future__ import annotations

import os
import sys
import time
from collections import Counter
from contextlib import suppress

from . import settings

LIMIT = int(os.environ.get(settings.STEPS, "0"))
PATIENCE = 60  # seconds that a process waits to be ended

_ENOUGH = os.path.join(os.environ.get(settings.FOLDER, ""), settings.ENOUGH)
_begun: Counter[object] = Counter()


def begin(what: object) -> None:
    """`what` happens once in each step. The controller ends all the script's processes together."""
    _begun[what] += 1
    if 0 < LIMIT < _begun[what]:
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        with suppress(OSError), open(_ENOUGH, "w"):
            time.sleep(PATIENCE)
        os._exit(1)
