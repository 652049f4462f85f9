"""The commands that show a finding again, on any machine."""

import shlex
from collections.abc import Sequence

from ..cases.large import is_large
from ..model.case import Check
from ..runs import pins
from ..runs.changes import BLOCKING
from ..runs.diff import Diff
from ..runs.findings import Finding
from ..runs.record import WRONG, Result, Run
from ..runs.releases import is_selected
from ..worker.runtime import NotCompiled
from ..worker.wire import UPSTREAM
from . import portable

Commands = dict[str, str]  # by label
OLD_SIDE = "old side"


def of_run(result: Result, run: Run) -> Commands:
    return _commands(result.id, run, [] if _scriptable(result) else None)


def of_change(finding: Finding, diff: Diff) -> Commands:
    """`rerun` runs the new side again, and holds it against what the old side did. OLD_SIDE runs the old one."""
    old, new = diff.before.get(finding.example), diff.after.get(finding.example)
    if old and not new and not is_selected(old.check, diff.old, diff.new):
        return {}
    was = []
    if old and finding.kind in BLOCKING:
        told = pins.behaviour(old)
        was = ["--was", told if told != pins.behaviour(new) else pins.pin(old)]
    # A script would fail on an old side that was wrong too. A smaller input might bring the same defect out there.
    scripted = new is not None and _scriptable(new) and not (old and old.verdict in WRONG and not new.seen.error)
    script = ["--whole"] * bool(old and new and new.defects) if scripted else None
    commands = _commands(finding.example, diff.new, script, was, _variables(diff.new, diff.old))
    if old:
        commands[OLD_SIDE] = _commands(finding.example, diff.old, None, (), _variables(diff.old, diff.new))["rerun"]
    return commands


def _variables(run: Run, other: Run) -> list[str]:
    """The words that set those which the other run lacks."""
    ours, theirs = (
        {name: portable.flags(value) for name, value in each.environment["variables"].items()} for each in (run, other)
    )
    settings = [f"{name}={value}" for name, value in ours.items() if theirs.get(name, "") != value]
    return ["env", *settings] * bool(settings)


def notes(*runs: Run) -> list[str]:
    """A release's number cannot stand for a build of one's own."""
    if any(run.environment["interpreter"] and "requirements" not in run.environment for run in runs):
        return ["The commands name releases. To use the interpreter that --python named, add that option to them."]
    return []


def _scriptable(result: Result) -> bool:
    """A script shows a wrong output or an exception, but not what only the suite's own watch sees."""
    outputs_are_wrong = result.usage > 1 and result.seen.error != NotCompiled.__name__
    shows = outputs_are_wrong or result.problem_kind == "bias" or any(name != UPSTREAM for name in result.seen.modified)
    return shows and not result.context and not is_large(result.check.spec.family)


def _commands(
    check: str, run: Run, script: list[str] | None, was: Sequence[str] = (), start: Sequence[str] = ()
) -> Commands:
    """`script` has the options of `repro`, if a script can show it."""
    flags = ["--seed", str(seed)] if (seed := run.settings.get("seed")) else []
    flags += [word for path in _fixtures(check, run) for word in ("--fixture", path)]
    flags += [word for requirement in _requirements(check, run) for word in ("--with", requirement)]
    commands = {"rerun": [*start, "parity", "run", "--check", check, *was, *flags]}
    if script is not None:
        commands["script"] = [*start, "parity", "repro", check, *script, *flags]
    return {label: shlex.join(words) for label, words in commands.items()}


def _fixtures(check: str, run: Run) -> list[str]:
    """The run's files, if the check comes from one. A family's name can depend on the other files' names."""
    paths = run.fixtures.values()
    return [portable.path(path, paths) for path in paths] if Check.from_id(check).spec.family in run.fixtures else []


def _requirements(check: str, run: Run) -> list[str]:
    """Those of an upgrade's side, or else the releases that the check's worker imported."""
    if "requirements" in run.environment:
        return list(map(portable.requirement, run.environment["requirements"]))
    implementation = Check.from_id(check).implementation
    return [
        pin
        for pin in run.versions_of(implementation).pins()
        if not pin.startswith("numpy=") or implementation == "numpy"
    ]
