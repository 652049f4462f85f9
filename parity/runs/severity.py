"""How much a finding matters. docs/severity.md defines the three levels."""

from collections.abc import Iterable
from typing import Literal, get_args

Severity = Literal["high", "medium", "low"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
USUAL_BAR: Severity = "medium"  # the least that blocks, unless a user sets another


def rank(severity: Severity | None) -> int:
    """The worst has the lowest. What nobody has rated counts as the worst."""
    return SEVERITIES.index(severity) if severity else 0


def worst(severities: Iterable[Severity]) -> Severity:
    return min(severities, key=rank)


def reaches(severity: Severity | None, bar: Severity) -> bool:
    return rank(severity) <= rank(bar)
