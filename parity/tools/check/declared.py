"""What the user declares about their function, beside its limits."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...errors import ParityError, require_known
from .reference.asked import DERIVATIVES


@dataclass
class Declared:
    pins: Mapping[str, Any] = field(default_factory=dict)  # by keyword, the one value that the function is for
    in_place: bool = False  # it may overwrite its prediction
    output: int | str | None = None  # the part of its result that is the loss
    derivatives: tuple[str, ...] = ()  # the kinds that must be right

    def __post_init__(self) -> None:
        if not isinstance(self.pins, Mapping):
            raise ParityError('pin takes a dict, such as {"reduction": "sum"}')
        self.pins = {keyword: _plain(keyword, value) for keyword, value in self.pins.items()}
        require_known("derivative", self.derivatives, DERIVATIVES)
        if self.in_place not in (True, False):
            raise ParityError(f"in_place takes True or False, and not {self.in_place!r}")
        if isinstance(self.output, bool) or not isinstance(self.output, int | str | None):
            raise ParityError(f"output takes a position or a name, such as 0 or 'loss', and not {self.output!r}")


def _plain(keyword: str, value: Any) -> Any:
    """A pin becomes source text, in the worker's calls and in a finding's test."""
    if not (isinstance(keyword, str) and keyword.isidentifier()):
        raise ParityError(f"cannot pin {keyword!r}, which is not a keyword")
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)):
        return value
    raise ParityError(
        f"cannot pin {keyword} to this {type(value).__name__}: a pin is a finite number, a string, True, False or None"
    )
