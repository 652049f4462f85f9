"""A pin is one line that says what a check did. docs/run-files.md describes it."""

import base64
import zlib

import msgspec
import numpy as np

from ..worker.wire import BREAKDOWNS
from .numbers import Numbers, alike, newly_wrong
from .record import RIGHT, WRONG, Result
from .sample import carrier
from .totals import Totals

NOT_RUN, NUMBERS = "not run", " numbers="
LIMIT = 1 << 20  # bytes after decompression


class _Stored(msgspec.Struct, omit_defaults=True):
    inputs: str
    sample: dict[str, bytes]
    totals: Totals | None = None
    wrong: tuple[str, ...] | None = ()


def behaviour(result: Result | None) -> str:
    """All but the numbers."""
    if result is None:
        return NOT_RUN
    seen, further = result.seen, [f"and in {context}" for context in result.further_contexts]
    if seen.error:
        return seen.error if seen.error in BREAKDOWNS else " ".join((f"raises {seen.error}", *further))
    standing = "right" if result.verdict in RIGHT else "wrong" if result.verdict in WRONG else "recorded"
    outputs = (f"{each.dtype}{list(each.shape)}".replace(" ", "") for each in seen.types.values())
    return " ".join((standing, *outputs, *seen.faults, *further))


def pin(result: Result | None) -> str:
    if result is None or result.seen.error:
        return behaviour(result)
    sample = {name: each.astype(_carrier(result, name)).tobytes() for name, each in result.sample.items()}
    packed = zlib.compress(msgspec.msgpack.encode(_Stored(result.inputs, sample, result.totals, result.wrong)))
    return behaviour(result) + NUMBERS + base64.urlsafe_b64encode(packed).decode()


def holds(text: str, result: Result | None) -> bool:
    """Whether the result is as the pin says, but for rounding. A pin may leave out its numbers."""
    told, _, packed = text.partition(NUMBERS)
    if told != behaviour(result):
        return False
    if not packed or result is None:
        return True
    stored = _unpacked(packed)
    lengths = {name: each.size * np.dtype(_carrier(result, name)).itemsize for name, each in result.sample.items()}
    if stored.inputs != result.inputs or lengths != {name: len(data) for name, data in stored.sample.items()}:
        return False
    sample = {name: np.frombuffer(data, _carrier(result, name)) for name, data in stored.sample.items()}
    return alike(Numbers(sample, stored.totals), result) and not newly_wrong(stored.wrong, result.wrong)


def validate(text: str) -> None:
    """Raises ValueError for a pin whose numbers cannot be read."""
    if NUMBERS in text:
        _unpacked(text.partition(NUMBERS)[2])


def _carrier(result: Result, output: str) -> str:
    return carrier(result.seen.types[output].dtype)


def _unpacked(packed: str) -> _Stored:
    try:
        data = zlib.decompressobj().decompress(base64.urlsafe_b64decode(packed), LIMIT)
        return msgspec.msgpack.decode(data, type=_Stored)
    except ValueError, zlib.error, msgspec.DecodeError:
        raise ValueError("the numbers of a pin are damaged") from None
