"""Finds the first release in which a check behaves differently."""

from collections.abc import Callable
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..case import Check
from ..engine.pool import Pool
from ..errors import ParityError
from ..runs.changes import classify
from ..runs.record import Result
from ..suite import run_check
from .environments import FRAMEWORKS, Current, check_imported, module_of
from .upgrade import modules_of
from .uv import InstallError, resolve, version_of


class Culprit(NamedTuple):
    before: str  # the last release that behaves as GOOD does
    first: str
    kind: str
    untested: list[str]  # releases between the two that do not install or import


def releases(current: Current, package: str, good: str, bad: str) -> list[str]:
    """The releases strictly between two, oldest first, as the resolver's own index offers them."""
    found = [bad]
    try:
        while True:
            (pin,) = resolve(current.python, [f"{package}>{good},<{found[0]}"], deps=False).values()
            found.insert(0, version_of(pin))
    except InstallError as error:
        if "No solution found" not in str(error):
            raise
    return found[:-1]


def bisect(
    current: Current, package: str, good: str, bad: str, check: Check, seed: int, say: Callable[[str], None]
) -> Culprit | None:
    """None if the check is the same at both ends."""
    try:
        if Version(good) >= Version(bad):
            raise ParityError(f"GOOD ({good}) must be an earlier release than BAD ({bad})")
    except InvalidVersion as error:
        raise ParityError(str(error)) from None
    name, modules = canonicalize_name(package), modules_of([check.implementation])
    if module_of(name) in set(FRAMEWORKS) - modules:
        raise ParityError(f"{check.implementation} does not use {package}")

    def result(version: str) -> Result | None:
        pin = f"{name}=={version}"
        pins = current.resolve([pin], {name: pin}, modules, {})
        with Pool(current.environment(pins)) as pool:
            if obstacle := pool.obstacle(check.implementation, check.mode, check.device):
                raise ParityError(f"with {pin}, {obstacle}")
            check_imported(pins, pool.versions(check.implementation))
            run = run_check(pool, check, seed)
        if not run.complete:
            raise KeyboardInterrupt
        return next(iter(run.results), None)

    baseline = result(good)

    def change(version: str) -> str:
        outcome = result(version)
        found = classify(baseline, outcome) if baseline or outcome else None
        kind = found.kind if found and found.kind != "drifted" else ""
        say(f"{package} {version}: {kind or f'as {good}'}")
        return kind

    if not (kind := change(bad)):
        return None
    candidates, skipped = releases(current, name, good, bad), []
    before, first = good, bad
    while candidates:
        version = candidates.pop(middle := len(candidates) // 2)
        try:
            found = change(version)
        except ParityError as error:
            say(f"{package} {version}: stepped over ({' '.join(str(error).split())[:200]})")
            skipped.append(version)
            continue
        if found:
            first, kind, candidates = version, found, candidates[:middle]
        else:
            before, candidates = version, candidates[middle:]
    untested = sorted((each for each in skipped if Version(before) < Version(each) < Version(first)), key=Version)
    return Culprit(before, first, kind, untested)
