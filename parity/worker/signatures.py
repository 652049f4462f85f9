"""Reads a callable's parameters."""

from __future__ import annotations

import importlib
import inspect
import sys
from typing import Any

# From Python 3.14 an annotation is evaluated when it is read, and may name what only a type checker imports.
_UNEVALUATED: dict[str, Any] = {}
if sys.version_info >= (3, 14):
    _UNEVALUATED["annotation_format"] = importlib.import_module("annotationlib").Format.STRING


def parameters_of(function: Any, follow_wrapped: bool = True) -> list[inspect.Parameter]:
    """A built-in may not tell them, and then has none."""
    try:
        return list(inspect.signature(function, follow_wrapped=follow_wrapped, **_UNEVALUATED).parameters.values())
    except (TypeError, ValueError):
        return []
