"""Patches each framework as soon as the script has imported it."""

from __future__ import annotations

import importlib
import os
import re
import sys
from typing import Any

from . import settings

# By a pattern for a module's name: the module here, and its function that patches it.
PATCHES = {
    r"torch": "on_torch.patch",
    r"tensorflow": "on_tensorflow.patch",
    r"tensorflow\.nn": "on_tensorflow.patch_functions",
    r"optax": "on_jax.patch",
    r"(tf_)?keras": "on_keras.patch",
    r"(tf_)?keras(\.api|\._v2|\._tf_keras|\.keras)*\.(losses|ops|ops\.nn)": "on_keras.patch_functions",
}


class Watcher:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        patch = next((patch for pattern, patch in PATCHES.items() if re.fullmatch(pattern, name)), None)
        if not patch:
            return None
        later = sys.meta_path[sys.meta_path.index(Watcher) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            _patch_after_loading(spec.loader, name, patch)
        return spec


def _patch_after_loading(loader: Any, name: str, patch: str) -> None:
    load = loader.exec_module

    def exec_module(module: Any) -> None:
        load(module)
        if module.__name__ == name:  # a loader may serve several
            home, function = patch.split(".")
            getattr(importlib.import_module(f".{home}", __package__), function)(sys.modules.get(name, module))

    loader.exec_module = exec_module


def watch() -> None:
    if settings.FOLDER in os.environ:
        sys.meta_path.insert(0, Watcher)
