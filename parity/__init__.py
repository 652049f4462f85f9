"""Checks that loss functions agree across frameworks, in value and gradient. See docs/check.md and docs/explain.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import ParityError

if TYPE_CHECKING:
    from .api import CheckResult, assert_parity, check, diff, expected, explain, translate

__all__ = ["CheckResult", "ParityError", "assert_parity", "check", "diff", "expected", "explain", "translate"]


def __getattr__(name: str) -> Any:
    """The API is imported on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'parity' has no attribute {name!r}")
    return getattr(import_module(".api", __name__), name)
