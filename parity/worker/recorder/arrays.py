"""What is noted of an array."""

from __future__ import annotations

import math
from typing import Any

from .sites import Line

MOST_READ = 1 << 22  # elements


class Backend:
    """Reads the tensors of one framework. This base reads NumPy's."""

    def mode(self) -> str:
        return "eager"

    def device(self, arrays: list[Any]) -> str:
        return "cpu"

    def dtype(self, array: Any) -> str:
        return str(getattr(array.dtype, "name", array.dtype)).rpartition(".")[2]

    def shape(self, array: Any) -> list[int]:
        return [int(length) for length in array.shape]

    def values(self, array: Any) -> Any:
        """Something that NumPy can read. It may raise where there are none."""
        return array

    def has_gradient(self, array: Any) -> bool:
        """Whether a gradient flows back into it, as far as the framework tells."""
        return False

    def is_strided(self, array: Any) -> bool:
        return False

    def setting(self, value: Any) -> Any:
        """An option's value, without any stand-in that tracing has put in its place."""
        return value

    def surroundings(self, device: str) -> dict[str, Any]:
        """Further keys of a call."""
        return {}

    def stack(self) -> list[Line]:
        """The lines that led to a call, where tracing hides them from Python's own stack."""
        return []

    def count(self, call: object) -> None:
        """Counts a step for this run of a call, if that is how the framework's steps are counted."""


def extent(array: Any, backend: Backend) -> dict[str, Any]:
    """The range of its finite values, and what else it holds. It is empty if they cannot be read."""
    import numpy as np

    try:
        while math.prod(array.shape) > MOST_READ:
            array = array[: array.shape[0] // 2] if array.shape[0] > 1 else array[0]
        values = np.asarray(backend.values(array)).astype(float)
    except Exception:
        return {}
    finite = values[np.isfinite(values)]
    others: dict[str, Any] = {"-inf": np.isneginf, "inf": np.isposinf, "nan": np.isnan}
    found: dict[str, Any] = {"nonfinite": [name for name, test in others.items() if test(values).any()]}
    if finite.size:
        found["whole"] = bool((finite == np.rint(finite)).all())
        found["range"] = [float(finite.min()), float(finite.max())]
    return found
