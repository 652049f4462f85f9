"""The losses. Each module of this package holds a formula, its gradient and their error units."""

import importlib
import pkgutil

from .terms import Loss

LOSSES: dict[str, Loss] = {
    loss.name: loss
    for module in pkgutil.iter_modules(__path__)
    for loss in getattr(importlib.import_module(f"{__name__}.{module.name}"), "LOSSES", ())
}
