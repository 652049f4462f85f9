"""Finds the user's line in a stack."""

from __future__ import annotations

import os
import re
import sys
from typing import Any, NamedTuple

from . import settings

_ROOT = os.path.join(os.environ.get(settings.ROOT, ""), "")
_OURS = os.path.dirname(__file__)
_STANDARD = os.path.join(os.path.dirname(os.__file__), "")
_INSTALLED = re.compile(r".*/(site|dist)-packages/")
_FRAMEWORKS = ("torch", "tensorflow", "keras", "tf_keras", "jax", "optax")


class Line(NamedTuple):
    file: str
    number: int
    function: str

    @property
    def is_ours(self) -> bool:
        return self.file.startswith(_OURS)

    def is_in(self, *packages: str) -> bool:
        files = (getattr(sys.modules.get(name), "__file__", None) for name in packages)
        return any(self.file.startswith(os.path.join(os.path.dirname(file), "")) for file in files if file)


def stack() -> list[Line]:
    """The innermost line comes first."""
    lines = []
    frame: Any = sys._getframe()
    while frame:
        lines.append(Line(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        frame = frame.f_back
    return lines


def of_summaries(frames: Any) -> list[Line]:
    """From a framework's own stack, in which the innermost line comes last."""
    return [Line(frame.filename, frame.lineno, frame.name) for frame in reversed(list(frames))]


def site(lines: list[Line]) -> str:
    """The user's innermost line or, if a library runs the whole job, the library's."""
    in_library = ""
    for line in lines:
        if line.is_ours or line.file.startswith("<frozen") or line.is_in(*_FRAMEWORKS):
            continue
        if _INSTALLED.match(line.file):
            in_library = in_library or f"{_INSTALLED.sub('', line.file)}:{line.number}"
        elif not line.file.startswith(_STANDARD):
            return f"{_relative(line.file)}:{line.number}"
    return in_library or "unknown"


def _relative(file: str) -> str:
    path = os.path.realpath(file)
    return path[len(_ROOT) :] if path.startswith(_ROOT) else os.path.basename(file)
