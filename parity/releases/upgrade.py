"""Runs the suite on both sides of an upgrade."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..adapters import ADAPTERS
from ..engine.pool import Pool
from ..errors import ParityError
from ..plan import Selection
from ..runs.record import Run
from .environments import FRAMEWORKS, Current, check_imported, module_of
from .uv import Pins, resolve, version_of


def modules_of(implementations: Sequence[str]) -> set[str]:
    return {module for name in implementations for module in ADAPTERS[name].modules.values()}


def affected(old: Pins, new: Pins) -> tuple[str, ...]:
    """The implementations that import a named package which differs, or all if none of those is a framework."""
    names = {name for name in old | new if old.get(name) != new.get(name)} or set(old | new)
    modules = {"jax" if name == "jaxlib" else module_of(name) for name in names}
    if "numpy" in modules or modules.isdisjoint(FRAMEWORKS):
        return tuple(ADAPTERS)
    return tuple(name for name in ADAPTERS if modules & modules_of([name]))


def both_sides(
    current: Current,
    asked: tuple[Sequence[str], Sequence[str]],
    selection: Selection,
    run: Callable[[Pool, Selection, str], Run],
    timeout: float,
) -> tuple[Run, Run, list[str]]:
    """The old run, the new run, and notes on the packages that had to move too."""
    named = [resolve(current.python, side, deps=False) if side else {} for side in asked]
    selection = replace(selection, implementations=selection.implementations or affected(*named))
    modules = modules_of(selection.implementations)

    def side(number: int, other: Pins) -> Pins:
        """Each side keeps as near to the current environment as it can. It follows the other side only in
        what is not installed: a release can break on an old NumPy that its metadata allows."""
        added = {name: pin for name, pin in other.items() if name not in current.pins | named[0] | named[1]}
        return current.resolve(asked[number], named[number], modules | set(map(module_of, named[1 - number])), added)

    old = side(0, {})
    new = side(1, old)
    pythons = [
        current.environment(pins) if wanted else current.python for pins, wanted in zip((old, new), asked, strict=True)
    ]
    runs = []
    for label, python, pins, names in zip(("old", "new"), pythons, (old, new), named, strict=True):
        with Pool(python, timeout) as pool:
            imported = {
                module: version for name in selection.implementations for module, version in _versions(pool, name)
            }
            check_imported(pins if names else {}, imported)
            if unused := [name for name in names if module_of(name) in modules - imported.keys()]:
                raise ParityError(f"no implementation can use {unused[0]} here: install a framework that it runs on")
            runs.append(run(pool, selection, label))
        runs[-1].require_complete()
    moved = [name for name in old.keys() & new.keys() if old[name] != new[name] and name not in named[0] | named[1]]
    listed = ", ".join(f"{name} {version_of(old[name])} → {version_of(new[name])}" for name in sorted(moved))
    return runs[0], runs[1], [f"These could not stay the same on both sides: {listed}."] * bool(moved)


def _versions(pool: Pool, implementation: str) -> list[tuple[str, str]]:
    return list(pool.versions(implementation).items())
