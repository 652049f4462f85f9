"""Choices by lot, where a profile cannot afford everything.

A lot is a hash of names. It is the same on every machine, and nothing else that exists can move it.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence

from ..model.case import Spec, spell

LOTS = 1 << 64


def lot(*names: str) -> int:
    return int.from_bytes(hashlib.sha256(" ".join(names).encode()).digest()[:8])


def by_lot(specs: Iterable[Spec]) -> list[Spec]:
    return sorted(specs, key=lambda spec: lot(spec.loss, spec.family, spell(spec.options), spec.dtype))


def meeting_each(values: Callable[[Spec], set[str]], specs: Iterable[Spec], taken: Sequence[Spec]) -> Iterator[Spec]:
    """Those already taken and then, by lot, each case that has one of its `values` which none before it had."""
    yield from taken
    met = {value for spec in taken for value in values(spec)}
    for spec in by_lot(specs):
        if new := values(spec) - met:
            met |= new
            yield spec


def meeting_each_value(specs: Iterable[Spec], taken: Sequence[Spec]) -> Iterator[Spec]:
    """Of each option."""
    return meeting_each(option_values, specs, taken)


def option_values(spec: Spec) -> set[str]:
    """As its id spells them. The defaults are left to the plain calls."""
    return set(spell(spec.options).split(","))
