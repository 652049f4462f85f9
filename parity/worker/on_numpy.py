from __future__ import annotations

from typing import Any, Callable

import numpy as np

from .runtime import Evaluate, Runtime, cycled


class Backend(Runtime):
    mutable = True

    def tensor(self, array: Any, dtype: str, memory: str = "contiguous") -> Any:
        tensor = np.array(array, dtype, order="F" if memory == "transposed" else "C")
        return np.stack((np.ones_like(tensor), tensor), -1)[..., 1] if memory == "sliced" else tensor

    def read(self, tensor: Any) -> tuple[Any, str, str]:
        array = np.asarray(tensor)
        return array, array.dtype.name, "cpu"

    def differentiate(self, forward: Callable[..., Any], mode: str) -> Evaluate:
        def evaluate(tensors: dict[str, Any], upstream: Any) -> tuple[Any, Any]:
            with np.errstate(all="ignore"):
                value, pull_back = forward(**tensors)
                return value, pull_back(cycled(upstream, value.shape).astype(value.dtype))

        return evaluate
