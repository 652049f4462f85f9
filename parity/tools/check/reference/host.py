"""The worker of a function and its reference. It stays for the next check, which then skips the imports."""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ....adapters.base import Host
from ....execution.pool import Pool

_RESTLESS = ("PYTEST_CURRENT_TEST",)  # variables that change with each test, and move no result


class PairHost(Host):
    name = "your code"
    backend = "numpy"  # it imports the others as they are needed
    modules = {"kernels": ".kernel", "paired": ".paired.caller"}

    def __init__(self, keras_backend: str) -> None:
        self.environment = (("KERAS_BACKEND", keras_backend),) if keras_backend else ()


class _Conditions(NamedTuple):
    """What a worker inherits, and cannot change later."""

    process: int
    folder: str
    variables: dict[str, str]
    keras_backend: str
    timeout: float


class _Kept(NamedTuple):
    conditions: _Conditions
    pool: Pool


_kept: list[_Kept] = []  # at most one
_lock = threading.Lock()


@contextmanager
def kept_pool(keras_backend: str, timeout: float) -> Iterator[Pool]:
    """The last check's pool, if a new one would be no different."""
    variables = {name: value for name, value in os.environ.items() if name not in _RESTLESS}
    conditions = _Conditions(os.getpid(), os.getcwd(), variables, keras_backend, timeout)
    with _lock:
        if _kept and _kept[0].conditions != conditions:
            _close()
        if not _kept:
            _kept.append(_Kept(conditions, Pool(timeout=timeout)))
        try:
            yield _kept[0].pool
        finally:
            if not _kept[0].pool.is_as_new:
                _close()


@atexit.register
def _close() -> None:
    while _kept:
        kept = _kept.pop()
        if kept.conditions.process == os.getpid():  # a forked child leaves its parent's worker alone
            kept.pool.close()
