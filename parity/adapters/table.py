"""An adapter's table: for each loss that the framework has, the row that says how it is called."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ..model.case import Options


class Row(NamedTuple):
    function: str
    of_class: str = ""
    # The forms of prediction that it takes, each with the keywords that say so.
    forms: Mapping[str, Mapping[str, Any]] = {"values": {}}
    keywords: Mapping[str, str] = {}  # its name for each of the loss's own options, and for `axis`
    arguments: tuple[str, ...] = ()  # what it takes by position, if not the loss's inputs in the adapter's order
    variant: Row | None = None  # a second function for the same loss
    weights: bool = False  # for torch: whether it takes `weight`
    reduces: bool = True  # for torch: whether it takes `reduction`
    versions: tuple[str, ...] = ()  # requirements, outside which the framework does not have it


# A loss that is not in a table is unsupported. One that several functions share chooses among their rows.
Table = Mapping[str, Row | Callable[[Options], Row]]


def taking(*forms: str) -> dict[str, dict[str, Any]]:
    """Forms that need no keyword."""
    return {form: {} for form in forms}
