"""The implementations under test. Each module of this package adds those of one framework."""

import importlib
import pkgutil

from .base import Adapter

ADAPTERS: dict[str, Adapter] = {
    adapter.name: adapter
    for module in pkgutil.iter_modules(__path__)
    for adapter in getattr(importlib.import_module(f"{__name__}.{module.name}"), "ADAPTERS", ())
}
