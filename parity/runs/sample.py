"""Which elements of its outputs a run keeps."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..model.formats import Array
from ..oracles.expectation import ArrayType
from ..worker.outputs import GRADIENT, VALUE

SAMPLE = 64  # elements of the value and one gradient together; stored runs rely on this


class Place(NamedTuple):
    """One element of an output."""

    output: str
    position: tuple[int, ...]

    @staticmethod
    def of(output: str, index: int, shape: tuple[int, ...]) -> Place:
        return Place(output, tuple(map(int, np.unravel_index(index, shape))))

    def __str__(self) -> str:
        return f"{self.output}{list(self.position) or ''}"


def sampled(types: Mapping[str, ArrayType]) -> dict[str, Array]:
    """For each output, the flat indices that are kept."""
    if not {VALUE, GRADIENT} <= types.keys():
        return {name: _evenly(each.size, SAMPLE) for name, each in types.items()}
    values = types[VALUE].size
    taken = values if values + types[GRADIENT].size <= SAMPLE else min(values, SAMPLE // 4)
    return {name: _evenly(each.size, taken if name == VALUE else SAMPLE - taken) for name, each in types.items()}


@lru_cache(1024)
def _evenly(size: int, most: int) -> Array:
    count = min(size, most)
    return np.arange(count) * (size - 1) // max(count - 1, 1)


def carrier(dtype: str) -> str:
    """The NumPy type in which a sample of this dtype is stored."""
    return "<f8" if dtype == "float64" else "<f4"
