"""Lays out the arrays of a call of a loss of the whole batch as its formula takes them."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...errors import ParityError
from ...model.formats import Array


class Pixels(NamedTuple):
    """A segmentation's axes, but for the classes, which are last."""

    shape: tuple[int, ...]
    kept: tuple[int, ...]
    summed: tuple[int, ...]

    @staticmethod
    def of(shape: tuple[int, ...], axis: Any) -> Pixels:
        """By default, all but the first axis are summed."""
        if len(shape) < 2 or not shape[-1]:
            raise ParityError(f"a prediction of shape {shape} lacks an axis of samples, or classes on its last axis")
        every = tuple(range(len(shape)))
        try:
            summed = every[1:-1] if axis is None else tuple(sorted({every[each] for each in np.atleast_1d(axis)}))
        except IndexError, TypeError:
            raise ParityError(f"a prediction of shape {shape} has no axis {axis}") from None
        if every[-1] in summed:
            raise ParityError("expected does not sum over the last axis, which holds the classes")
        return Pixels(shape, tuple(each for each in every[:-1] if each not in summed), summed)

    @property
    def samples(self) -> tuple[int, ...]:
        return tuple(self.shape[each] for each in self.kept)

    @property
    def _order(self) -> tuple[int, ...]:
        return *self.kept, *self.summed, len(self.shape) - 1

    def gathered(self, array: Array) -> Array:
        """As rows by pixels by classes."""
        pixels = math.prod(self.shape[each] for each in self.summed)
        return array.transpose(self._order).reshape(math.prod(self.samples), pixels, self.shape[-1])

    def scattered(self, array: Array) -> Array:
        """The inverse of `gathered`."""
        return array.reshape([self.shape[each] for each in self._order]).transpose(np.argsort(self._order))
