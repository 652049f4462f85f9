"""What the controller asks of a pair, and what it is told about the example."""

from __future__ import annotations

from typing import Any, NamedTuple

FUNCTION, REFERENCE, DESCRIBE = "function", "reference", "describe"
FRAMEWORKS = ("torch", "jax", "tensorflow", "numpy")
OWN_RULE = "own rule"  # a fact of an outcome: whether such a derivative came from a rule that the user wrote for it
DOUBT = "doubt of "  # before the name of a gradient that was found by differences: how far off it may be


class Unavailable(Exception):
    """The framework, or its device, is not there."""


class Order(NamedTuple):
    side: str  # FUNCTION or REFERENCE; or DESCRIBE, for the example
    framework: str = "numpy"
    device: str = "cpu"
    widened: bool = False  # every float is a float64, whatever the code casts to
    output: int | str | None = None  # the part of the result that counts
    setting: tuple[tuple[str, Any], ...] = ()  # options that get another value, by name
    lot: int = 0  # chooses the elements of a gradient that are found by differences
    derivative: str = ""  # SECOND or FORWARD, to be taken along tangents beside the gradients


class Argument(NamedTuple):
    """An array of the example, or a parameter of both functions."""

    name: str
    array: Any  # which travels packed
    dtype: str
    requires_grad: bool
    parameter: bool


class Description(NamedTuple):
    arguments: list[Argument]
    counts: dict[str, int]  # the example's plain integers, which may be sizes
    call: str  # the example as keywords of `check`, with `<<name>>` for each argument; empty if it cannot be written
    framework: str  # of the example's arrays
    device: str
    mentions: dict[str, list[str]]  # by side, the frameworks that its code names
    numbers: dict[str, list[float]]  # by side, the constants in its code and settings
    settings: dict[str, int]  # the reference's integers that have names
    options: dict[str, Any]  # the floats, flags and words that both sides are given, or have as defaults
    words: list[str]  # in the reference's code
    unshared: dict[str, list[str]]  # by side, its parameters that the other side lacks
    copied: bool  # whether the function's parameters had other values than the reference's
    minds_nan: bool  # whether the reference's code looks for NaN
    is_module: bool  # whether the function holds a torch module
    versions: dict[str, str]
