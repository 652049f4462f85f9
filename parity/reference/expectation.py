"""The reference's answer for a case, under any set of departures from the textbook."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..case import Case
from ..formats import FLOAT32, Array
from ..losses.terms import MULTIPLIER, Estimate, Rules, Terms
from .pipeline import trained
from .reduction import reduced
from .rows import unreduced

Amendment = Callable[[Case, Rules, Terms], Terms]


@dataclass(frozen=True)
class Effect:
    """A departure from the textbook, at one or more stages of the reference."""

    case: Callable[[Case], Case] | None = None  # what the inputs are taken for
    rules: Callable[[Case, Rules], Rules] | None = None
    rows: Amendment | None = None  # before reduction, classes last
    result: Amendment | None = None  # after reduction, classes last
    dtype: str | None = None  # of the value
    raises: str | None = None  # an exception's type name, or "crash"


def ruling(**changes: Any) -> Effect:
    return Effect(rules=lambda _, rules: rules._replace(**changes))


class Expectation(NamedTuple):
    """The arrays are flat: the value's elements, then the gradient's."""

    exact: Array
    budget: Array
    fragile: Array
    value_shape: tuple[int, ...]
    gradient_shape: tuple[int, ...]
    value_dtype: str
    gradient_dtype: str
    raises: str | None = None

    def split(self, flat: Array) -> tuple[Array, Array]:
        """A flat array as its value and gradient parts."""
        size = int(np.prod(self.value_shape))
        return flat[:size].reshape(self.value_shape), flat[size:].reshape(self.gradient_shape)


def expect(case: Case, effects: Sequence[Effect] = ()) -> Expectation:
    mixed = case.options.precision == "mixed" and case.format.half
    rules, stored = Rules(FLOAT32 if mixed else case.format), case.dtype
    with np.errstate(all="ignore"):
        for effect in effects:
            case = effect.case(case) if effect.case else case
            rules = effect.rules(case, rules) if effect.rules else rules
        terms = trained(case, rules) if case.family == "pipeline" else _evaluated(case, rules, effects)
        (value, value_unit, value_fragile), (gradient, gradient_unit, gradient_fragile) = terms
        fragile = np.empty(np.size(value) + gradient.size, bool)
        fragile[: np.size(value)] = np.ravel(value_fragile)
        fragile[np.size(value) :] = np.ravel(gradient_fragile)
        exact = np.concatenate((value, gradient), None)
        budget = MULTIPLIER * np.concatenate((value_unit, gradient_unit), None)
    budget[~np.isfinite(exact)] = 0
    dtype = next((effect.dtype for effect in reversed(effects) if effect.dtype), rules.format.name)
    raises = next((effect.raises for effect in effects if effect.raises), None)
    return Expectation(exact, budget, fragile, np.shape(value), gradient.shape, dtype, stored, raises)


def _evaluated(case: Case, rules: Rules, effects: Sequence[Effect]) -> Terms:
    terms = unreduced(case, rules)
    for effect in effects:
        terms = effect.rows(case, rules, terms) if effect.rows else terms
    terms = reduced(case, rules, terms)
    for effect in effects:
        terms = effect.result(case, rules, terms) if effect.result else terms
    if case.options.axis == -1:
        return terms
    parts = np.broadcast_arrays(*terms.gradient)
    return Terms(terms.value, Estimate(*(np.moveaxis(part, -1, case.options.axis) for part in parts)))
