"""What travels between controller and worker: plain values only, since their NumPy versions may differ."""

from __future__ import annotations

import os
import tempfile
from typing import Any, Callable, Literal, NamedTuple, TypedDict

import numpy as np

from .outputs import GRADIENT, VALUE
from .storage import CONTIGUOUS

MAPPED_BYTES = 1 << 20  # larger arrays travel as files of their own, which the reader maps
ARRAY_SUFFIX = ".array"
PROTOCOL = 4

# A worker's replies, a line each. They are not exit statuses, since a user's function can exit with any.
SETTING_UP, SET_UP = "setting up", "set up"  # around the loading of a user's function, after the frameworks'
DONE = "done"  # a batch is answered
RESTART = "restart"  # the worker answered, but is no longer fit for work
NO_ROOM = "no room"  # it could not write its answer


# Inputs that a call gets as they are, and not as tensors, by the name that stands in place of their dtype.
UNTENSORED: dict[str, Callable[[Any], Any]] = {
    "Python ints": lambda array: array.astype(int).tolist(),
    "Python floats": lambda array: array.tolist(),
    "NumPy float32": lambda array: array.astype(np.float32)[()],
    "NumPy float64": lambda array: array.astype(np.float64)[()],
}


Mode = Literal["eager", "graph", "compiled"]

# What stands in an outcome in place of an exception's name, when the call never came back or was never made.
CRASH, HANG, ABANDONED = "crash", "hang", "abandoned"
BREAKDOWNS = (CRASH, HANG)
UPSTREAM = "upstream"  # among the names of what a call modified


class Packed(TypedDict):
    """An array on its way."""

    dtype: str  # the tensor's, which NumPy may lack
    carrier: str  # the NumPy type in which it travels
    shape: tuple[int, ...]
    data: bytes | str  # its bytes, or the file that holds them


class Request(NamedTuple):
    source: str  # defines forward(), which takes the inputs by name
    inputs: dict[str, Packed]
    differentiable: tuple[str, ...] = ()  # the inputs whose gradients are wanted
    mode: Mode = "eager"
    upstream: list[float] = [1.0]  # repeats over the value's shape
    memory: str = CONTIGUOUS
    setup: str = ""  # statements that set the global state that the call needs
    teardown: str = ""  # statements that restore it
    pipeline: bool = False  # forward() gives the gradient too
    repeat: bool = False
    derivative: str = GRADIENT  # for a second or forward one, the tangents are among the inputs
    contexts: tuple[str, ...] = ()  # other ways in which to make the same call
    order: dict[str, Any] = {}  # for a user's function and reference, the fields of an `Order`
    timed: bool = False  # its outcome's seconds must not include compiling


class Output(NamedTuple):
    array: Any
    dtype: str  # the tensor's


class Outcome(NamedTuple):
    """What a framework did."""

    outputs: dict[str, Output] = {}  # the value first
    device: str = ""
    modified: tuple[str, ...] = ()  # the inputs that the call wrote to
    unrepeatable: bool = False  # a second call gave other bits
    error: str = ""  # an exception's type name, or a breakdown
    message: str = ""
    departures: dict[str, Outcome] = {}  # by context, the outcomes that differ from this one
    where: str = ""  # FILE:LINE of the exception, if it passed through a user's code
    seconds: float = 0.0  # of processor time
    facts: dict[str, Any] = {}  # for a question about those, the answer

    @property
    def value(self) -> Any:
        return self.outputs[VALUE].array

    @property
    def gradient(self) -> Any:
        return self.outputs[GRADIENT].array


def pack_outcome(outcome: Outcome, folder: str) -> dict[str, Any]:
    return {
        **outcome._asdict(),
        "outputs": {name: pack(each.array, each.dtype, folder) for name, each in outcome.outputs.items()},
        "departures": {context: pack_outcome(other, folder) for context, other in outcome.departures.items()},
    }


def unpack_outcome(fields: dict[str, Any]) -> Outcome:
    fields["outputs"] = {name: Output(unpack(each), each["dtype"]) for name, each in fields["outputs"].items()}
    fields["departures"] = {context: unpack_outcome(other) for context, other in fields["departures"].items()}
    return Outcome(**fields)


def pack(array: Any, dtype: str, folder: str, carrier: Any = None) -> Packed:
    carrier = np.dtype(carrier or array.dtype)
    data: bytes | str
    if array.nbytes < MAPPED_BYTES:
        data = array.astype(carrier, copy=False).tobytes()
    else:
        handle, data = tempfile.mkstemp(ARRAY_SUFFIX, dir=folder)
        with os.fdopen(handle, "wb") as file:
            flags: Any = ["external_loop", "buffered"]
            for part in np.nditer(array, flags, order="C", buffersize=1 << 18):
                file.write(np.ascontiguousarray(part, carrier).data)
    return {"dtype": dtype, "carrier": carrier.str, "shape": array.shape, "data": data}


def unpack(packed: Packed) -> Any:
    """A read-only array."""
    if isinstance(packed["data"], bytes):
        return np.ndarray(packed["shape"], packed["carrier"], packed["data"])
    return np.asarray(np.memmap(packed["data"], packed["carrier"], "r", shape=packed["shape"]))
