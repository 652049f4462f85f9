"""The stay of a user's code in a worker, which leaves nothing behind."""

from __future__ import annotations

import importlib
import os
import sys
import sysconfig
from contextlib import ExitStack
from types import ModuleType

_INSTALLED = (
    "site-packages",
    "dist-packages",
    sysconfig.get_path("stdlib"),
    os.path.dirname(os.path.dirname(__file__)),
)


class Visit:
    def __init__(self) -> None:
        self.undo = ExitStack()
        self._before: set[str] | None = None

    def begin(self) -> None:
        if self._before is None:
            self._before = set(sys.modules)
            self.undo.callback(setattr, sys, "path", list(sys.path))
            importlib.invalidate_caches()

    def modules(self) -> list[ModuleType]:
        """Those imported since it began."""
        return [module for name, module in list(sys.modules.items()) if module and name not in (self._before or ())]

    def end(self) -> None:
        if self._before is not None:
            for name in set(sys.modules) - self._before:
                file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
                if file.endswith(".py") and not any(each in file for each in _INSTALLED):
                    del sys.modules[name]
        self._before = None
        self.undo.close()
