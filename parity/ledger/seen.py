"""What runs on real releases showed of each cause. `make survey` writes the file that this reads."""

from collections.abc import Iterable
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Literal

import msgspec
from packaging.version import Version

from .cause import KERAS, OPTAX, TF_NN, TORCH, Cause

FILE = Path(__file__).with_name("seen.json")

# The package under whose releases an implementation's runs are listed.
PACKAGES = {TORCH: "torch", TF_NN: "tensorflow", **dict.fromkeys(KERAS, "keras"), OPTAX: "optax"}

Scope = Literal["examples", "sample", "small", "eager", "quick"]  # from the narrowest
Sighting = Literal["shown", "absent", "not run"]


class Survey(msgspec.Struct, frozen=True):
    """A run of one implementation on the CPU, on one combination of releases."""

    implementation: str
    versions: dict[str, str]
    python: str
    scope: Scope
    checks: int
    fails: int  # checks that no cause explains
    shown: tuple[str, ...]  # causes
    absent: tuple[str, ...]  # defects whose example ran and got the right answer

    @property
    def package(self) -> str:
        return PACKAGES[self.implementation]

    @property
    def release(self) -> str:
        return self.versions[self.package]


def save(surveys: Iterable[Survey], path: Path = FILE) -> None:
    """One line for each, so that a diff shows which were made again."""
    ordered = sorted(surveys, key=lambda survey: (survey.package, Version(survey.release), survey.implementation))
    path.write_bytes(b"[\n" + b",\n".join(map(msgspec.json.encode, ordered)) + b"\n]\n")


def load(path: Path = FILE) -> tuple[Survey, ...]:
    return msgspec.json.decode(path.read_bytes(), type=tuple[Survey, ...])


stored = cache(load)


def sightings(entry: Cause, package: str, surveys: Iterable[Survey]) -> dict[str, Sighting]:
    """By each surveyed release of the package, the oldest first. One backend that shows the cause is enough."""
    found: dict[str, Sighting] = {}
    for survey in sorted((each for each in surveys if each.package == package), key=lambda each: Version(each.release)):
        so_far = found.setdefault(survey.release, "not run")
        if entry.name in survey.shown:
            found[survey.release] = "shown"
        elif entry.name in survey.absent and so_far != "shown":
            found[survey.release] = "absent"
    return found


def seen_range(entry: Cause, surveys: Iterable[Survey] | None = None) -> str:
    """Such as "keras 3.3.3 to 3.13.2; optax 0.2.5". Empty if no survey has shown the cause.

    A release on which it was absent ends a range, and one on which it was not run does not.
    """
    surveys, parts = stored() if surveys is None else tuple(surveys), []
    for package in dict.fromkeys(PACKAGES.values()):
        found = sightings(entry, package, surveys)
        run = [release for release, sighting in found.items() if sighting != "not run"]
        stretches = [list(releases) for sighting, releases in groupby(run, found.get) if sighting == "shown"]
        ranges = [each[0] if len(each) == 1 else f"{each[0]} to {each[-1]}" for each in stretches]
        if ranges:
            parts.append(f"{package} {', '.join(ranges)}")
    return "; ".join(parts)
