"""Brings a call on volumes, or on single numbers, to a shape that loss-parity has cases of."""

from collections.abc import Callable

from msgspec.structs import replace

from ...worker.recorder.settings import UNKNOWN
from .job import Array, Call, Shape


def reshaped(call: Call) -> tuple[Call, list[str]]:
    """The call, and any caveat."""
    rank = max(len(array.shape) for array in call.arrays)
    if rank == 0 and "axis" not in call.options:
        return _with_shapes(call, lambda shape: (1,)), ["its single numbers were tried as vectors of one"]
    if rank == 5 and call.options.get("axis", -1) in (1, -1):
        lacks_axis_1 = call.function.startswith("torch.") or call.options.get("axis") == 1  # as its labels do
        joined = _with_shapes(call, lambda shape: _joined(shape, 1 if len(shape) == 4 and lacks_axis_1 else 2))
        return joined, ["two of its five axes were tried as one"]
    return call, []


def _with_shapes(call: Call, change: Callable[[Shape], Shape]) -> Call:
    def changed(array: Array) -> Array:
        return replace(array, shape=change(array.shape), smallest=change(array.smallest) if array.smallest else None)

    return replace(call, arrays=tuple(map(changed, call.arrays)))


def _joined(shape: Shape, axis: int) -> Shape:
    """With this axis and the next as one. A shorter array, such as class weights, stays as it is."""
    if len(shape) < 4:
        return shape
    first, second = shape[axis : axis + 2]
    return *shape[:axis], UNKNOWN if UNKNOWN in (first, second) else first * second, *shape[axis + 2 :]
