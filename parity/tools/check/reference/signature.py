"""What the arguments are: each one's role, and which axes go together."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Literal, NamedTuple, get_args

import numpy as np

from ....model.formats import FORMATS, Array

Sizes = Mapping[str, int]  # by dimension

Continuous = Literal[
    "values", "positive", "negative", "fractions", "probabilities", "log-probabilities", "directions", "boxes"
]
Discrete = Literal["mask", "binary", "signs", "one-hot", "labels", "lengths", "groups", "choices", "fixed"]
Role = Literal[Continuous, Discrete, "size"]
CONTINUOUS: tuple[Role, ...] = get_args(Continuous)
ROLES: tuple[Role, ...] = (*CONTINUOUS, *get_args(Discrete))
NORMALISED: tuple[Role, ...] = ("probabilities", "log-probabilities", "directions")
SIZE_DTYPE = "Python ints"


class Axis(NamedTuple):
    """Its size is `factor` times a dimension's, plus `offset`. A fixed axis has only the offset."""

    dimension: str = ""
    factor: int = 1
    offset: int = 0

    def size(self, sizes: Sizes) -> int:
        return self.factor * sizes.get(self.dimension, 0) + self.offset

    def __str__(self) -> str:
        if not self.dimension:
            return str(self.offset)
        return f"{self.factor if self.factor > 1 else ''}{self.dimension}" + (f"{self.offset:+}" if self.offset else "")


@dataclass(frozen=True, eq=False)
class Input:
    """An array among the arguments, a parameter, or a plain integer that tells a size."""

    name: str
    example: Array
    dtype: str
    axes: tuple[Axis, ...]
    role: Role = "fixed"
    parameter: bool = False
    along: int = -1  # the axis over which it is one-hot
    over: tuple[int, ...] = (-1,)  # the axes over which it is normalised
    bound: Axis = field(default_factory=Axis)  # what labels index, lengths reach, or a size tells
    padding: float | None = None  # the label that the reference ignores; NaN for a missing target; -inf in a mask
    is_declared: bool = False  # its role is the user's word
    padding_is_stated: bool = False  # by the example or the reference's own code, and not only by its behaviour

    @property
    def floating(self) -> bool:
        return self.dtype in FORMATS

    @property
    def continuous(self) -> bool:
        return self.role in CONTINUOUS

    def shape(self, sizes: Sizes) -> tuple[int, ...]:
        return tuple(axis.size(sizes) for axis in self.axes)

    @cached_property
    def finite(self) -> Array:
        """The example's numbers, without those that only mask."""
        numbers = self.example[np.abs(self.example) < 1e8].astype(float)
        return numbers if numbers.size else np.zeros(1)

    @cached_property
    def centre(self) -> float:
        """The example's mean, if that is clearly not 0."""
        mean = float(self.finite.mean())
        return mean if abs(mean) > self.finite.std() else 0.0

    @cached_property
    def spread(self) -> float:
        return float(self.finite.std()) or abs(self.centre) / 2 or 1.0

    @cached_property
    def level(self) -> float:
        return float(np.abs(self.finite).mean()) or 1.0

    @cached_property
    def reach(self) -> float:
        """The largest element of its tangent: a power of two near its level, which every dtype holds."""
        return float(2.0 ** np.clip(np.rint(np.log2(self.level)), -10, 10))

    def tangent(self, shape: tuple[int, ...]) -> Array:
        """The direction in which second and forward derivatives are taken. No element is near 0."""
        random = np.random.Generator(np.random.PCG64(zlib.crc32(self.name.encode())))
        return np.asarray(self.reach * random.choice([-1, 1], shape) * random.integers(4, 17, shape) / 16)


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Input, ...]
    example_sizes: Sizes
    sizes: Sizes  # at which most inputs are drawn
    small: Sizes  # for the other dimensions, while one is large
    gradients: tuple[str, ...] = ()
    least: Sizes = field(default_factory=dict)  # for dimensions that some input may index

    @cached_property
    def continuous(self) -> list[Input]:
        return [each for each in self.inputs if each.continuous]

    @cached_property
    def main_dtype(self) -> str:
        """The example's, which is that of the first input with a gradient."""
        floats = sorted((each for each in self.inputs if each.floating), key=lambda x: x.name not in self.gradients)
        return floats[0].dtype

    def dtypes(self, dtype: str) -> dict[str, str]:
        """In its own dtype the example keeps any mixture."""
        is_cast = dtype != self.main_dtype
        return {each.name: dtype if each.floating and is_cast else each.dtype for each in self.inputs}

    def rounded(self, inputs: Mapping[str, Array], dtype: str) -> dict[str, Array]:
        dtypes = self.dtypes(dtype)
        return {name: FORMATS[dtypes[name]].round(x) if dtypes[name] in FORMATS else x for name, x in inputs.items()}

    def tangents(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return {x.name: x.tangent(np.shape(inputs[x.name])) for x in self.inputs if x.name in self.gradients}

    def elements(self, sizes: Sizes) -> int:
        """Of the largest input."""
        return max(prod(each.shape(sizes)) for each in self.inputs)

    def allows(self, sizes: Sizes) -> bool:
        is_roomy = all(sizes[name] >= size for name, size in self.least.items())
        return is_roomy and all(size > 0 for each in self.inputs for size in each.shape(sizes))

    def has_one_class(self, sizes: Sizes) -> bool:
        """Which no training has, and libraries take to mean a binary loss. Labels that index rows are no classes."""
        classes = [each.bound for each in self.inputs if each.role == "labels" and each.bound not in each.axes]
        classes += [each.axes[each.along] for each in self.inputs if each.role == "one-hot"]
        return any(axis.dimension and axis.size(sizes) == 1 for axis in classes)

    def where(self, dimension: str) -> str:
        """In words."""
        return next(
            f"axis {number} of {each.name}"
            for each in self.inputs
            for number, axis in enumerate(each.axes)
            if axis.dimension == dimension
        )

    def size_told(self, dimension: str, sizes: Sizes) -> int:
        """That of the axis which `where` names."""
        return next(axis.size(sizes) for each in self.inputs for axis in each.axes if axis.dimension == dimension)


def resized(array: Array, shape: tuple[int, ...]) -> Array:
    """Cropped, or repeated."""
    for axis, size in enumerate(shape):
        if size != array.shape[axis]:
            array = array.take(np.arange(size) % array.shape[axis], axis)
    return array
