"""Ctrl-C, SIGTERM and SIGHUP on the command line. The first raises KeyboardInterrupt; the next spare the clean-up."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
PATIENCE = 10.0  # seconds after the first signal, from which on another ends the clean-up too
_AGAIN = 0.05  # seconds until an interrupt that Python dropped is sent again


@dataclass
class _State:
    first: float | None = None  # when a signal came
    holds: int = 0
    is_due: bool = False  # the first signal waits for the holds to end


_state = _State()


@contextmanager
def handled() -> Iterator[None]:
    """A signal that the parent ignores, as `nohup` does SIGHUP, stays ignored."""
    with ExitStack() as stack:
        stack.callback(_forget)
        for number in SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, _on_signal))
        stack.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
        sys.unraisablehook = _on_unraisable
        yield


@contextmanager
def held() -> Iterator[None]:
    """Under `handled`, an interrupt waits until the block has ended."""
    _state.holds += 1
    try:
        yield
    finally:
        _state.holds -= 1
    if _state.is_due and not _state.holds:
        _state.is_due = False
        raise KeyboardInterrupt


@contextmanager
def allowed() -> Iterator[None]:
    """Lifts the holds, for work that may take long or wait for ever."""
    holds, _state.holds = _state.holds, 0
    try:
        if _state.is_due:
            _state.is_due = False
            raise KeyboardInterrupt
        yield
    finally:
        _state.holds = holds


def has_come() -> bool:
    return _state.first is not None


def _on_signal(*_: object) -> None:
    if _state.first is None:
        _state.first, _state.is_due = time.monotonic(), bool(_state.holds)
        if not _state.is_due:
            raise KeyboardInterrupt
    elif time.monotonic() - _state.first > PATIENCE:
        raise KeyboardInterrupt


def _on_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
    """Python drops what is raised in a finalizer, and an import runs many of those."""
    if unraisable.exc_type is KeyboardInterrupt:
        _forget()
        timer = threading.Timer(_AGAIN, signal.pthread_kill, (threading.get_ident(), signal.SIGTERM))
        timer.daemon = True
        timer.start()
    else:
        sys.__unraisablehook__(unraisable)


def _forget() -> None:
    _state.first, _state.is_due = None, False
