"""What the reference says of one trial: the exact outputs, and their budgets. docs/reference.md has the method."""

from dataclasses import dataclass, field
from functools import cached_property
from math import sqrt

import numpy as np

from ....model.formats import FLOAT32, FORMATS, Array
from ....model.nonfinite import ANY
from ....oracles.expectation import Span
from ....runs.numbers import largest
from ....worker.outputs import SECOND_DERIVATIVE, gradient_of, is_derivative, is_gradient, is_slope
from ....worker.paired.order import DOUBT
from ....worker.wire import Outcome
from .numbers import LARGE
from .precision import Precision
from .trials import EXAMPLE, Trial

Outputs = dict[str, Array]
RESULT_ROUNDINGS = 4
LARGEST_EXPONENT, LARGEST_FACTOR = 1e5, 32
REACH, BLURRED_REACH = 1.25, 4  # times how far the nudges moved an element
OWN, HALF_OWN = 8, 4  # times the reference's own error
JUMPS = 4  # of a second derivative's largest, which several kinks may add up to


@dataclass(eq=False)
class Truth:
    trial: Trial
    precision: Precision
    noise: float  # the relative error that rounding explains
    outcome: Outcome  # of the reference in float64
    exact: Outputs  # with zeros for a gradient that it does not give
    native: Outcome | None = None  # of the reference in the trial's dtype
    scales: dict[str, float] = field(default_factory=dict)  # each output's size on ordinary numbers
    moved: list[Outputs] = field(default_factory=list)  # the exact outputs for nudged inputs
    own: Outputs = field(default_factory=dict)  # the reference's largest error in the trial's dtype
    growths: list[float] = field(default_factory=list)  # of each continuous input, beyond its ordinary size
    reaches: dict[str, float] = field(default_factory=dict)  # of the tangents, by input
    rounds: int = 0  # of nudges

    @cached_property
    def breaks_down(self) -> bool:
        """Whether the reference gives inf or NaN in the trial's dtype, where it does not in float64."""
        outputs = self.native.outputs if self.native else {}
        return any(
            not np.isfinite(each.array).all() and (np.isfinite(self.exact[name]) & ~np.isfinite(each.array)).any()
            for name, each in outputs.items()
            if name in self.exact and each.array.shape == self.exact[name].shape
        )

    @property
    def is_defined(self) -> bool:
        """Whether the reference's own gradients are finite. Those by differences are not its own."""
        return all(np.isfinite(x).all() or DOUBT + name in self.outcome.outputs for name, x in self.exact.items())

    def add_own(self, native: Outputs, exact: Outputs) -> None:
        for name in native.keys() & exact.keys() & self.exact.keys():
            if native[name].shape == exact[name].shape == self.exact[name].shape:
                error = np.nan_to_num(np.abs(native[name] - exact[name]), posinf=0)
                self.own[name] = np.asarray(np.maximum(self.own.get(name, 0), error))

    def draws(self, name: str) -> Array:
        """The exact output, and what each nudge made of it."""
        exact = self.exact[name]
        moved = (each[name] if name in each and each[name].shape == exact.shape else exact for each in self.moved)
        return np.stack([exact, *(np.where(np.isfinite(each), each, exact) for each in moved)])

    def rounding(self, name: str, dtype: str) -> Array:
        """The part of the budget that needs no nudges, for an answer in this dtype."""
        size, format = np.abs(self.exact[name]), FORMATS.get(dtype, FLOAT32)
        last = RESULT_ROUNDINGS * (format.u * size + max(format.tiny, self.precision.format.tiny))
        scale = max(self.scales.get(name, 0), self._terms(name))
        budget = self.noise * np.maximum(size, scale) + last + self._of_products(name) * scale
        if not is_derivative(name):
            return budget
        doubt = self.outcome.outputs.get(DOUBT + name)
        budget = budget + self._steepness(name) * np.maximum(size, scale) + (doubt.array if doubt else 0)
        if self.precision.upcasts:  # each path to an input is rounded to its dtype, before the paths are added
            budget += RESULT_ROUNDINGS * self.precision.format.u * max(largest(size), scale)
        return budget

    def _terms(self, name: str) -> float:
        """For a derivative along the tangents, the size of the terms that it adds up. They may cancel to nothing."""
        if is_gradient(name) or not is_derivative(name):
            return 0
        norms = (reach * np.linalg.norm(_finite(self.exact[gradient_of(x)])) for x, reach in self.reaches.items())
        share = float(sum(norms)) / sqrt(self.exact[name].size)
        if is_slope(name):
            return share / self._least_upstream
        varied = name.removeprefix(SECOND_DERIVATIVE)
        reach = self.reaches[varied]
        length = min(largest(self.trial.inputs[varied]) or reach, reach)  # over which a gradient may change wholly
        return max(share / length, largest(self.exact[name]), self.scales.get(gradient_of(varied), 0))

    def _at_kinks(self, name: str) -> float:
        """A derivative along the tangents adds up over every kink, so no one nudge shows how far it may go."""
        if is_slope(name):
            jumps = (reach * self._jumps(gradient_of(x)).sum() for x, reach in self.reaches.items())
            return float(sum(jumps)) / self._least_upstream
        return JUMPS * largest(self._jumps(name)) if name.startswith(SECOND_DERIVATIVE) else 0

    def _jumps(self, name: str) -> Array:
        """How much further than by rounding the nudges moved each element."""
        return np.maximum(_finite(np.ptp(self.draws(name), 0) - self.rounding(name, self.trial.dtype)), 0)

    @property
    def _least_upstream(self) -> float:
        count = sum(each.size for name, each in self.exact.items() if not is_derivative(name))
        return min(map(abs, self.trial.upstream[:count]))

    def _of_products(self, name: str) -> float:
        """The rounding of terms that cancel exactly in the reference, which no nudge shows, over the output's scale.

        A saturated value may be a log-sum-exp less a logit that was worked out apart. The probabilities behind a
        gradient may not add up to 1, and that is multiplied by any part that an input's rows share.
        """
        *_, second, first = sorted([1, 1, *self.growths])
        trial = self.trial
        if is_derivative(name):
            growth = first * first * second * trial.aligned
        else:  # a common offset is there to show terms that cancel, and the example has not grown
            growth = first * second * (LARGE in trial.topics and not trial.family.startswith(("offset", EXAMPLE)))
        return RESULT_ROUNDINGS * growth * (self.precision.format.u if self.precision.coarse else self.precision.u_sum)

    @cached_property
    def _loss(self) -> float:
        return max(largest(each) for name, each in self.exact.items() if not is_derivative(name))

    def _steepness(self, name: str) -> float:
        """A gradient often takes the exponential of a rounded number that is as large as the loss.

        A second derivative multiplies that error by such a number again.
        """
        again = min(max(self._loss, 1), LARGEST_FACTOR) if name.startswith(SECOND_DERIVATIVE) else 1
        u = self.precision.format.u / 4 if self.precision.coarse else self.precision.u_sum
        return 0 if self.trial.ordinary else RESULT_ROUNDINGS * u * min(self._loss, LARGEST_EXPONENT) * again

    @np.errstate(all="ignore")
    def span(self, name: str, actual: Array, dtype: str, stable: bool = False) -> Span:
        """For this answer, since a kink has two sides. `stable` leaves out the reference's own error."""
        exact, budget, precision = self.exact[name], self.rounding(name, dtype), self.precision
        if self.moved:
            draws = self.draws(name)
            reach = np.where(actual > exact, draws.max(0) - exact, exact - draws.min(0))
            budget = budget + (BLURRED_REACH * np.ptp(draws, 0) if precision.blurred else REACH * reach)
            budget = budget + self._at_kinks(name)
        if name in self.own and not stable:
            own = self.own[name]  # which another order of the same steps has at other elements
            typical = np.median(own[own > 0]) if own.any() else 0
            budget = budget + (HALF_OWN if precision.format.half else OWN) * np.maximum(own, typical)
        fragile = np.zeros(exact.shape, np.uint8)
        if not (known := np.isfinite(exact)).all():
            # A difference that was not taken has no doubt, and excuses no NaN.
            doubt = self.outcome.outputs.get(DOUBT + name)
            fragile = ANY * (~known & (doubt.array != 0 if doubt else True))
            exact, budget = np.where(known, exact, 0), np.where(known, budget, np.inf)
        return Span(name, exact.ravel(), np.ravel(budget), np.ravel(fragile))


def _finite(numbers: Array) -> Array:
    return np.nan_to_num(numbers, posinf=0, neginf=0)
