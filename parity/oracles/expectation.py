"""What an oracle gives: the right outputs of a case, and their budgets."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..model.formats import Array
from ..worker.outputs import VALUE
from .effect import Raises


class ArrayType(NamedTuple):
    shape: tuple[int, ...]
    dtype: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Span(NamedTuple):
    """What is right for some elements of one output. An oracle gives consecutive ones, flattened."""

    output: str
    exact: Array
    budget: Array
    fragile: Array  # flags for the infinities, or NaN, that are right too
    start: int = 0

    @property
    def stop(self) -> int:
        return self.start + self.exact.size

    def at(self, indices: Array) -> Span:
        """For these elements of it."""
        return Span(self.output, self.exact.flat[indices], self.budget.flat[indices], self.fragile.flat[indices])


class Expectation(NamedTuple):
    types: dict[str, ArrayType]  # by output, the value first
    spans: Iterable[Span]  # in any order, and one for each output unless the case is large
    raises: Raises | None = None

    def whole(self) -> dict[str, Span]:
        """By output, with arrays in the output's shape."""
        wholes = {
            name: Span(name, np.empty(each.shape), np.empty(each.shape), np.empty(each.shape, np.uint8))
            for name, each in self.types.items()
        }
        for span in self.spans:
            whole, part = wholes[span.output], slice(span.start, span.stop)
            whole.exact.reshape(-1)[part] = span.exact
            whole.budget.reshape(-1)[part] = span.budget
            whole.fragile.reshape(-1)[part] = span.fragile
        return wholes

    def with_value_dtype(self, dtype: str) -> Expectation:
        return self._replace(types=self.types | {VALUE: self.types[VALUE]._replace(dtype=dtype)})
