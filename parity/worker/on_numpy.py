from __future__ import annotations

from typing import Any, Callable

import numpy as np

from .runtime import Evaluate, Runtime, Tensors, cycled
from .storage import CONTIGUOUS, placement
from .wire import Mode, Output


class Backend(Runtime):
    mutable = True

    def tensor(self, array: Any, dtype: str, layout: str = CONTIGUOUS) -> Any:
        if layout == CONTIGUOUS:
            return np.array(array, dtype, order="C")
        place = placement(array, layout)
        buffer = np.ones(place.room, dtype)[place.offset :]
        tensor = np.lib.stride_tricks.as_strided(buffer, array.shape, [buffer.itemsize * n for n in place.strides])
        tensor[...] = array
        return tensor

    @classmethod
    def read(cls, tensor: Any) -> Output:
        array = np.asarray(tensor)
        return Output(array.astype(np.float32) if array.dtype.name == "bfloat16" else array, array.dtype.name)

    def joined(self, tensors: list[Any]) -> Any:
        return np.concatenate([np.ravel(each) for each in tensors], dtype=float)

    @classmethod
    def device_of(cls, tensor: Any) -> str:
        return "cpu"

    def differentiate(self, forward: Callable[..., Any], names: tuple[str, ...], mode: Mode) -> Evaluate:
        def evaluate(tensors: Tensors, upstream: Any) -> tuple[Any, Tensors]:
            with np.errstate(all="ignore"):
                value, pull_back = forward(**tensors)
                return value, pull_back(cycled(upstream, value.shape).astype(value.dtype))

        return evaluate
