"""The lean profile: those quick checks that catch most for their cost.

Each loss has a file here, which `make lean` writes. A line holds a case, and then where it runs.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import cast

from ...ledger import CONVENTIONS, DEFECTS, EXAMPLES
from ...model.case import Check, Spec, read_options, spell
from ...worker.wire import Mode
from ..profiles import Planned, Way, is_quick_example, kinship, profile

FOLDER = Path(__file__).parent


@cache
def lean_profile(loss: str) -> list[Planned]:
    """A loss that has no file yet gets all its quick cases."""
    if not (path := FOLDER / f"{loss}.txt").exists():
        return profile(loss, False)
    chosen = [_read(loss, line) for line in path.read_text().splitlines()]
    known = {case.spec.family for case in chosen}
    return sorted([*chosen, *_other_examples(loss, known)], key=lambda case: kinship(case.spec))


def _other_examples(loss: str, known: set[str]) -> Iterator[Planned]:
    """Those of the ledger that the file lacks, such as an entry that is newer than it."""
    for cause in (*CONVENTIONS, *DEFECTS):
        example, mode = EXAMPLES[cause.family]
        if example.loss == loss and cause.family not in known and is_quick_example(example):
            yield Planned.only_as(example.spec, [Way(name, mode) for name in cause.implementations])


def _read(loss: str, line: str) -> Planned:
    case, *ways = line.split()
    family, options, dtype = case.split("/")
    return Planned.only_as(Spec(loss, family, read_options(options), dtype), map(_way, ways))


def _way(word: str) -> Way:
    implementation, _, mode = word.partition("/")
    return Way(implementation, cast(Mode, mode or "eager"))


def write(loss: str, checks: Iterable[Check]) -> None:
    ways = defaultdict(list)
    for check in checks:
        case = f"{check.spec.family}/{spell(check.spec.options)}/{check.spec.dtype}"
        ways[case].append(f"{check.implementation}/{check.mode}".removesuffix("/eager"))
    lines = (" ".join([case, *sorted(ways[case])]) for case in sorted(ways))
    (FOLDER / f"{loss}.txt").write_text("".join(f"{line}\n" for line in lines))
