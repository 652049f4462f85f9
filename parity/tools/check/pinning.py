"""Keywords that are pinned to one value: the options that they fix, and the calls that agree with them."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

from ...adapters.base import Adapter
from ...cases.shapes import axes
from ...errors import ParityError, require_known
from ...losses import LOSSES
from ...model.case import Spec
from .stock import Stock, spellings

_SHARED = {"ignore_index": "ignore", "ignore_class": "ignore", "label_smoothing": "smoothing"}  # options by keyword
_AXES = ("axis", "dim")
_UNREADABLE = object()


class Pins:
    def __init__(
        self, given: Mapping[str, Any], facts: Mapping[str, Any], adapter: Adapter, stocks: Sequence[Stock]
    ) -> None:
        """`facts` are what the worker found in the signatures of the function and of the stock one."""
        self._adapter = adapter
        self._defaults = {keyword: _read(text) for keyword, text in facts["defaults"].items()}
        spelled = [each for stock in stocks for each in spellings(stock)]
        if any("sample_weight" in call for _, call in spelled):  # a keyword of the call, and not of the constructor
            self._defaults["sample_weight"] = None
        own = adapter.row(Spec(stocks[0].loss, "", stocks[0].bases[0], "float32")).keywords
        known = {*self._defaults, *own.values(), *(keyword for _, call in spelled for keyword in call)}
        taken, bound = facts["keywords"], {keyword: _read(text) for keyword, text in facts["bound"].items()}
        if taken is not None:
            require_known("keyword to pin:", given, sorted({*known, *taken, *bound}))
        _require_agreement(given, bound, known)
        # Those of the stock function's keywords, and those that each call passes.
        self.values = {keyword: value for keyword, value in (bound | dict(given)).items() if keyword in known}
        self.passed = {
            keyword: repr(value)
            for keyword, value in given.items()
            if keyword not in bound and (taken is None or keyword in taken)
        }
        self.withheld = {*self.values, *bound}
        if self.values.get("reduction", "") is None:  # Keras has both spellings
            self.values["reduction"] = "none"
        options = _SHARED | {keyword: option for option, keyword in own.items() if keyword not in _AXES}
        self.options: dict[str, Any] = {}  # what every case has
        for keyword, value in self.values.items():
            if keyword == "reduction" and keyword not in options:
                reductions = {self._said(call, keyword): each.reduction for each, call in spelled}
                require_known("reduction", [str(value)], sorted(map(str, reductions)))
                self.options[keyword] = reductions[value]
            elif keyword == "reduction":  # one of the loss's own, over its classes
                choices = {self._said(call, keyword): each.get(options[keyword]) for each, call in spelled}
                require_known("reduction", [str(value)], sorted(map(str, choices)))
                self.options[options[keyword]] = choices[value]
            elif keyword in options and value is not None and value != self._defaults.get(keyword):
                self.options[options[keyword]] = _setting(keyword, options[keyword], value)

    def hold(self, spec: Spec) -> bool:
        """Whether the stock call of the case has every pinned value."""
        if not self.values:
            return True
        call, rank = self._adapter.call(spec).settings, axes(spec.options.layout)
        return all(
            value in (spec.options.axis % rank, spec.options.axis % rank - rank)
            if keyword in _AXES and spec.options.pool == "row" and not LOSSES[spec.loss].axes
            else self._said(call, keyword) == value
            for keyword, value in self.values.items()
        )

    def _said(self, call: Mapping[str, str], keyword: str) -> Any:
        return _read(call[keyword]) if keyword in call else self._defaults.get(keyword, _UNREADABLE)

    def __str__(self) -> str:
        return ", ".join(f"{keyword}={value!r}" for keyword, value in self.values.items())


def _read(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError:
        return _UNREADABLE


def _require_agreement(given: Mapping[str, Any], bound: Mapping[str, Any], known: set[str]) -> None:
    for keyword, value in bound.items():
        if keyword in given and given[keyword] != value:
            raise ParityError(f"{keyword} is pinned to {given[keyword]!r}, but the partial binds it to another value")
        if keyword in known and not isinstance(value, bool | int | float | str | None):
            raise ParityError(
                f"the partial binds {keyword} to something other than a finite number, a string, True, False or None, "
                "which cannot be pinned: leave it unbound, and the checks will supply it"
            )


def _setting(keyword: str, option: str, value: Any) -> Any:
    if option == "ignore":
        if type(value) is not int:
            raise ParityError(f"cannot pin {keyword} to {value!r}: it takes a whole number")
        return value
    if option == "distance":
        raise ParityError(f"cannot pin {keyword} to anything but None: use `example`, with a reference of your own")
    if isinstance(value, str) or value < 0 or (option == "smoothing" and value > 1):
        takes = "a number from 0 to 1" if option == "smoothing" else "a number that is not negative"
        raise ParityError(f"cannot pin {keyword} to {value!r}: it takes {takes}")
    return float(value) if option == "smoothing" else value
