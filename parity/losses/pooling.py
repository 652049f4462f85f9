"""Losses that add up more than the last axis before they divide, and so have rows of their own."""

from __future__ import annotations

import math

# What one value of the loss is worked out from: every element, a row, or all that shares an index of the first axis.
POOLS = ("batch", "row", "sample")


def pooled_shape(shape: tuple[int, ...], pool: str) -> tuple[int, ...]:
    """The shape in which each pool is a row."""
    kept = {"batch": 0, "sample": 1, "row": len(shape) - 1}[pool]
    return (*shape[:kept], math.prod(shape[kept:]))
