"""Exact values with their error units, and the rules under which they are worked out."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..losses.loss import Formula
from ..model import nonfinite
from ..model.formats import FLOAT32, Array, Format

MULTIPLIER = 4  # budget = MULTIPLIER * unit, for every loss and framework


class Estimate(NamedTuple):
    """Exact values, and how far a right implementation may be from them."""

    exact: Array
    unit: Array
    fragile: Any = nonfinite.NONE  # flags for the infinities, or NaN, that are right too

    def where(self, mask: Any, exact: Any, unit: Any = 0.0, fragile: Any = nonfinite.NONE) -> Estimate:
        """A copy with other content under the mask."""
        return Estimate(*(np.where(mask, *pair) for pair in zip((exact, unit, fragile), self, strict=True)))

    def plus(self, other: Estimate) -> Estimate:
        exact = self.exact + other.exact
        return Estimate(exact, self.unit + other.unit, nonfinite.added(self.fragile | other.fragile, exact))

    def times(self, factor: Any) -> Estimate:
        return Estimate(self.exact * factor, self.unit * np.abs(factor), nonfinite.multiplied(self.fragile, factor))

    def allowing(self, flags: Any) -> Estimate:
        return self._replace(fragile=self.fragile | flags)

    def widened(self, error: Any) -> Estimate:
        """With this much more budget."""
        return self._replace(unit=self.unit + error / MULTIPLIER)


class Terms(NamedTuple):
    """A loss, and its gradients by their inputs' names."""

    value: Estimate
    gradients: Mapping[str, Estimate]

    @property
    def gradient(self) -> Estimate:
        """The prediction's."""
        return next(iter(self.gradients.values()))

    def but(self, value: Estimate | None = None, gradient: Estimate | None = None) -> Terms:
        changed = {} if gradient is None else {next(iter(self.gradients)): gradient}
        return Terms(self.value if value is None else value, {**self.gradients, **changed})

    def each_gradient(self, change: Callable[[Estimate], Estimate]) -> Terms:
        return Terms(self.value, {name: change(gradient) for name, gradient in self.gradients.items()})

    def plus(self, other: Terms) -> Terms:
        gradients = {name: gradient.plus(other.gradients[name]) for name, gradient in self.gradients.items()}
        return Terms(self.value.plus(other.value), gradients)

    def times(self, factor: Any) -> Terms:
        return self.but(value=self.value.times(factor)).each_gradient(lambda gradient: gradient.times(factor))


class Rules(NamedTuple):
    """The reference's parameters. The defaults are the textbook; the ledger changes them."""

    format: Format = FLOAT32  # of the arithmetic
    formula: Formula | None = None  # in place of the loss's own; its budget is measured
    rounds_activation: str = ""  # "reciprocal" if its output is rounded as 1 / sum is; "quotient" if just once
    clip: tuple[float, float] | None = None  # bounds on probabilities
    clip_slope: float = 1.0  # the clip's derivative at a bound
    slope_bounds: tuple[float, float] | None = None  # where that derivative ends, if not at the bounds
    renormalise: str = "never"  # or "before" or "after" clipping
    log_shift: float = 0.0  # added to a probability inside the logarithm
    log_floor: float = -np.inf
    variance_floor: float = 0.0  # least p(1-p) in the gradient of binary cross-entropy
    last_axis: str = "keep"  # or "mean" or "sum", for a loss whose formula is elementwise
    denominator: str = "kept"  # or "weights", "given_weights", "rows" or "first_axis"
    empty_mean: float = np.nan
    factor: float = 1.0
    lost_over_rows: float = 0.0  # the share of its terms that a layer's gradient may lose, beyond a float32 sum
    replicas: str = "whole"  # or the "mean" or "sum" of the gradients of each one's own loss, or the "first" alone
    reports: str = "all"  # or the "first" replica's losses, or all with the earlier ones "recounted" by each replica
    watches_first_replica: bool = False  # alone, for an overflow of the scaled gradient
    micro_batches: str = "whole"  # or the "mean" of theirs
    evaluation: str = "whole"  # or the "mean" of the batches' losses, weighted by their rows
    multiplies_mask: bool = False  # the padding's losses are multiplied by 0, and not left out
    value_only: bool = False  # the caller reads no gradient, so those need not be right
    exact_only: bool = False  # the caller takes slopes, so no unit is measured and no rounding is followed
    bounds_sums: bool = True  # whether a unit includes the worst error of a sum, or leaves that to the caller

    # The reference works in float64, so its own rounding counts as well.
    @property
    def u(self) -> float:
        return self.format.u + 2.0**-53

    @property
    def u_sum(self) -> float:
        return self.format.u_sum * self.bounds_sums + 2.0**-53


def total(terms: Array) -> Array:
    """The sum over the last axis, which is kept."""
    return np.add.reduce(terms, -1, keepdims=True)


def sum_error(terms: Array, u: float) -> Array:
    """Bounds the rounding error of `total`, in any order of summation.

    An addition loses no more than u times the whole sum, and no more than its smaller operand.
    """
    size = np.abs(terms)
    losses = np.minimum(size, u * total(size), out=size)
    return total(losses) - np.maximum.reduce(losses, -1, keepdims=True, initial=0)


def weigh(weight: Any, values: Array) -> Array:
    """weight * values, where 0 * inf is 0."""
    product = weight * values
    return np.where(weight == 0, 0.0, product) if math.isnan(np.add.reduce(product, None)) else product
