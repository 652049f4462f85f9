"""A departure from the textbook, as the formula's oracle applies it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..model.case import Case
from .estimate import Estimate, Rules, Terms

Estimates = dict[str, Estimate]  # by output
Amendment = Callable[[Case, Rules, Estimate], Estimate]


class Raises(NamedTuple):
    """An exception. Its type alone would cover any other fault that raises that."""

    types: str  # names, with | between
    words: str  # a pattern in its message

    def matches(self, error: str, message: str) -> bool:
        return error in self.types.split("|") and bool(re.search(self.words, message, re.IGNORECASE))


@dataclass(frozen=True)
class Effect:
    """A departure from the textbook, at one or more stages of the reference.

    The case may be a block of rows, whose `batch` is the whole. Only a sum or a mean comes with the whole.
    """

    case: Callable[[Case], Case] | None = None  # what the inputs are taken for
    rules: Callable[[Case, Rules], Rules] | None = None
    rows: Callable[[Case, Rules, Terms], Terms] | None = None  # before reduction, classes last
    value: Amendment | None = None  # after reduction
    gradient: Amendment | None = None  # after reduction, classes last
    further: Callable[[Case, Rules, Estimates], Estimates] | None = None  # the derivatives beyond the gradients
    dtype: str | None = None  # of the value
    raises: Raises | None = None
    modifies: str = ""  # an input that the call writes to
    comes_first: bool = False  # the other effects work on its case and rules, even those of conventions


def ruling(**changes: Any) -> Effect:
    return Effect(rules=lambda _, rules: rules._replace(**changes))
