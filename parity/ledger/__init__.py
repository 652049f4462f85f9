"""The catalogue of causes: every known departure from the textbook."""

import importlib
import pkgutil
from types import ModuleType

from ..model.case import Case
from ..worker.wire import Mode
from . import conventions, defects, slips
from .cause import Cause, Kind


def _gathered(package: ModuleType, attribute: str, first: tuple[str, ...]) -> list[Cause]:
    """The entries of each file in a package: those of `first` in that order, then the others by name."""
    others = sorted({module.name for module in pkgutil.iter_modules(package.__path__)} - set(first))
    modules = [importlib.import_module(f"{package.__name__}.{name}") for name in (*first, *others)]
    return [cause for module in modules for cause in getattr(module, attribute, ())]


# A run applies causes in this order. Those that restate the inputs or replace the terms come before those that amend.
CATALOGUE: tuple[Cause, ...] = (
    *_gathered(conventions, "CONVENTIONS", first=("batches", "probabilities", "distances")),
    *_gathered(
        defects, "DEFECTS", first=("arguments", "precision", "half", "distances", "infinities", "types", "mended")
    ),
    *_gathered(slips, "SLIPS", first=("calls", "inputs")),
)

CAUSES = {cause.name: cause for cause in CATALOGUE}
CONVENTIONS = tuple(cause for cause in CATALOGUE if cause.kind is Kind.CONVENTION)
DEFECTS = tuple(cause for cause in CATALOGUE if cause.kind is Kind.DEFECT)
SLIPS = tuple(cause for cause in CATALOGUE if cause.kind is Kind.SLIP)
EXAMPLES: dict[str, tuple[Case, Mode]] = {
    cause.family: (cause.example.but(family=cause.family), cause.modes[0]) for cause in CONVENTIONS + DEFECTS
}


def _is_suspect(cause: Cause) -> bool:
    """Most defects are too particular to recur in other code, and an exception gives no number to explain."""
    if cause.example.spec.trains:
        return False
    return bool(cause.suspect.does or cause.kind is Kind.CONVENTION) and not cause.effect.raises


# What `check` and `explain` look for, in the order in which they apply it.
SUSPECTS = tuple(sorted(filter(_is_suspect, CATALOGUE), key=lambda cause: cause.suspect.aspect))
