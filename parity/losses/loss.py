"""What a loss's file states."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any, Callable, NamedTuple

Array = Any  # NumPy's, or autograd's tracer of one
Formula = Callable[..., Array]  # takes the inputs, classes last, and the options that are set, all by name


class Domain(NamedTuple):
    """The numbers on which a formula is defined. Families of inputs are chosen by it, and kept inside it."""

    kind: str = "values"
    low: float = -sys.float_info.max
    high: float = sys.float_info.max  # if it is infinite, the loss says what infinities and NaN give
    step: float = 0.0  # only multiples of this, which are exact, so that a threshold between them is sharp
    zero_rows: bool = True  # whether a row may be all zeros


REALS = Domain()
EXTENDED_REALS = Domain(low=-math.inf, high=math.inf)
NON_NEGATIVE = Domain(low=0.0)
POSITIVE = Domain(low=sys.float_info.min)
COUNTS = Domain(low=0.0, step=1.0)
DIRECTIONS = Domain(zero_rows=False)
UNIT_ROWS = Domain("unit rows", zero_rows=False)  # embeddings, which are drawn with a length of 1

# A classifier's predictions and targets, which are drawn together.
LOGITS, PROBS, LOG_PROBS = (EXTENDED_REALS._replace(kind=kind) for kind in ("logits", "probs", "log_probs"))
CLASSES, DISTRIBUTIONS, BINARY = (Domain(kind) for kind in ("labels", "distribution", "binary"))
# A margin loss's finite scores, which are drawn as logits are, and targets that are either their `low` or `high`.
SCORES = Domain("scores")
SIGNS, BITS = (Domain("sides", low, high=1.0, step=1.0) for low in (-1.0, 0.0))
LABEL_SETS = BITS._replace(kind="label sets")  # 1 for each of a row's labels, of which it may have any number


class Role(Enum):
    DIFFERENTIABLE = "its gradient is checked"
    FIXED = "numbers that are held fixed, such as a target"
    LABELS = "class numbers, which the formula gets as one-hot rows"
    INTEGERS = "whole numbers that the formula gets as they are, such as lengths"


class Input(NamedTuple):
    role: Role
    domain: Domain
    axes: tuple[str, ...] = ()  # their names, in a loss whose inputs differ in shape
    optional: bool = False  # a call has it, by keyword, only if the option of its name is set
    counts: str = ""  # for lengths, the axis along which each says where a row's padding starts

    def along(self, *axes: str, optional: bool = False, counts: str = "") -> Input:
        return self._replace(axes=axes, optional=optional, counts=counts)


def differentiable(domain: Domain) -> Input:
    return Input(Role.DIFFERENTIABLE, domain)


def fixed(domain: Domain) -> Input:
    return Input(Role.FIXED, domain)


LABELS = Input(Role.LABELS, CLASSES)
SEQUENCES = Input(Role.INTEGERS, Domain("sequences", step=1.0))  # of labels, for a prediction that has frames
LENGTHS = Input(Role.INTEGERS, COUNTS)
GROUPS = Input(Role.INTEGERS, Domain("groups", step=1.0))  # labels that only say which rows belong together
MASK = Input(Role.FIXED, Domain("mask", 0.0, 1.0, step=1.0), optional=True)  # 1 for the elements that count
WEIGHTS = Input(Role.FIXED, Domain("weights", low=0.0), optional=True)


class Form:
    """A formula and its inputs. The first is the prediction, and all have its shape unless they name their axes."""

    def __init__(self, formula: Formula, **inputs: Input) -> None:
        self.formula, self.inputs = formula, inputs
        self.prediction = next(iter(inputs.values()))
        self.differentiable = tuple(name for name, each in inputs.items() if each.role is Role.DIFFERENTIABLE)
        numbers = {name: each for name, each in inputs.items() if each.role is not Role.LABELS}
        self.continuous = tuple(name for name, each in numbers.items() if not each.domain.step)
        self.integers = tuple(name for name, each in inputs.items() if each.role is Role.INTEGERS)
        self.axes = {name: each.axes for name, each in inputs.items() if each.axes}

    def lengths(self, inputs: Mapping[str, Array]) -> dict[str, int]:
        """Of the named axes, in these inputs."""
        shapes = (zip(axes, inputs[name].shape) for name, axes in self.axes.items() if name in inputs)
        return {axis: length for shape in shapes for axis, length in shape}


class Per(Enum):
    """What a formula gives one value for."""

    ELEMENT = "each element"
    ROW = "each row"
    TERM = "each element, and a row's loss is the sum of those"
    BATCH = "whatever it makes of the whole batch, whose axes are named"


@dataclass(frozen=True)
class Loss:
    name: str
    per: Per
    forms: Mapping[str, Form]  # by what the prediction is, such as logits or probabilities
    # The values to try, the plainest first: of its own options, where None leaves one out, and of shared ones.
    options: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    # Further values of its own options, which are tried one at a time, and in each type that a number can have.
    edges: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    # Implementations round a step of this size, as in log(1 + x), so a smaller result is no more accurate than that.
    rounds_at: float = 0.0
    # It reads only the differences between its inputs, so an offset that they share must cost no accuracy.
    of_differences: bool = False
    # It reads logits only through a softmax, so an offset that a row shares must cost no accuracy either.
    of_softmax: bool = False
    # It is this other loss of a linear layer's output, and takes its families, its causes and its budget from that.
    head: str = ""
    # Its cost grows with the square of a row's length, so it gets no rows that are longer than this.
    most_columns: float = math.inf

    @cached_property
    def _stated(self) -> Mapping[str, Input]:
        """Its forms have the same inputs, but for their domains and the order of their axes."""
        return next(iter(self.forms.values())).inputs

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """Those that every call has."""
        return tuple(name for name, each in self._stated.items() if not each.optional)

    @cached_property
    def optional(self) -> tuple[str, ...]:
        return tuple(name for name, each in self._stated.items() if each.optional)

    @cached_property
    def axes(self) -> dict[str, tuple[str, ...]]:
        """By input. It is empty if they all have one shape."""
        return next(iter(self.forms.values())).axes

    @cached_property
    def target(self) -> str:
        """The kind of its target's domain. It is "values" for a loss that has no target too."""
        target = self._stated.get("target")
        return target.domain.kind if target else "values"

    @cached_property
    def has_classes(self) -> bool:
        return self.target in (CLASSES.kind, DISTRIBUTIONS.kind)

    @cached_property
    def has_similarities(self) -> bool:
        """Whether each row's value comes from its dot products with the other rows, or with references."""
        return next(iter(self._stated.values())).domain == UNIT_ROWS

    @cached_property
    def has_frames(self) -> bool:
        """Whether each row is a sequence of predictions, and its target a sequence of labels."""
        return self.target == SEQUENCES.domain.kind

    @cached_property
    def has_row_sides(self) -> bool:
        """Whether its target is one side for each row, and so has no last axis."""
        return self.by_row and self.target == SIGNS.kind

    @cached_property
    def has_clusters(self) -> bool:
        """Whether it is the adaptive softmax, whose classes are shared out among several layers."""
        return "head_weight" in self.inputs

    @cached_property
    def has_label_sets(self) -> bool:
        return self.target == LABEL_SETS.kind

    @cached_property
    def has_variance(self) -> bool:
        """Whether its input `variance` may be shared, as the option `variances` says."""
        return "variances" in self.options

    @cached_property
    def by_row(self) -> bool:
        return self.per in (Per.ROW, Per.BATCH)

    @cached_property
    def pools(self) -> bool:
        """Whether one value may come from several rows, as pooling.py says."""
        return "pool" in self.options

    @cached_property
    def summed(self) -> bool:
        return self.per is Per.TERM

    @cached_property
    def over_classes(self) -> bool:
        """Whether it is a cross-entropy, whose class weights go into the target."""
        return self.has_classes and self.per is Per.ROW and next(iter(self._stated.values())).domain != SCORES
