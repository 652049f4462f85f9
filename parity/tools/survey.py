"""Runs the suite on past releases, and records which of the ledger's causes each shows. Run by `make survey`."""

import argparse
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from ..cases.build import elements
from ..errors import ParityError
from ..execution.lots import lot
from ..execution.plan import Selection, planned
from ..execution.pool import Pool
from ..execution.profiles import Planned, kinship
from ..execution.suite import run_suite
from ..ledger import CONVENTIONS, DEFECTS, EXAMPLES, seen
from ..ledger.seen import PACKAGES, Scope, Survey
from ..model.versions import Versions
from ..runs.record import RIGHT, Result, Run
from .upgrade.environments import Current
from .upgrade.rerunning import interpreter_with

SMALL = 1000  # elements
ONE_IN = 8  # of the small cases is in the sample
_OWNERS = {entry.family: entry for entry in CONVENTIONS + DEFECTS}


def plan_of(scope: Scope) -> list[Planned]:
    if scope == "examples":
        return [Planned(case.spec, (mode,)) for case, mode in EXAMPLES.values()]
    cases = list(planned(Selection(modes=() if scope == "quick" else ("eager",))))
    if scope in ("small", "sample"):
        cases = [case for case in cases if elements(case.spec) <= SMALL]
    return list(filter(_is_sampled, cases)) if scope == "sample" else cases


def _is_sampled(case: Planned) -> bool:
    return case.spec.family in EXAMPLES or lot(*kinship(case.spec)) % ONE_IN == 0


def summary(run: Run, implementation: str, scope: Scope, python: str) -> Survey:
    """`python` is the version of the interpreter that the frameworks ran in."""
    run.require_complete()
    versions = run.versions_of(implementation)
    shown = {name for result in run.results if result.verdict == "known_defect" for name in result.defects}
    absent = set()
    for result in _telling_examples(run, implementation):
        entry = _OWNERS[result.check.spec.family]
        if entry in DEFECTS:
            absent.add(entry.name)
        elif entry.name in result.conventions and not result.gone and versions.meet(*entry.shown_in):
            shown.add(entry.name)
    return Survey(
        implementation,
        {package: versions.release(package) for package in versions},
        python,
        scope,
        checks=len(run.results),
        fails=len(run.failures),
        shown=tuple(sorted(shown)),
        absent=tuple(sorted(absent - shown)),
    )


def _telling_examples(run: Run, implementation: str) -> Iterator[Result]:
    """The examples that were answered rightly, by an implementation on which they show their causes in some release."""
    for result in run.results:
        entry = _OWNERS.get(result.check.spec.family)
        is_telling = entry and implementation in (entry.shown_by or entry.implementations)
        if entry and is_telling and "cpu" in entry.devices and "cpu" in entry.shown_on and result.verdict in RIGHT:
            yield result


def with_examples(survey: Survey, examples: Survey) -> Survey:
    """A survey, brought up to date by a run of the examples alone. What only its other checks showed stays."""
    if survey.scope == "examples":
        return examples
    shown = set(survey.shown) | set(examples.shown)
    absent = (set(survey.absent) | set(examples.absent)) - shown
    return replace(survey, shown=tuple(sorted(shown)), absent=tuple(sorted(absent)))


def surveyed(implementation: str, requirements: Sequence[str], python: str | None, scope: Scope) -> Survey:
    """One run, in an environment that is built for these releases unless `python` has them."""
    interpreter = interpreter_with(python, requirements, [implementation])
    with Pool(interpreter) as pool:
        selection = Selection((implementation,), devices=("cpu",))
        run = run_suite(pool, selection, require=[implementation], plan=plan_of(scope))
    return summary(run, implementation, scope, Current(interpreter).markers["python_version"])


def repeated(survey: Survey, scope: Scope) -> Survey:
    """The same releases, on the same version of Python."""
    is_ours = survey.python == Current().markers["python_version"]
    python = None if is_ours else shutil.which(f"python{survey.python}")
    if not (is_ours or python):
        raise ParityError(f"python{survey.python} is not on the PATH")
    return surveyed(survey.implementation, Versions(survey.versions).pins(), python, scope)


def _key(survey: Survey) -> tuple[str, str]:
    return survey.implementation, survey.release


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="make survey", description="Repeats the stored surveys, or adds one.")
    parser.add_argument("--impl", action="append", choices=PACKAGES, default=[], help="default: all")
    parser.add_argument("--release", action="append", default=[], help="repeat only the surveys of this release")
    parser.add_argument("--scope", choices=get_args(Scope), help="default: each survey's own; for a new one, quick")
    parser.add_argument("--add", nargs="*", metavar="REQUIREMENT", help="survey these releases, or the installed ones")
    parser.add_argument("--python", help="with --add: the interpreter to start from")
    parser.add_argument("--file", type=Path, default=seen.FILE, help="default: the ledger's own")
    return parser


def main(command_line: Sequence[str] | None = None) -> int:
    """The file is saved after each run. A release that cannot be run keeps what was recorded of it."""
    parser = _parser()
    arguments = parser.parse_args(command_line)
    surveys, status = {_key(survey): survey for survey in seen.load(arguments.file)}, 0

    def record(made: Survey) -> None:
        nonlocal status
        print(f"{made.implementation} {made.release}: {made.fails:,} of {made.checks:,} checks fail", flush=True)
        status = max(status, int(made.fails > 0))
        old = surveys.get(_key(made))
        is_update = old is not None and made.scope == "examples" and old.versions == made.versions
        surveys[_key(made)] = with_examples(old, made) if old and is_update else made
        seen.save(surveys.values(), arguments.file)

    if arguments.add is not None:
        if not arguments.impl:
            parser.error("--add needs --impl")
        for implementation in arguments.impl:
            record(surveyed(implementation, arguments.add, arguments.python, arguments.scope or "quick"))
        return status
    chosen = [each for each in surveys.values() if each.implementation in (arguments.impl or PACKAGES)]
    chosen = [each for each in chosen if not arguments.release or each.release in arguments.release]
    if not chosen:
        parser.error("no stored survey matches: name a new one with --add")
    for survey in chosen:
        try:
            record(repeated(survey, arguments.scope or survey.scope))
        except ParityError as error:
            print(f"{survey.implementation} {survey.release} was not run: {error}", file=sys.stderr)
            status = 2
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except ParityError as error:
        print(f"make survey: {error}", file=sys.stderr)
        sys.exit(2)
