"""A selection of checks, and the cases that it comes to."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, product

from ..adapters import ADAPTERS
from ..cases import job_families, large, space, user_fixtures
from ..cases.build import FAMILIES, SPOILERS, build
from ..cases.loops import LOOPS
from ..cases.user_fixtures import Fixture
from ..errors import ParityError, require_known
from ..ledger import EXAMPLES
from ..losses import LOSSES
from ..model.case import Case, Check, Spec
from ..model.formats import FORMATS
from ..worker.wire import Mode
from .lean import lean_profile
from .lots import lot
from .profiles import EAGER, MODES, Planned, is_usual, kinship, plain_rows, profile, profile_of_family, specials, takes

DEVICES, PROFILES = ("cpu", "cuda"), ("lean", "quick", "full")


@dataclass(frozen=True)
class Selection:
    """An empty field selects everything."""

    implementations: tuple[str, ...] = ()
    losses: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    modes: tuple[Mode, ...] = ()
    devices: tuple[str, ...] = ()
    families: tuple[str, ...] = ()
    profile: str = "quick"
    shard: tuple[int, int] = (1, 1)  # its number from 1, and how many there are
    fixtures: tuple[Fixture, ...] = ()  # a user's own, which run whatever `families` says

    def __post_init__(self) -> None:
        for name in self.families:
            if name.startswith(user_fixtures.PREFIX) and name not in FAMILIES:
                raise ParityError(f"the family {name} comes from a file of yours: name the file with --fixture")
        for what, names, known in (
            ("implementation", self.implementations, ADAPTERS),
            ("loss", self.losses, LOSSES),
            ("dtype", self.dtypes, FORMATS),
            ("mode", self.modes, MODES),
            ("device", self.devices, DEVICES),
            (
                "family",
                [name for name in self.families if name not in self.sizes],
                [*FAMILIES, *SPOILERS, *EXAMPLES, *LOOPS, "pipeline"],
            ),
            ("profile", [self.profile], PROFILES),
        ):
            require_known(what, names, known)
        for name in self.sizes:
            large.shape_of(name)

    @property
    def is_lean(self) -> bool:
        """A family that is named gets all its quick cases, even in the lean profile."""
        return self.profile == "lean" and not self.families

    @property
    def sizes(self) -> list[str]:
        """The large families. No profile holds them, and they are float32 and eager unless told otherwise."""
        return list(filter(large.is_large, self.families))


def planned(selection: Selection) -> Iterator[Planned]:
    """In an order that keeps equal calls, which share compiled code, together."""
    for fixture in selection.fixtures:
        if job_families.is_of_job(fixture.family):
            raise ParityError(f"{fixture.path} holds one recorded call's values, so it goes with --check or --for")
    number, count = selection.shard
    cases = chain(_from_profile(selection), _large(selection))
    return (case for case in cases if count == 1 or lot(*kinship(case.spec)) % count == number - 1)


def _large(selection: Selection) -> Iterator[Planned]:
    for name, loss, dtype in product(
        selection.sizes, selection.losses or ["cross_entropy"], selection.dtypes or ["float32"]
    ):
        for row in filter(is_usual, plain_rows(loss)):
            for spec in large.specs(loss, name, row, dtype, allowed=bool):
                yield Planned(spec, selection.modes or EAGER)


def _from_profile(selection: Selection) -> Iterator[Planned]:
    full = selection.profile == "full"
    for loss in selection.losses or LOSSES:
        held = lean_profile(loss) if selection.is_lean else profile(loss, full)
        cases = [case for case in held if case.spec.family in (selection.families or [case.spec.family])]
        cases += [case for fixture in selection.fixtures for case in profile_of_family(fixture.family, loss, full)]
        for case in cases:
            if selection.modes:
                case = case._replace(modes=tuple(mode for mode in case.modes if mode in selection.modes))
            if case.modes and case.spec.dtype in (selection.dtypes or FORMATS):
                yield case


def read_shard(text: str) -> tuple[int, int]:
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal() and 1 <= int(number) <= int(count)):
        raise ParityError(f"the shard {text!r} should be I/N, with I from 1 to N, such as 2/4")
    return int(number), int(count)


def fingerprint(selection: Selection) -> str:
    """Of the cases in all shards together."""
    cases = planned(replace(selection, shard=(1, 1)))
    return hashlib.sha256("\n".join(sorted(Check("", case.spec).id for case in cases)).encode()).hexdigest()[:12]


def case_for(spec: Spec, seed: int = 0) -> Case:
    return EXAMPLES[spec.family][0] if spec.family in EXAMPLES else build(spec, seed)


def read_check(text: str) -> Check:
    """The check that an id names. It need not be in a profile."""
    check = Check.from_id(text)
    loss, family, options, dtype = check.spec
    if job_families.is_of_job(family) and not family.startswith(user_fixtures.PREFIX):
        job_families.add(family)
    selection = Selection((check.implementation,), (loss,), (dtype,), (check.mode,), (check.device,), (family,))
    if job_families.is_of_job(family):
        if job_families.can_take(family, loss, options) and takes(family, loss, options, dtype):
            return check
    elif family in FAMILIES:
        for name, value in options.items():
            require_known(f"{name} for {loss}:", [str(value)], map(str, space.values(loss, name)))
        if space.coherent(loss, options) and takes(family, loss, options, dtype):
            return check
    elif any(check.spec == case.spec for case in chain(_large(selection), specials(loss, full=True))):
        return check
    raise ParityError(f"there is no check {text}: its family, options and dtype do not go together")
