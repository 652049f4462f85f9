"""Pools that stay for the next check in this process, which then skips their imports."""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ...execution.pool import Pool

_RESTLESS = ("PYTEST_CURRENT_TEST",)  # variables that change with each test, and move no result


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


class Keeper:
    def __init__(self) -> None:
        self._kept: _Kept | None = None
        self._lock = threading.Lock()
        atexit.register(self._close)

    @contextmanager
    def pool(self, timeout: float, keras_backend: str = "") -> Iterator[Pool]:
        """The last check's pool, if a new one would be no different."""
        variables = {name: value for name, value in os.environ.items() if name not in _RESTLESS}
        conditions = _Conditions(os.getpid(), os.getcwd(), variables, keras_backend, timeout)
        with self._lock:
            if self._kept and self._kept.conditions != conditions:
                self._close()
            self._kept = kept = self._kept or _Kept(conditions, Pool(timeout=timeout))
            try:
                yield kept.pool
            finally:
                if not kept.pool.is_as_new:
                    self._close()

    def _close(self) -> None:
        kept, self._kept = self._kept, None
        if kept and kept.conditions.process == os.getpid():  # a forked child leaves its parent's worker alone
            kept.pool.close()


for_references, _for_kernels = Keeper(), Keeper()


@contextmanager
def kernel_pool(timeout: float, is_large: bool) -> Iterator[Pool]:
    """Only the worker of torch's stock losses stays. It runs no user's code, and no check changes its settings."""
    with Pool(timeout=timeout) if is_large else _for_kernels.pool(timeout) as pool:
        try:
            yield pool
        finally:
            pool.keep_only("torch")
